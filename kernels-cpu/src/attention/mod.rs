//! Attention and rotary embedding.

mod attend;
mod cache;
mod fused;
mod grouped;
mod rotary;
mod undefined;

use sardonyx_ir::ops::Variant;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::FusedAttention>().only_if(is_single_precision);
    table.direct::<ops::Attention>().only_if(|node| {
        is_single_precision(node) && ops::Attention::of(&node.op).is_some_and(|op| op.is_fusable(node))
    });
    table.direct::<ops::GroupQueryAttention>().only_if(is_single_precision);
    table.direct::<ops::RotaryEmbedding>().only_if(is_single_precision);
}

/// Whether every operand reaches the kernel as `f32` if it is a float.
fn is_single_precision(node: NodeRef<'_>) -> bool {
    (0..node.inputs.len()).all(|input| node.dtype(input) != Some(DType::F64))
}
