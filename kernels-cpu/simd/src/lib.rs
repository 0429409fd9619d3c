//! SIMD microkernels and the thread pool of the Sardonyx CPU back end.

#![allow(unsafe_code)]

mod caches;
mod cpu;
pub mod epilogue;
mod isa;
pub mod math;
pub mod pool;
pub mod simd;

pub use caches::Caches;
pub use cpu::Cpu;
pub use isa::{Isa, IsaError};
pub use pool::ThreadPool;
