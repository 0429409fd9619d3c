//! Exact products of bytes on x86 without VNNI, at the speed of sums in 16 bits.
//!
//! `vpmaddubsw` multiplies twice as many values as `vpmaddwd`, but gives 16 bits, which one pair of large products
//! overflows. Real activations are mostly small, though, and the Cauchy–Schwarz inequality can prove it: no sum of
//! products exceeds the norm of its activations times that of its weights. So the depth is cut into *stretches* of a
//! few words, each summed in 16 bits and then widened. The weights' norms are found once, those of the activations
//! as they are copied. A stretch of a row that fails the test *spills*: it is split into its low and high nibbles,
//! which are always safe, and multiplied twice. The activations decide only how long a product takes.
//!
//! Each half of a word has a sum of its own, so a norm covers two bytes of each word of a stretch.

mod energy;
mod limits;
mod tile;

use std::slice::ChunksExact;

use bytemuck::{Pod, Zeroable};
use energy::Energies;
pub(super) use limits::Limits;

use super::Unsigned;
use crate::Isa;
use crate::gemm::microkernel::panel_width;
use crate::pool::with_scratch;

/// The words in a short stretch. The depth is a multiple of it.
pub(super) const UNIT: usize = 4;
/// The words in a long stretch, which is the most whose nibbles cannot overflow. Rows are padded to it.
pub(super) const LONG: usize = 2 * UNIT;
/// Long stretches are widened half as often, which pays for spilling one more in this many.
const SPILLS_REPAID: usize = 12;
/// One row in this many has a say in the length of the stretches.
const SAMPLED_ROWS: usize = 11;

/// How activations are held: as their distance from the zero point, plus a centre.
///
/// The instruction takes them unsigned, so the centre makes room for those below the zero point. Sums start at minus
/// its product with the weights. A pair of products saturates before that is added, so with a centre, values above
/// 128 spill too.
#[derive(Clone, Copy)]
struct Centring {
    input: Unsigned,
    centre: u8,
}

impl Centring {
    fn of(input: Unsigned) -> Self {
        Self { input, centre: input.zero_point.min(64) }
    }

    /// What an unsigned value loses, wrapping.
    fn lowering(self) -> u8 {
        self.input.zero_point - self.centre
    }

    /// The greatest distance from the zero point that does not have to spill.
    fn reach(self) -> u8 {
        if self.centre == 0 { u8::MAX } else { 128 - self.centre }
    }

    /// The low and the high nibbles of the distances from the zero point, each with their sign, and centred.
    #[inline(always)]
    fn split(self, held: [u8; 4 * UNIT]) -> [[u8; 4 * UNIT]; 2] {
        let [mut low, mut high] = [held; 2];
        for (at, held) in held.into_iter().enumerate() {
            let value = held.wrapping_add(self.lowering());
            let above = value.saturating_sub(self.input.zero_point);
            let below = self.input.zero_point.saturating_sub(value);
            low[at] = (self.centre + (above & 15)).wrapping_sub(below & 15);
            high[at] = (self.centre + (above >> 4)).wrapping_sub(below >> 4);
        }
        [low, high]
    }
}

/// The high nibbles of one stretch of one row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Spill {
    row: usize,
    stretch: usize,
    nibbles: [[u8; 4 * UNIT]; 2],
}

/// Rows that are safe to sum in stretches.
pub(super) struct Stretched<'a> {
    bytes: &'a [u8],
    /// The words in a stretch.
    len: usize,
    centre: u8,
    spills: &'a [Spill],
    /// Room for what the sums of each stretch of a panel start at.
    starts: &'a mut [i32],
}

impl Stretched<'_> {
    /// Rewrites `bytes`, rows of `depth` words that are padded with the zero point, and gives them to `body`.
    pub(super) fn with(
        isa: Isa,
        bytes: &mut [u8],
        depth: usize,
        input: Unsigned,
        limits: &[Limits],
        body: &mut dyn FnMut(&mut Stretched),
    ) {
        let (centring, count) = (Centring::of(input), bytes.len() / (4 * LONG));
        let is_signed = centring.centre != 0;
        with_scratch(count, |energies: &mut [Energies]| {
            energy::measure(isa, centring, bytes, energies);
            let rows = energies.chunks_exact(limits.len().max(1));
            let is_long = depth.is_multiple_of(LONG) && prefers_long(rows.clone(), limits, is_signed);
            let len = if is_long { LONG } else { UNIT };
            with_scratch(count * LONG / len, |spills: &mut [Spill]| {
                // Each stretch is listed, and kept if it spills: a branch on that would often be mispredicted.
                let mut spilled = 0;
                let mut list = |row: usize, stretch: usize, is_kept: bool| {
                    (spills[spilled].row, spills[spilled].stretch) = (row, stretch);
                    spilled += usize::from(is_kept);
                };
                for (row, energies) in rows.enumerate() {
                    for (index, (&energies, limits)) in energies.iter().zip(limits).enumerate() {
                        if is_long {
                            list(row, index, limits.long_spills(energies, is_signed));
                        } else {
                            let [first, second] = limits.short_spills(energies, is_signed);
                            list(row, 2 * index, first);
                            list(row, 2 * index + 1, second);
                        }
                    }
                }
                let (units, spills) = (bytes.as_chunks_mut::<{ 4 * UNIT }>().0, &mut spills[..spilled]);
                for spill in &mut *spills {
                    let held =
                        &mut units[2 * spill.row * limits.len() + spill.stretch * len / UNIT..][..len / UNIT];
                    for (held, high) in held.iter_mut().zip(&mut spill.nibbles) {
                        [*held, *high] = centring.split(*held);
                    }
                }
                let starts_len = if is_signed { depth / len * panel_width(isa) } else { 0 };
                with_scratch(starts_len, |starts: &mut [i32]| {
                    body(&mut Stretched { bytes, len, centre: centring.centre, spills, starts });
                });
            });
        });
    }
}

/// Whether long stretches would be the faster, to judge by a few of the rows.
fn prefers_long(rows: ChunksExact<Energies>, limits: &[Limits], is_signed: bool) -> bool {
    let (mut all, mut short, mut long) = (0, 0, 0);
    for row in rows.step_by(SAMPLED_ROWS) {
        for (&energies, limits) in row.iter().zip(limits) {
            short += limits.short_spills(energies, is_signed).into_iter().map(usize::from).sum::<usize>();
            long += 2 * usize::from(limits.long_spills(energies, is_signed));
        }
        all += 2 * row.len();
    }
    long <= short + all / SPILLS_REPAID
}
