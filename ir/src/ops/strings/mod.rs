//! Operators on text, and on encoded files.

mod image;
mod ngrams;
mod text;

pub use image::*;
pub use ngrams::*;
pub use text::*;
