//! Mutations that know a format, and so get past its first checks.

pub(crate) mod model;
pub(crate) mod wire;
pub(crate) mod words;
