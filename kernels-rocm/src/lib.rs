//! The back end of Sardonyx for AMD GPUs.
//!
//! HIP and hipRTC are loaded at run time, so it builds without ROCm and starts without a GPU. With the feature
//! `hip-sys`, HIP is linked instead.
#![allow(unsafe_code)]

mod api;
mod device;
mod hiprtc;
mod runtime;

use std::sync::Arc;

use sardonyx_kernels_gpu::Device;
use sardonyx_kernels_gpu::ir::{DeviceId, Result, Vendor};
use sardonyx_kernels_gpu::vendor::ensure_exists;

/// How many devices HIP finds. It is an error if there is no usable HIP.
pub fn count() -> Result<usize> {
    Ok(runtime::Runtime::get()?.devices)
}

/// The device of this number, with a compiler for it. The error says what is missing.
pub fn open(index: usize) -> Result<Arc<dyn Device>> {
    let (id, count) = (DeviceId { vendor: Vendor::Amd, index }, count()?);
    ensure_exists(id, count, "HIP_VISIBLE_DEVICES").map_err(|error| match count {
        0 => {
            error.note("ROCm needs the amdgpu driver, and access to /dev/kfd and /dev/dri (the group render)")
        }
        _ => error,
    })?;
    Ok(Arc::new(device::Rocm::open(id)?))
}

#[cfg(all(test, feature = "hip-sys"))]
mod tests {
    #[test]
    fn the_linked_runtime_answers() {
        let beyond = super::count().unwrap();
        let error = super::open(beyond).map(drop).unwrap_err();
        assert!(error.message().starts_with(&format!("there is no rocm:{beyond}")), "{error}");
    }
}
