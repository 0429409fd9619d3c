//! The context that every kernel takes.

use crate::{Caches, Isa};

/// Where a kernel runs.
#[derive(Debug)]
pub struct Cpu {
    /// The instruction set.
    pub isa: Isa,
    /// The cache sizes.
    pub caches: Caches,
}
