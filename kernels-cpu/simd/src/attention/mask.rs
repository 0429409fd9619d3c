//! Attention masks.

use std::ops::Range;

use super::Strides;
use crate::simd::{MAX_LANES, Simd};

/// Exporters hide a key with the lowest float. A term this low leaves no weight next to an [`ORDINARY`] one.
const HIDDEN: f32 = -1e38;
const ORDINARY: f32 = -1e30;

/// The entries of a [`Mask`].
#[derive(Clone, Copy, Debug)]
pub enum MaskValues<'a> {
    /// Terms to add to the scores.
    Additive(&'a [f32]),
    /// Whether each key takes part; `false` adds negative infinity.
    Boolean(&'a [bool]),
}

/// One entry for each item of the batch, query head, query and key.
#[derive(Clone, Copy, Debug)]
pub struct Mask<'a> {
    /// The entries.
    pub values: MaskValues<'a>,
    /// Where each query's row is; positions are those of the queries.
    pub strides: Strides,
    /// The distance between the keys of a row: 1, or 0 to broadcast.
    pub key_stride: usize,
}

fn term(takes_part: bool) -> f32 {
    if takes_part { 0.0 } else { f32::NEG_INFINITY }
}

impl Mask<'_> {
    pub(super) fn check(&self, rows: [usize; 3], keys: usize) {
        assert!(self.key_stride <= 1, "a mask's keys are 0 or 1 apart, got {}", self.key_stride);
        let len = match self.values {
            MaskValues::Additive(values) => values.len(),
            MaskValues::Boolean(values) => values.len(),
        };
        self.strides.check("mask", rows, if self.key_stride == 0 { keys.min(1) } else { keys }, len);
    }

    /// What is added to the score of `key`, in the row that starts at `row`.
    #[inline(always)]
    pub fn term(&self, row: usize, key: usize) -> f32 {
        match self.values {
            MaskValues::Additive(values) => values[row + key * self.key_stride],
            MaskValues::Boolean(values) => term(values[row + key * self.key_stride]),
        }
    }

    /// The terms of up to a vector of keys from `key`, and not beyond `end`.
    #[inline(always)]
    pub(super) fn terms<S: Simd>(&self, s: S, row: usize, key: usize, end: usize) -> S::F32 {
        match self.values {
            _ if self.key_stride == 0 => s.splat(self.term(row, 0)),
            MaskValues::Additive(values) => s.read(&values[row + key..row + end]),
            MaskValues::Boolean(values) => {
                let (values, mut lanes) = (&values[row + key..row + end], [0.0; MAX_LANES]);
                let mut widen =
                    |values: &[bool]| lanes.iter_mut().zip(values).for_each(|(lane, &x)| *lane = term(x));
                // A constant length lets the compiler use vectors.
                if values.len() >= S::LANES {
                    widen(&values[..S::LANES])
                } else {
                    widen(values)
                }
                s.read(&lanes)
            }
        }
    }

    /// The part of `0..end` outside which the keys of a row get no weight at all.
    #[inline(always)]
    pub(super) fn visible(&self, row: usize, end: usize) -> Range<usize> {
        match self.values {
            _ if self.key_stride == 0 || end == 0 => 0..end,
            MaskValues::Boolean(values) => trim(&values[row..row + end], |takes_part| !takes_part),
            MaskValues::Additive(values) => {
                let values = &values[row..row + end];
                match trim(values, |term| term <= HIDDEN) {
                    kept if values[kept.clone()].iter().any(|&term| term > ORDINARY) => kept,
                    _ => trim(values, |term| term == f32::NEG_INFINITY),
                }
            }
        }
    }
}

/// What is left of `values` without the `hidden` ones at either end.
#[inline(always)]
fn trim<T: Copy>(values: &[T], hidden: impl Fn(T) -> bool) -> Range<usize> {
    const CHUNK: usize = 16;
    let all_hidden = |chunk: &&[T; CHUNK]| chunk.iter().fold(true, |all, &value| all & hidden(value));
    let mut end = values.len() - CHUNK * values.as_rchunks().1.iter().rev().take_while(all_hidden).count();
    end -= values[..end].iter().rev().take_while(|&&value| hidden(value)).count();
    let mut start = CHUNK * values[..end].as_chunks().0.iter().take_while(all_hidden).count();
    start += values[start..end].iter().take_while(|&&value| hidden(value)).count();
    start..end
}
