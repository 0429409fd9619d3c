//! All that a vendor's crate provides.
#![allow(unsafe_code)]

use std::time::Duration;

use sardonyx_ir::{DeviceId, Result};

use crate::{Problem, Routine};

/// The name under which a kernel's source includes [`Device::prelude`].
pub const TARGET_HEADER: &str = "target.h";

/// A place in a device's memory or, for a copy, in the host's.
pub type Address = u64;

/// One of the driver's streams, events, modules, functions or executable graphs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub usize);

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host to the device.
    Upload,
    /// From the device to the host.
    Download,
    /// From the device to itself.
    Within,
}

/// The instructions with which a wave multiplies small matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixCores {
    /// NVIDIA's `mma.sync`, from `sm_80` on.
    Mma,
    /// CDNA's, from `gfx90a` on.
    Mfma,
    /// RDNA's, from `gfx11` on.
    Wmma,
}

/// What kernels and their launches may depend on.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// Which device it is.
    pub id: DeviceId,
    /// The product's name.
    pub name: String,
    /// What code is compiled for, as in `sm_90` or `gfx942`.
    pub architecture: String,
    /// The versions of the driver, the compiler and the libraries, for people and for the keys of caches.
    pub versions: String,
    /// The threads that run in step: 32 or 64.
    pub wave_size: usize,
    /// The shared memory that a block may declare.
    pub shared_bytes: usize,
    /// The multiprocessors, or compute units.
    pub multiprocessors: usize,
    /// All its memory.
    pub memory_bytes: u64,
    /// Its matrix instructions, if it has any.
    pub matrix_cores: Option<MatrixCores>,
}

/// A GPU with its driver and compiler. Any thread may call any method.
///
/// A failure is an error of kind `OutOfMemory` or `Device` that names the call and the driver's reason.
///
/// # Safety
/// For every unsafe method: handles and addresses must be live ones of this device and of the right sort, ranges must
/// lie within their allocations, and nothing may be freed or touched by the host while enqueued work still uses it.
#[allow(clippy::missing_safety_doc, reason = "one contract, above, covers all the methods")]
pub trait Device: Send + Sync + 'static {
    /// Its properties.
    fn info(&self) -> &DeviceInfo;
    /// The text of [`TARGET_HEADER`], which defines what `kernels/common.h` lists.
    fn prelude(&self) -> &'static str;
    /// Compiles a source to the device's machine code.
    fn compile(&self, source: &str, fast_math: bool) -> Result<Vec<u8>>;
    /// Loads what `compile` gave, and returns the module and its function of this name.
    unsafe fn load(&self, code: &[u8], name: &str) -> Result<[Handle; 2]>;
    /// Unloads a module.
    unsafe fn unload(&self, module: Handle) -> Result<()>;

    /// Allocates at least one byte, aligned to 256.
    fn allocate(&self, bytes: usize) -> Result<Address>;
    /// Frees what `allocate` gave.
    unsafe fn free(&self, address: Address) -> Result<()>;
    /// Allocates page-locked memory on the host.
    fn allocate_pinned(&self, bytes: usize) -> Result<Address>;
    /// Frees what `allocate_pinned` gave.
    unsafe fn free_pinned(&self, address: Address) -> Result<()>;

    /// A stream that does not wait for the default one.
    fn create_stream(&self) -> Result<Handle>;
    /// Destroys a stream.
    unsafe fn destroy_stream(&self, stream: Handle) -> Result<()>;
    /// Waits until a stream has no work left.
    unsafe fn finish(&self, stream: Handle) -> Result<()>;
    /// Enqueues a copy.
    unsafe fn copy(
        &self,
        stream: Handle,
        to: Address,
        from: Address,
        bytes: usize,
        direction: Direction,
    ) -> Result<()>;
    /// Enqueues setting each byte of a range.
    unsafe fn fill(&self, stream: Handle, to: Address, byte: u8, bytes: usize) -> Result<()>;
    /// Enqueues a function on blocks of one dimension. `arguments` is its only parameter, a struct.
    unsafe fn launch(
        &self,
        stream: Handle,
        function: Handle,
        grid: [u32; 3],
        threads: u32,
        arguments: &[u8],
    ) -> Result<()>;

    /// An event that can be timed.
    fn create_event(&self) -> Result<Handle>;
    /// Destroys an event.
    unsafe fn destroy_event(&self, event: Handle) -> Result<()>;
    /// Enqueues an event.
    unsafe fn record(&self, stream: Handle, event: Handle) -> Result<()>;
    /// Makes a stream's later work wait for an event.
    unsafe fn follow(&self, stream: Handle, event: Handle) -> Result<()>;
    /// Waits for an event.
    unsafe fn wait(&self, event: Handle) -> Result<()>;
    /// Whether an event has happened.
    unsafe fn has_happened(&self, event: Handle) -> Result<bool>;
    /// The time between two events that have happened.
    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration>;

    /// Makes a stream record its work instead of running it, without restricting other threads.
    unsafe fn begin_capture(&self, stream: Handle) -> Result<()>;
    /// Ends the capture, whatever else fails, and returns the work as an executable graph.
    unsafe fn end_capture(&self, stream: Handle) -> Result<Handle>;
    /// Enqueues an executable graph.
    unsafe fn replay(&self, stream: Handle, graph: Handle) -> Result<()>;
    /// Destroys an executable graph.
    unsafe fn destroy_graph(&self, graph: Handle) -> Result<()>;

    /// Runs someone else's code with this device as the thread's current one, and then restores the previous one.
    fn while_current(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        work()
    }

    /// The names of the vendor's libraries that are installed and solve problems of this sort.
    fn libraries(&self, _is_convolution: bool) -> Vec<&'static str> {
        Vec::new()
    }

    /// How one of those [`libraries`](Self::libraries) solves a problem, if it can.
    fn routine(&self, _library: &str, _problem: &Problem) -> Result<Option<Box<dyn Routine>>> {
        Ok(None)
    }
}
