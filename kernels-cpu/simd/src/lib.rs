//! SIMD microkernels and the thread pool of the Sardonyx CPU back end.

#![allow(unsafe_code)]

mod caches;
mod cpu;
mod isa;
pub mod pool;
pub mod simd;

pub use caches::Caches;
pub use cpu::Cpu;
pub use isa::{Isa, IsaError};
pub use pool::ThreadPool;
