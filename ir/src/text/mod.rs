//! The text form, which [`Graph::parse`](crate::Graph::parse) describes.

mod cursor;
mod literal;
mod parse;
mod print;
mod terms;

pub(crate) use literal::{write_name, write_tensor};

/// Reads a type and shape, as in `f32[n + 1, 3]`.
pub(crate) fn parse_fact(text: &str) -> crate::Result<crate::Fact> {
    cursor::Cursor::new(text).fact()
}
