//! What products of narrow values share. Both sides are 32-bit words, each with several steps of depth.
//!
//! A task copies the patches of some output pixels side by side, and multiplies them by one panel of weights after
//! another. The sums of a few panels make a [`Strip`], which is finished while it is in the cache.

#[cfg(target_arch = "x86_64")]
mod amx;
mod blocks;
mod grain;
mod matrix;
mod patches;
mod pieces;
mod tile;

use std::ops::Range;

pub(crate) use blocks::{Block, Blocks};
pub(crate) use grain::Grain;
pub(crate) use matrix::{Dimensions, WordMatrix};
pub(crate) use patches::Patches;
pub(crate) use tile::{Dot, multiply};
#[cfg(target_arch = "x86_64")]
pub(crate) use tile::{step, with_height};

/// The columns in a strip: whole panels on every instruction set, and a cache line of bytes.
pub(crate) const STRIP: usize = 64;

/// How far below the row of a strip that is written the output is prefetched.
pub(crate) const ROWS_AHEAD: usize = 4;

/// Left-hand rows, which start `stride` bytes apart.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) stride: usize,
    /// Unless a row has no gaps: the words in each of its pieces, and the bytes from one's start to the next's.
    pub(crate) pieces: Option<[usize; 2]>,
}

impl<'a> Rows<'a> {
    /// Rows without gaps.
    pub(crate) fn new(bytes: &'a [u8], stride: usize) -> Self {
        Self { bytes, stride, pieces: None }
    }
}

/// A panel of weights, and where its products with some rows go.
pub(crate) struct Panel<'a> {
    pub(crate) words: &'a [i32],
    /// One for each row, of which there are some. The panel's start at `column`.
    pub(crate) sums: &'a mut [[i32; STRIP]],
    pub(crate) column: usize,
    /// What to prefetch.
    pub(crate) next: Range<*const u8>,
}

/// The bits of the sums of some consecutive rows.
pub(crate) struct Strip<'a> {
    pub(crate) sums: &'a mut [[i32; STRIP]],
    pub(crate) first_row: usize,
    /// Of the whole output; at most [`STRIP`].
    pub(crate) columns: Range<usize>,
}
