//! The back end of Sardonyx for NVIDIA GPUs.
//!
//! The driver, NVRTC and the optional cuBLASLt and cuDNN are loaded at run time, so it builds without a toolkit and
//! starts without a GPU.
#![allow(unsafe_code)]

mod context;
mod device;
mod driver;
mod installation;
mod libraries;
mod nvrtc;

use std::sync::Arc;

use sardonyx_kernels_gpu::Device;
use sardonyx_kernels_gpu::ir::{DeviceId, Result, Vendor};
use sardonyx_kernels_gpu::vendor::ensure_exists;

/// How many devices the driver finds. It is an error if there is no usable driver.
pub fn count() -> Result<usize> {
    Ok(driver::Driver::get()?.devices)
}

/// The device of this number, with a compiler for it. The error says what is missing.
pub fn open(index: usize) -> Result<Arc<dyn Device>> {
    let id = DeviceId { vendor: Vendor::Nvidia, index };
    ensure_exists(id, count()?, "CUDA_VISIBLE_DEVICES")?;
    Ok(Arc::new(device::Cuda::open(id)?))
}
