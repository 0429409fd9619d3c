//! Resizing, sampling and detection.

mod resize;

pub use resize::*;
