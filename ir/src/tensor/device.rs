//! Tensors in the memory of a GPU. A reader on the host gets a copy, made once.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::storage::{Buffer, Storage};
use super::{DType, Tensor, element_count};
use crate::{Result, ensure};

/// Who makes a GPU, and so which programming interface drives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Vendor {
    /// CUDA.
    Nvidia,
    /// ROCm's HIP.
    Amd,
}

/// One GPU of this machine. It prints as `cuda:0` or `rocm:0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId {
    /// Its maker.
    pub vendor: Vendor,
    /// Its number among that maker's devices.
    pub index: usize,
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = match self.vendor {
            Vendor::Nvidia => "cuda",
            Vendor::Amd => "rocm",
        };
        write!(f, "{family}:{}", self.index)
    }
}

/// Bytes on a GPU, laid out as [`Tensor::as_bytes`] says.
#[doc(hidden)]
pub trait DeviceMemory: Any + Send + Sync {
    /// Where they are.
    fn device(&self) -> DeviceId;
    /// The device's address of the first.
    fn address(&self) -> u64;
    /// Copies the first of them to the host, once whatever writes them has ended.
    fn download(&self, bytes: &mut [u8]) -> Result<()>;
}

pub struct Remote {
    memory: Arc<dyn DeviceMemory>,
    len: usize,
    host: OnceLock<Buffer>,
}

impl Remote {
    pub(super) fn host_bytes(&self, dtype: DType) -> Result<&[u8]> {
        if let Some(buffer) = self.host.get() {
            return Ok(buffer.bytes());
        }
        let mut buffer = Buffer::zeroed(self.len)?;
        self.memory.download(buffer.bytes_mut())?;
        if dtype == DType::Bool {
            buffer.bytes_mut().iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        Ok(self.host.get_or_init(|| buffer).bytes())
    }
}

impl Tensor {
    /// A tensor whose elements are at the start of `memory`, which must be large enough.
    #[doc(hidden)]
    pub fn on_device(dtype: DType, shape: &[usize], memory: Arc<dyn DeviceMemory>) -> Result<Self> {
        ensure!(dtype != DType::String, Unsupported, "strings cannot be on {}", memory.device());
        let len = element_count(dtype, shape)? * dtype.size();
        let remote = Remote { memory, len, host: OnceLock::new() };
        Ok(Self::with_storage(dtype, shape, Storage::Device(Box::new(remote))))
    }

    /// The device's memory that holds the elements, unless they are on the host.
    #[doc(hidden)]
    pub fn device_memory(&self) -> Option<&Arc<dyn DeviceMemory>> {
        if let Storage::Device(remote) = &*self.storage { Some(&remote.memory) } else { None }
    }

    /// The GPU that holds the elements, unless the host does.
    ///
    /// Such a tensor can be read like any other: the first read copies it to the host.
    pub fn device(&self) -> Option<DeviceId> {
        self.device_memory().map(|memory| memory.device())
    }

    /// The address of the first element on its [`device`](Self::device).
    pub fn device_address(&self) -> Option<u64> {
        self.device_memory().map(|memory| memory.address() + (self.offset * self.dtype.size()) as u64)
    }

    /// The same elements on the host, which are copied only if they are on a GPU.
    pub fn to_host(&self) -> Result<Self> {
        if self.device().is_some() { self.copied() } else { Ok(self.clone()) }
    }
}
