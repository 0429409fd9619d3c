//! Operators that read a shape, change one without moving elements, or make a tensor from one.

mod generate;
mod measure;
mod reshape;
mod view;

pub use generate::*;
pub use measure::*;
pub use reshape::*;
pub use view::*;
