//! Operators that draw random numbers.

mod dropout;

pub use dropout::*;
