//! Operators that copy elements in a pattern that does not depend on the data.

mod blocks;
mod concat;
mod pad;
mod repeat;
mod slice;
mod transpose;

pub use blocks::*;
pub use concat::*;
pub use pad::*;
pub use repeat::*;
pub use slice::*;
pub use transpose::*;
