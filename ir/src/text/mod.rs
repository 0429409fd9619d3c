//! The text form.

mod literal;

pub(crate) use literal::{write_name, write_tensor};
