//! What the GPU back ends of Sardonyx share. A vendor's crate adds only a [`Device`].
//!
//! A graph is [partitioned](Gpu::partition) into nodes for the CPU and [`Segment`]s. For each input shape a segment is
//! turned into a schedule of launches over one arena, which is captured and replayed when the shape comes again.
//! `docs/gpu.md` says how to add a kernel.

mod arguments;
mod cache;
mod call;
mod command;
mod custom;
mod device;
mod formula;
mod functions;
mod gpu;
mod library;
mod memory;
mod operators;
mod partition;
mod products;
mod resources;
mod schedule;
mod segment;
mod setup;
mod source;
mod table;
mod tuner;
pub mod vendor;

pub use device::{Address, Device, DeviceInfo, Direction, Handle, MatrixCores, TARGET_HEADER};
pub use gpu::{Gpu, Settings};
pub use library::{Convolution, Matrix, Problem, Product, Routine};
pub use partition::{Partition, Unit};
pub use sardonyx_ir as ir;
pub use segment::{Delivery, Request, Segment, Timing, Workspace};

/// What the kernels' Rust sides have in common.
mod prelude {
    pub(crate) use sardonyx_ir::{DType, Lengths, NodeRef, Result, Tensor, bail, ensure, error, ops};

    pub(crate) use crate::arguments::{Argument, Arguments, int};
    pub(crate) use crate::call::{Call, Operand};
    pub(crate) use crate::functions::Function;
    pub(crate) use crate::setup::Setup;
    pub(crate) use crate::source::{Source, c_type};
    pub(crate) use crate::table::{Emit, Table};
}
