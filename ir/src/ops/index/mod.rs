//! Operators that select or place elements by index.

mod gather;
mod pattern;
mod scatter;
mod select;

pub use gather::*;
pub use pattern::*;
pub use scatter::*;
pub use select::*;
