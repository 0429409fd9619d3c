//! Linear algebra beyond the plain product, and losses.

mod einsum;
mod flex;
mod loss;
mod matrices;

pub use einsum::Einsum;
pub use flex::*;
pub use loss::*;
pub use matrices::*;
