//! Operators that select or place elements by index.

mod gather;

pub use gather::*;
