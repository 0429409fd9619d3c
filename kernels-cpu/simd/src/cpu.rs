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

impl Cpu {
    /// All about the hardware that decides how weights are packed.
    pub fn fingerprint(&self) -> String {
        let (isa, Caches { l1, l2 }) = (self.isa, self.caches);
        let integers = if crate::integer::multiplies_bytes(isa) { " with byte products" } else { "" };
        let halves = if isa.multiplies_bf16() { ", rounding to bf16" } else { "" };
        format!("{} {isa}{integers}{halves}, caches of {l1} and {l2} bytes", std::env::consts::ARCH)
    }
}
