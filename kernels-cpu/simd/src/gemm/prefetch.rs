//! Fetches what a product needs next while it multiplies: weights, and the rows of its output.

use std::ops::Range;

use super::microkernel::Strided;
use crate::simd::Simd;

pub(crate) const CACHE_LINE: usize = 64;
/// A core draws more bandwidth from several sequential streams than from one. Requests compete with the loads of
/// the microkernel, though, so there is only one stream where that keeps up.
const STREAMS: usize = 4;

/// Whether a vector, counted from the start of a row, is the first of a cache line's worth.
#[inline(always)]
pub(crate) fn starts_line<S: Simd>(vector: usize) -> bool {
    (vector * S::LANES * size_of::<f32>()).is_multiple_of(CACHE_LINE)
}

/// A walk through some memory, in equal parts side by side.
#[derive(Clone, Copy)]
pub(crate) struct Prefetch {
    at: *const u8,
    /// Zero for a single stream.
    part_len: usize,
    step: usize,
}

/// The requests to each stream in one turn: wider vectors consume weights faster.
#[inline(always)]
const fn requests(lanes: usize) -> usize {
    lanes.div_ceil(8)
}

impl Prefetch {
    #[inline(always)]
    pub(crate) fn is_single(&self) -> bool {
        self.part_len == 0
    }

    /// A [`turn`](Self::turn) of a single stream.
    #[inline(always)]
    pub(crate) fn single_turn<S: Simd>(&mut self, s: S) {
        for _ in 0..requests(S::LANES) {
            s.prefetch_far(self.at);
            self.at = self.at.wrapping_add(self.step);
        }
    }

    #[inline(always)]
    pub(crate) fn turn<S: Simd>(&mut self, s: S) {
        for _ in 0..requests(S::LANES) {
            s.prefetch_far(self.at);
            if self.part_len != 0 {
                for stream in 1..STREAMS {
                    s.prefetch_far(self.at.wrapping_add(stream * self.part_len));
                }
            }
            self.at = self.at.wrapping_add(self.step);
        }
    }
}

/// Spreads a [`Prefetch`] over the calls of a microkernel.
pub(crate) struct Pacer {
    next: Prefetch,
    /// Of the first stream.
    end: *const u8,
    requests: usize,
}

impl Pacer {
    /// Covers `memory` in about `turns` turns, on vectors of `lanes`.
    pub(crate) fn new(memory: Option<Range<*const u8>>, turns: usize, lanes: usize) -> Self {
        static IDLE: u8 = 0;
        let memory = memory.unwrap_or(&raw const IDLE..&raw const IDLE);
        let (len, requests) = (memory.end.addr() - memory.start.addr(), requests(lanes));
        let chances = turns.max(1) * requests;
        let part_len = if len.div_ceil(chances) <= CACHE_LINE { 0 } else { len / STREAMS };
        let walked = if part_len == 0 { len } else { part_len };
        let next = Prefetch { at: memory.start, part_len, step: walked.div_ceil(chances).min(CACHE_LINE) };
        Self { next, end: memory.start.wrapping_add(walked), requests }
    }

    /// The part of the walk for a call that takes `turns`.
    pub(crate) fn take(&mut self, turns: usize) -> Prefetch {
        if self.next.at >= self.end {
            self.next = Prefetch { part_len: 0, step: 0, ..self.next };
        }
        let taken = self.next;
        self.next.at = taken.at.wrapping_add(turns * self.requests * taken.step);
        taken
    }
}

/// An even walk through rows of an output that have no gaps, and through those of its addend.
///
/// A burst of requests stalls a core, and the order of memory lets the processor's own prefetcher help.
#[derive(Clone, Copy)]
pub(crate) struct Sweep {
    at: *const u8,
    /// Zero without an addend.
    to_addend: usize,
    step: usize,
}

impl Sweep {
    pub(crate) const NONE: Self = Self { at: std::ptr::null(), to_addend: 0, step: 0 };

    /// Covers `rows` in `turns`, as far as it can.
    #[inline(always)]
    pub(crate) fn new(output: Strided, addend: Strided, rows: usize, turns: usize) -> Self {
        let to_addend =
            if addend.start.is_null() { 0 } else { addend.start.addr().wrapping_sub(output.start.addr()) };
        Self {
            at: output.start.cast(),
            to_addend,
            step: (rows * output.stride * size_of::<f32>()).div_ceil(turns.max(1)),
        }
    }

    /// The same walk, `rows` further down.
    #[inline(always)]
    pub(crate) fn below(self, rows: usize, stride: usize) -> Self {
        Self { at: self.at.wrapping_add(rows.wrapping_mul(stride).wrapping_mul(size_of::<f32>())), ..self }
    }

    #[inline(always)]
    pub(crate) fn turn<S: Simd>(&mut self, s: S) {
        for line in 0..requests(S::LANES) {
            let at = self.at.wrapping_add(line * CACHE_LINE);
            s.prefetch_far(at);
            s.prefetch_far(at.wrapping_add(self.to_addend));
        }
        self.at = self.at.wrapping_add(self.step.min(requests(S::LANES) * CACHE_LINE));
    }
}
