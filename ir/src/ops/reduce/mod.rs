//! Operators that combine or rank the elements along axes.

mod cumulative;
mod fold;
mod formula;
mod rank;

pub use cumulative::*;
pub use fold::*;
pub use rank::*;
