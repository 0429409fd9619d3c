//! Operators that run regions. The runtime executes them, so they have no kernels.

mod branch;
mod carried;
mod map;
mod repeat;
mod scan;

pub use branch::If;
pub use map::SequenceMap;
pub use repeat::Loop;
pub use scan::{Scan, ScanAxis};
