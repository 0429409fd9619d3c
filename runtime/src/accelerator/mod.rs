//! What the runtime needs of a GPU. Without the feature `cuda` or `rocm`, nothing implements it.

#[cfg(any(feature = "cuda", feature = "rocm"))]
mod gpu;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use sardonyx_ir::backend::Backend;
use sardonyx_ir::{Graph, NodeId, ValueId};

use crate::{DType, Device, Options, Profile, Result, Target, Tensor};

/// A GPU. As a [`Backend`] it only answers the optimizer: its nodes are compiled in [segments](Self::offload).
pub(crate) trait Accelerator: Backend {
    fn device(&self) -> Device;
    /// Splits a graph, in an order in which it can run, and compiles the device's parts.
    fn offload(&self, graph: &Graph, cpu: &dyn Backend) -> Result<Vec<Part>>;
    /// Makes the parts so far ready to run.
    fn compile_kernels(&self) -> Result<()>;
    fn stream(&self) -> usize;
    fn finish_default_stream(&self) -> Result<()>;
    fn weight_bytes(&self) -> usize;
    fn total_bytes(&self) -> u64;
    fn release_buffers(&self);
    fn upload(&self, tensor: &Tensor) -> Result<Tensor>;
    /// The same tensor, which the host too reads only after the work that is on a stream now.
    fn after(&self, tensor: &Tensor, stream: usize) -> Result<Tensor>;
    fn overwrite(&self, to: &Tensor, from: &Tensor, stream: Option<usize>) -> Result<Tensor>;
    /// # Safety
    /// As for [`Session::device_tensor`](crate::Session::device_tensor).
    #[allow(unsafe_code)]
    unsafe fn wrap(
        &self,
        dtype: DType,
        shape: &[usize],
        address: u64,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Tensor>;
}

/// Some nodes of a graph.
pub(crate) struct Part {
    /// One, unless there is a segment.
    pub(crate) nodes: Vec<NodeId>,
    /// What computes them, unless the CPU does.
    pub(crate) segment: Option<Box<dyn Segment>>,
}

/// Nodes that run on the device as one step. It prints a line for each.
pub(crate) trait Segment: fmt::Display + Send + Sync {
    fn inputs(&self) -> Vec<ValueId>;
    /// Each with whether a later step reads it on the host.
    fn outputs(&self) -> Vec<(ValueId, bool)>;
    fn new_runner(&self) -> Box<dyn Runner>;
}

/// A segment with the buffers of one run at a time.
pub(crate) trait Runner: Send {
    /// `on_host` says, by output, where it is wanted. A profile's events start from zero.
    fn run(
        &mut self,
        inputs: &[&Tensor],
        on_host: &[bool],
        stream: Option<usize>,
        profile: Option<&mut Profile>,
    ) -> Result<Vec<Tensor>>;
    /// What it holds on the device.
    fn bytes(&self) -> usize;
}

/// Opens a target other than [`Target::Auto`], and gives nothing for the CPU.
#[cfg_attr(not(any(feature = "cuda", feature = "rocm")), expect(unused_variables))]
pub(crate) fn open(target: Target, options: &Options) -> Result<Option<Box<dyn Accelerator>>> {
    match target {
        Target::Cpu | Target::Auto => Ok(None),
        #[cfg(feature = "cuda")]
        Target::Cuda(index) => gpu::on(sardonyx_kernels_cuda::open(index)?, options).map(Some),
        #[cfg(feature = "rocm")]
        Target::Rocm(index) => gpu::on(sardonyx_kernels_rocm::open(index)?, options).map(Some),
        #[cfg(not(all(feature = "cuda", feature = "rocm")))]
        _ => lacks_feature(target),
    }
}

/// How many devices there are of a target's family.
pub(crate) fn count(target: Target) -> Result<usize> {
    match target {
        Target::Cpu | Target::Auto => Ok(1),
        #[cfg(feature = "cuda")]
        Target::Cuda(_) => sardonyx_kernels_cuda::count(),
        #[cfg(feature = "rocm")]
        Target::Rocm(_) => sardonyx_kernels_rocm::count(),
        #[cfg(not(all(feature = "cuda", feature = "rocm")))]
        _ => lacks_feature(target),
    }
}

#[cfg(not(all(feature = "cuda", feature = "rocm")))]
fn lacks_feature<T>(target: Target) -> Result<T> {
    let feature = if matches!(target, Target::Cuda(_)) { "cuda" } else { "rocm" };
    sardonyx_ir::bail!(
        Unsupported,
        "{target} is not available: Sardonyx was built without the feature `{feature}`"
    )
}
