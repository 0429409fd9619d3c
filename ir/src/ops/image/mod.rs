//! Resizing, sampling and detection.

mod detection;
mod resize;
mod resize_axis;
mod sampling;

pub use detection::*;
pub use resize::*;
pub use resize_axis::*;
pub use sampling::*;
