//! Loading the driver, and calling it.

use std::ffi::c_int;

use cudarc::driver::sys::{self, CUevent, CUresult};
use sardonyx_kernels_gpu::ir::{Result, ensure, error};
use sardonyx_kernels_gpu::vendor::{Library, PerProcess, failure, text_at, written};

/// That of CUDA 12.0, as the driver numbers it.
const OLDEST_VERSION: c_int = 12_000;
const ADVICE: &str =
    "install NVIDIA's driver 525 or newer; in a container, pass the GPU in (docker run --gpus all)";

/// Re-exports functions of cudarc and lists their names. It panics for a missing one, so we look for each first.
macro_rules! functions {
    ($module:ident: $($name:ident),+ $(,)?) => {
        mod api {
            pub(crate) use cudarc::$module::sys::{$($name),+};
            pub(super) const NAMES: &[&str] = &[$(stringify!($name)),+];
        }
        pub(crate) use api::*;
    };
}
pub(crate) use functions;

functions!(driver:
    cuCtxGetCurrent, cuCtxPopCurrent_v2, cuCtxPushCurrent_v2, cuDeviceGet, cuDeviceGetAttribute, cuDeviceGetCount,
    cuDeviceGetName, cuDevicePrimaryCtxRetain, cuDeviceTotalMem_v2, cuDriverGetVersion, cuEventCreate,
    cuEventDestroy_v2, cuEventQuery, cuEventRecord, cuEventSynchronize, cuGetErrorString, cuGraphDestroy,
    cuGraphExecDestroy, cuGraphInstantiateWithFlags, cuGraphLaunch, cuInit, cuLaunchKernel, cuMemAlloc_v2,
    cuMemFreeHost, cuMemFree_v2, cuMemGetInfo_v2, cuMemHostAlloc, cuMemcpyDtoDAsync_v2, cuMemcpyDtoHAsync_v2,
    cuMemcpyHtoDAsync_v2, cuMemsetD8Async, cuModuleGetFunction, cuModuleLoadData, cuModuleUnload,
    cuStreamBeginCapture_v2, cuStreamCreate, cuStreamDestroy_v2, cuStreamEndCapture, cuStreamSynchronize,
    cuStreamWaitEvent,
);

/// Calls one of those functions, and turns its status into a result.
macro_rules! call {
    ($name:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::check(stringify!($name), $crate::driver::$name($($argument),*))
    };
}
pub(crate) use call;

pub(crate) fn check(call: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut reason = std::ptr::null();
    // SAFETY: the pointer stays null, or is set to a static text.
    let reason = unsafe {
        cuGetErrorString(status, &raw mut reason);
        text_at(reason)
    };
    Err(failure(call, status as u32, &reason))
}

pub(crate) struct Driver {
    /// The newest CUDA that it supports, as major and minor version.
    pub(crate) version: [i32; 2],
    pub(crate) devices: usize,
    /// cudarc binds only the second version of this function, which drivers before 12.8 lack.
    pub(crate) elapsed_time: unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult,
}

impl Driver {
    /// The initialized driver, unless this process is a forked child.
    pub(crate) fn get() -> Result<&'static Self> {
        static DRIVER: PerProcess<Driver> = PerProcess::new();
        DRIVER.get("CUDA", Self::load)
    }

    fn load() -> Result<Self> {
        // SAFETY: we trust the driver's initializers, and `culib` panics only if the library is absent.
        let library = unsafe { sys::is_culib_present().then(|| Library(sys::culib())) };
        let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
        let absent = || error!(Device, "NVIDIA's driver is not installed: found no {name}").note(ADVICE);
        let library = library.ok_or_else(absent)?;
        Self::start(library)
            .map_err(|error| error!(Device, "NVIDIA's driver cannot be used: {error}").note(ADVICE))
    }

    fn start(library: Library) -> Result<Self> {
        library.require(&["cuDriverGetVersion", "cuGetErrorString"])?;
        // SAFETY: each function is looked for before it is called, and writes only integers. The type is `cuda.h`'s.
        unsafe {
            let mut number = 0;
            let status = cuDriverGetVersion(&raw mut number);
            ensure!(
                status != CUresult::CUDA_ERROR_STUB_LIBRARY,
                Device,
                "the library that was found is the toolkit's stub; take its folder out of LD_LIBRARY_PATH"
            );
            check("cuDriverGetVersion", status)?;
            let version @ [major, minor] = [number / 1000, number % 1000 / 10];
            ensure!(
                number >= OLDEST_VERSION,
                Device,
                "it is too old: it supports CUDA {major}.{minor}, not 12.0"
            );
            library.require(api::NAMES)?;
            let devices = match cuInit(0) {
                CUresult::CUDA_ERROR_NO_DEVICE => 0,
                status @ CUresult::CUDA_ERROR_NOT_INITIALIZED => {
                    let cause = "this happens in a process that was forked after its parent had used CUDA";
                    check("cuInit", status).map(|()| 0).map_err(|error| error.note(cause))?
                }
                status => {
                    check("cuInit", status).and_then(|()| written(|count| call!(cuDeviceGetCount(count))))?
                }
            };
            Ok(Self {
                version,
                devices: devices as usize,
                elapsed_time: library.function("cuEventElapsedTime")?,
            })
        }
    }
}
