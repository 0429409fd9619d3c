//! Resizing, sampling and detection.

mod detection;
mod resize;
mod sampling;

pub use detection::*;
pub use resize::*;
pub use sampling::*;
