//! The operators.
//!
//! Each has one meaning, that of its newest opset: older versions are converted at import. To add one, declare it with
//! `operator!`, implement [`Operator`], list it in `table.rs`, and give it a kernel or a decomposition.
//!
//! The module is hidden from users because a new opset may add a field to any operator's struct.

mod attribute;
mod axes;
mod cost;
mod declare;
mod draft;
mod kind;
mod operands;
mod table;
mod withdrawn;

// Elementwise maths, casts, reductions and quantization.
mod elementwise;
mod quantize;
mod reduce;
pub use elementwise::*;
pub use quantize::*;
pub use reduce::*;

// Shapes, data movement, indexing and containers.
mod container;
mod index;
mod movement;
mod random;
mod shape;
mod strings;
mod tracked;
pub use container::*;
pub use index::*;
pub use movement::*;
pub use random::*;
pub use shape::*;
pub use strings::*;

// Products, convolution, pooling, normalization and lowered forms.
mod lowered;
mod normalize;
mod product;
mod window;
pub use {lowered::*, normalize::*, product::*, window::*};

// Attention and recurrence.
mod attention;
mod recurrent;
pub use attention::*;
pub use recurrent::*;

// Images and signals.
mod algebra;
mod image;
mod signal;
pub use algebra::*;
pub use image::*;
pub use signal::*;

// Classical machine learning.
mod ml;
pub use ml::*;

// Control flow.
mod control;
pub use control::*;

// What users define.
mod custom;
pub use custom::*;

pub use attribute::{Attribute, Attributes, Field};
pub use axes::{broadcast, check_broadcasts_to, resolve_axes, resolve_axis, unify};
pub(crate) use declare::{attributes, keywords, operator};
pub use draft::Draft;
pub use kind::{Signature, Variant, domain};
pub use operands::{Inferred, Operands, Shapes, Stop, Types};
pub use table::{Op, OpKind};
pub(crate) use withdrawn::Withdrawn;

use crate::{Dim, Fact, Graph, Node, NodeRef, Result, ValueId};

/// What an operator means, short of computing it.
pub trait Operator {
    /// Converts a node of an older opset to the newest form.
    fn upgrade(_draft: &mut Draft<'_>) -> Result<()>
    where
        Self: Sized,
    {
        Ok(())
    }

    /// Checks the operands' types and the attributes, and gives the results' types. By default, the first operand's.
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.dtype(0)?.into()].into())
    }

    /// Checks the operands' shapes and gives the results'.
    ///
    /// The rule runs on symbolic facts when a graph is built, and on actual tensors whenever their shapes change, so
    /// kernels rely on its checks. A size that depends on the data is [`Dim::UNKNOWN`].
    fn shapes(&self, operands: &Operands<'_>) -> Inferred;

    /// The elements of the first result. Asked only when that is a small `i64`, `i32` or Boolean tensor.
    fn contents(&self, _operands: &Operands<'_>) -> Option<Vec<Dim>> {
        None
    }

    /// Whether [`decompose`](Self::decompose) is implemented.
    fn is_composite(&self) -> bool {
        false
    }

    /// Adds simpler nodes that compute the same, and returns a value for each of the node's outputs.
    fn decompose(&self, _graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        Err(crate::error!(Unsupported, "{} cannot be written with simpler operators", node.op.kind()))
    }

    /// Whether two runs on the same operands may differ.
    fn is_random(&self, _node: NodeRef<'_>) -> bool {
        false
    }

    /// The attributes that hold the operator's subgraphs.
    fn region_names(&self) -> &'static [&'static str] {
        &[]
    }

    /// Facts that hold in every call for the inputs of a region, before its captures. `declared` is what the file says
    /// of each, which may be wrong in all but its type.
    fn region_inputs(&self, _operands: &Operands<'_>, _declared: &[Option<Fact>]) -> Result<Vec<Fact>> {
        Ok(Vec::new())
    }

    /// Infers the regions, whose captures have their facts already.
    fn infer_regions(&self, _operands: &Operands<'_>, regions: &mut [Graph]) -> Result<()> {
        regions.iter_mut().try_for_each(Graph::infer_all)
    }
}

/// What the definitions of operators have in common.
mod prelude {
    pub(super) use smallvec::smallvec;

    pub(super) use super::*;
    pub(super) use crate::{DType, Shape, Type, bail, ensure, error};
    pub(super) use crate::{Dim, Fact, Graph, Node, NodeRef, Result, Tensor, ValueId};
}
