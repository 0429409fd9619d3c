//! The text form, which [`Graph::parse`](crate::Graph::parse) describes.

mod cursor;
mod literal;
mod parse;
mod print;
mod terms;

pub(crate) use literal::{write_name, write_tensor};
