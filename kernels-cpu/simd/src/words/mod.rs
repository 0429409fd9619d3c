//! What products of narrow values share. Both sides are 32-bit words, each with several steps of depth.
//!
//! A task copies the patches of some output pixels side by side, and multiplies them by one panel of weights after
//! another. The sums of a few panels make a [`Strip`], which is finished while it is in the cache.

mod matrix;
mod patches;
mod tile;

use std::ops::Range;

pub(crate) use matrix::{Block, Dimensions, WordMatrix};
pub(crate) use patches::Patches;
pub(crate) use tile::{Dot, Plain, Rows, Tile, multiply, step};

/// The columns in a strip: whole panels on every instruction set, and a cache line of bytes.
pub(crate) const STRIP: usize = 64;

/// The bits of the sums of some consecutive rows.
pub(crate) struct Strip<'a> {
    pub(crate) sums: &'a [[i32; STRIP]],
    pub(crate) first_row: usize,
    /// Of the whole output; at most [`STRIP`].
    pub(crate) columns: Range<usize>,
}
