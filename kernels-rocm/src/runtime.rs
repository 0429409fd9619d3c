//! Starting HIP, and calling it.

use std::path::PathBuf;

use sardonyx_kernels_gpu::ir::{Result, ensure};
use sardonyx_kernels_gpu::vendor::{PerProcess, failure, folders_under, site_packages, text_at, written};

use crate::api::{Api, Status, hipErrorNoDevice, hipSuccess};

pub(crate) const ADVICE: &str = "install ROCm 6.0 or newer, or set ROCM_PATH to where it is";

/// Where ROCm's libraries are when the system's loader does not know them: an installation, or AMD's or PyTorch's wheels.
pub(crate) fn folders() -> Vec<PathBuf> {
    let wheels = site_packages()
        .into_iter()
        .flat_map(|all| ["_rocm_sdk_core/lib", "torch/lib"].map(|it| all.join(it)));
    folders_under(&["ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"], &["/opt/rocm"])
        .into_iter()
        .chain(wheels)
        .collect()
}

/// Calls a function of the table, and turns its status into a result.
macro_rules! call {
    ($hip:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $hip.check(stringify!($name), ($hip.api.$name)($($argument),*))
    };
}
pub(crate) use call;

pub(crate) struct Runtime {
    pub(crate) api: Api,
    pub(crate) version: String,
    pub(crate) devices: usize,
}

impl Runtime {
    /// The started runtime, unless this process is a forked child.
    pub(crate) fn get() -> Result<&'static Self> {
        static RUNTIME: PerProcess<Runtime> = PerProcess::new();
        RUNTIME.get("ROCm", Self::start)
    }

    fn start() -> Result<Self> {
        let mut hip = Self { api: Api::load()?, version: String::new(), devices: 0 };
        let mut count = 0;
        // SAFETY: both calls write an integer.
        let (number, status) = unsafe {
            let status = (hip.api.hipGetDeviceCount)(&raw mut count);
            let mut number = 0;
            // Without a device some versions fail here too, which is not what to report.
            (call!(hip, hipRuntimeGetVersion(&raw mut number)).map(|()| number), status)
        };
        if let Err(error) = hip.check("hipGetDeviceCount", status) {
            return if status == hipErrorNoDevice { Ok(hip) } else { Err(error) };
        }
        let [major, minor, patch] = number.map(|it| [it / 10_000_000, it / 100_000 % 100, it % 100_000])?;
        ensure!(major >= 6, Device, "HIP {major}.{minor} is too old; {ADVICE}");
        (hip.version, hip.devices) = (format!("{major}.{minor}.{patch}"), count as usize);
        Ok(hip)
    }

    pub(crate) fn check(&self, call: &str, status: Status) -> Result<()> {
        if status == hipSuccess {
            return Ok(());
        }
        // SAFETY: any status has a static description.
        let reason = unsafe {
            // HIP remembers a thread's last failure, which a host application would take for its own.
            (self.api.hipGetLastError)();
            text_at((self.api.hipGetErrorString)(status))
        };
        Err(failure(call, status, &reason))
    }

    /// Does work on a device, and leaves the thread with the device that it had.
    pub(crate) fn enter<T>(index: usize, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let hip = Self::get()?;
        // SAFETY: neither call has a requirement.
        let _restore = unsafe {
            let previous = written(|device| call!(hip, hipGetDevice(device)))?;
            let switch = || call!(hip, hipSetDevice(index as i32)).map(|()| Restore { hip, previous });
            (previous as usize != index).then(switch).transpose()?
        };
        work(hip)
    }
}

/// Restores the device even if a user's operator panics.
struct Restore<'a> {
    hip: &'a Runtime,
    previous: i32,
}

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        // SAFETY: the call has no requirement. It cannot fail for a device that was current.
        unsafe { (self.hip.api.hipSetDevice)(self.previous) };
    }
}
