//! The kernels against plain references, on every instruction set that this machine has.

mod attention;
mod bfloat;
mod conv;
mod elementwise;
mod gemm;
#[cfg(unix)]
mod guard_pages;
mod harness;
mod integer;
mod math;
mod pool;
mod rows;
mod transpose;
mod windows;
