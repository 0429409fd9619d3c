//! The context that every kernel takes.

use crate::{Caches, Isa, ThreadPool};

/// Where a kernel runs.
#[derive(Debug)]
pub struct Cpu {
    /// The instruction set.
    pub isa: Isa,
    /// The threads.
    pub pool: ThreadPool,
    /// The cache sizes.
    pub caches: Caches,
}
