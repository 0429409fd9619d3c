//! Operators whose result at each position depends only on the operands' elements there.

mod binary;
mod cast;
mod gated;
mod rules;
mod select;
mod symbolic;
mod unary;

pub use binary::*;
pub use cast::*;
pub use gated::*;
pub(super) use rules::Class;
pub use select::*;
pub(super) use symbolic::tracked;
pub use unary::*;
