//! SIMD microkernels and the thread pool of the Sardonyx CPU back end.

#![allow(unsafe_code)]

mod activation;
pub mod attention;
pub mod bfloat;
mod caches;
pub mod conv;
pub mod convert;
mod cpu;
pub mod depthwise;
pub mod elementwise;
pub mod epilogue;
pub mod gemm;
mod heap;
pub mod integer;
mod isa;
pub mod math;
pub mod pool;
pub mod pooling;
pub mod rows;
pub mod simd;
mod sync;
pub mod transpose;
mod window;
mod words;

pub use caches::Caches;
pub use cpu::Cpu;
pub use heap::{discard_pages, return_free_pages};
pub use isa::{Isa, IsaError};
pub use pool::ThreadPool;
pub use window::Window;

/// The product of `shape`, unless it overflows.
fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) {
        Some(0)
    } else {
        shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size))
    }
}
