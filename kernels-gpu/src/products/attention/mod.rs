//! Fused attention, which never stores its scores.

mod by_query;
mod cache;
mod problem;
mod tiled;

use std::sync::Arc;

use sardonyx_ir::ops::{FusedAttention, MaskedRows, Op};

use self::cache::Cache;
use super::terms::{self, CHUNK_BYTES, type_name};
use super::{known_length, takes_floats};
use crate::prelude::*;

const MASK: usize = 3;
const PAST: usize = 4;
const LENGTHS: usize = 6;

pub(super) fn register(table: &mut Table) {
    table.add(prepare).only_if(|node, _| has_plain_types(node));
    table
        .add(|op: &ops::Attention, setup| {
            prepare(&op.fused(query_rank(setup.node).unwrap_or_default()), setup)
        })
        .only_if(|node, _| {
            let is_fusable = matches!(&node.op, Op::Attention(op) if op.is_fusable(node));
            is_fusable && query_rank(node).is_some() && has_plain_types(node)
        });
}

fn query_rank(node: NodeRef<'_>) -> Option<usize> {
    node.fact(0)?.rank()
}

fn has_plain_types(node: NodeRef<'_>) -> bool {
    takes_floats(node)
        && node.dtype(2) == node.dtype(0)
        && node.dtype(MASK).is_none_or(|mask| mask != DType::F64 && c_type(mask).is_some())
        && node.dtype(LENGTHS).is_none_or(|lengths| lengths == DType::I64)
}

/// What a node's candidates share.
struct Attention {
    op: FusedAttention,
    dtype: DType,
    mask: DType,
    /// Whether every vector of a head is sure to be whole chunks.
    is_aligned: bool,
    /// If there is a past or a present.
    cache: Option<Cache>,
}

fn prepare(op: &FusedAttention, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (node, dtype) = (setup.node, setup.input_type(0)?);
    let is_whole =
        |terms: Option<usize>| terms.is_some_and(|terms| terms.is_multiple_of(CHUNK_BYTES / dtype.size()));
    let is_aligned = (0..3).all(|operand| {
        is_whole(known_heads(op, node, operand)[3])
            && is_whole(known_length(node, operand, 0))
            && op.columns(operand).is_none_or(|columns| is_whole(Some(columns.start)))
    });
    let has_cache = node.input(PAST).is_some() || node.outputs.len() > 1;
    let cache = has_cache.then(|| Cache::new(setup, dtype, is_aligned));
    let mask = node.dtype(MASK).unwrap_or(dtype);
    let attention = Arc::new(Attention { op: op.clone(), dtype, mask, is_aligned, cache });
    tiled::offer(setup, &attention)?;
    by_query::prepare(setup, attention)
}

/// Those of an operand's batch, heads, positions and head size that are known before the model runs.
fn known_heads(op: &FusedAttention, node: NodeRef<'_>, operand: usize) -> [Option<usize>; 4] {
    let dims = node.fact(operand).and_then(|fact| op.heads(operand, fact.dims()?).ok());
    dims.map_or([None; 4], |dims| dims.map(|dim| dim.as_usize()))
}

impl Attention {
    /// Starts a kernel that has `problem.h`.
    fn source(&self, name: &'static str, threads: usize) -> Result<Source> {
        let masked_rows = match self.op.masked_rows {
            MaskedRows::Nan => "GIVES_NAN",
            MaskedRows::Zero => "GIVES_ZERO",
            MaskedRows::Guarded => "IS_GUARDED",
        };
        Ok(terms::source(name, threads, self.dtype)?
            .define("Mask", type_name(self.mask)?)
            .define(
                "MASK_TERM(entry)",
                if self.mask == DType::Bool { "(entry ? 0.0f : -INFINITE)" } else { "float(entry)" },
            )
            .define("MASKED_ROWS", masked_rows)
            .define("IS_CAPPED", self.op.scoring.softcap > 0.0)
            .define("IS_ALIGNED", self.is_aligned)
            .text(header!("attention/problem.h")))
    }
}
