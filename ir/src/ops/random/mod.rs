//! Operators that draw random numbers.

mod dropout;
mod sample;

pub use dropout::*;
pub use sample::*;
