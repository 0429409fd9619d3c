//! Sequences and optionals. A container's shape is that of every tensor in it.

mod optional;
mod sequence;

pub use optional::*;
pub use sequence::*;
