//! Fused scaled dot-product attention, and the rotary embedding that comes before it.
//!
//! Every query of every head that shares one key/value head is a *column* of that head. Many columns are
//! worked on in tiles, one column to a lane; a few are decoded one by one. Either way the memory needed is
//! linear in the length of the sequence, and keys that no column of a tile can see are never read.
//!
//! With [leave to round](crate::Isa::with_bf16), and vectors of 16 lanes, the products of tiles are in bfloat16.

mod decode;
mod mask;
mod microkernels;
mod problem;
mod rotary;
mod rounded;
mod tile;
mod tiled;

use crate::Cpu;
pub use mask::{Mask, MaskValues};
use problem::Problem;
pub use rotary::Rotary;

/// The distances, in values, along the outer axes of an operand. A stride of 0 broadcasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    /// Between the items of the batch.
    pub batch: usize,
    /// Between heads.
    pub head: usize,
    /// Between positions of the sequence.
    pub position: usize,
}

impl Strides {
    /// The strides of a row-major `[batch, heads, positions, size]` tensor.
    pub fn heads_first(heads: usize, positions: usize, size: usize) -> Self {
        Self { batch: heads * positions * size, head: positions * size, position: size }
    }

    /// The strides of a row-major `[batch, positions, heads * size]` tensor.
    pub fn positions_first(heads: usize, positions: usize, size: usize) -> Self {
        Self { batch: heads * positions * size, head: size, position: heads * size }
    }
}

/// An operand of attention, whose innermost axis is contiguous.
#[derive(Clone, Copy, Debug)]
pub struct Heads<Values> {
    /// The values, from the operand's first on; there may be more than it needs.
    pub values: Values,
    /// Where each head's vector for each position is.
    pub strides: Strides,
}

/// `softmax(cap(scale * Q Kᵀ) + mask) V`.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// The items of the batch.
    pub batch: usize,
    /// The heads of the queries and the output.
    pub heads: usize,
    /// The heads of the keys and values; each serves `heads / kv_heads` consecutive query heads.
    pub kv_heads: usize,
    /// The positions of the queries and the output.
    pub queries: usize,
    /// The positions of the keys and values.
    pub keys: usize,
    /// The size of a query and of a key.
    pub head_size: usize,
    /// The size of a value and of an output.
    pub value_size: usize,
    /// The factor of the scores.
    pub scale: f32,
    /// Replaces each scaled score by `cap * tanh(score / cap)`, before the mask.
    pub soft_cap: Option<f32>,
    /// What is added to the scores.
    pub mask: Option<Mask<'a>>,
    /// Hides from query `i` the keys after `i + offset`.
    pub causal_offset: Option<isize>,
    /// Whether a query whose scores are all negative infinity gives zeros, and not NaN.
    pub zero_masked_rows: bool,
    /// Whether a query whose softmax is NaN for another reason gives zeros.
    pub zero_nan_rows: bool,
}

impl Attention<'_> {
    /// Writes the attention of `query` over `key` and `value`. With no keys the output is zero.
    ///
    /// # Panics
    /// If an operand is too short for its strides, the output's vectors overlap, or `kv_heads` does not divide
    /// `heads`.
    pub fn run(
        &self,
        cpu: &Cpu,
        query: Heads<&[f32]>,
        key: Heads<&[f32]>,
        value: Heads<&[f32]>,
        output: Heads<&mut [f32]>,
    ) {
        let Some(problem) = Problem::new(self, query, key, value, output) else { return };
        // A tile that leaves many lanes empty is slower, and cannot share a head's keys between threads.
        if self.queries == 1 || problem.columns * 4 <= cpu.isa.lanes() * 3 {
            decode::run(cpu, &problem);
        } else {
            tiled::run(cpu, &problem);
        }
    }
}
