//! Operators that run regions. The runtime executes them, so they have no kernels.

mod branch;
mod carried;
mod repeat;

pub use branch::If;
pub use repeat::Loop;
