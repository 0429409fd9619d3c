//! A device's primary context, which is also that of any other library in the process.

use std::sync::OnceLock;

use cudarc::driver::sys::{CUcontext, CUdevice};
use sardonyx_kernels_gpu::Handle;
use sardonyx_kernels_gpu::ir::Result;
use sardonyx_kernels_gpu::vendor::written;

use crate::driver::{Driver, call};

/// It is made when first needed, since it takes much memory, and never released, since making it is slow.
pub(crate) struct Context {
    device: CUdevice,
    primary: OnceLock<Handle>,
}

impl Context {
    pub(crate) fn new(device: CUdevice) -> Self {
        Self { device, primary: OnceLock::new() }
    }

    /// Does work in the context, and leaves the thread with the context that it had.
    pub(crate) fn enter<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        Driver::get()?;
        let primary = self.primary()?;
        // SAFETY: the driver is initialized, and the context is retained.
        let _pushed = unsafe {
            let is_current = written(|current| call!(cuCtxGetCurrent(current)))? == primary;
            (!is_current).then(|| call!(cuCtxPushCurrent_v2(primary)).map(|()| Pushed)).transpose()?
        };
        work()
    }

    fn primary(&self) -> Result<CUcontext> {
        if let Some(primary) = self.primary.get() {
            return Ok(primary.pointer());
        }
        // SAFETY: the device exists. Threads that race here are given the same context.
        let retained = unsafe { written(|context| call!(cuDevicePrimaryCtxRetain(context, self.device)))? };
        Ok(self.primary.get_or_init(|| Handle::of(retained)).pointer())
    }
}

/// Pops the context even if a user's operator panics.
struct Pushed;

impl Drop for Pushed {
    fn drop(&mut self) {
        // SAFETY: this thread pushed a context.
        if let Err(error) = unsafe { written(|popped| call!(cuCtxPopCurrent_v2(popped))) } {
            tracing::warn!("{error}");
        }
    }
}
