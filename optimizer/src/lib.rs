//! The graph optimizer of Sardonyx.
//!
//! [`optimize`] makes a smaller graph of standard operators, and [`quantize`] one of smaller weights.
//! [`pass_names`] lists the passes.

mod context;
mod decompose;
mod interface;
mod lower;
mod narrow;
mod options;
mod passes;
mod pipeline;
pub mod quantize;
mod report;
mod rewrite;

pub use interface::{cut, fix_dimension, fix_input_shape};
pub use narrow::narrow;
pub use options::{Level, Options};
pub use pipeline::{compile, optimize, pass_names};
pub use report::{Change, Declined, Report, Step};

/// An evaluator that folds constants with the CPU's kernels.
#[cfg(feature = "eval")]
pub fn cpu_evaluator() -> sardonyx_ir::Result<impl sardonyx_ir::Evaluator> {
    sardonyx_kernels_cpu::CpuBackend::new(None)
}

/// What the passes have in common.
mod prelude {
    pub(crate) use sardonyx_ir::{
        DType, Dim, Fact, Graph, NodeId, NodeRef, Op, OpKind, Result, Tensor, Use, ValueId, ops,
    };

    pub(crate) use crate::context::Context;
    pub(crate) use crate::rewrite::*;
}
