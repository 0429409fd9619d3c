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

mod copy;
mod limits;
mod tile;

use bytemuck::{Pod, Zeroable};
use limits::Limits;

use super::Unsigned;
use crate::gemm::microkernel::panel_width;
use crate::pool::with_scratch;
use crate::simd::kernel;
use crate::words::{Block, Patches, Strip, WordMatrix};
use crate::{Cpu, Isa};

/// The words in a short stretch. The depth is a multiple of it.
pub(super) const UNIT: usize = 4;
/// The words in a long stretch, which is the most whose nibbles cannot overflow.
const LONG: usize = 2 * UNIT;
/// The rows in a tile.
const TILE: usize = 6;
/// Long stretches are widened half as often, which pays for spilling one more in this many.
const SPILLS_REPAID: usize = 12;

/// A short stretch of each row of a tile.
type Unit = [[u8; 4 * UNIT]; TILE];
/// For the two halves of a long stretch and then all of it, a bit for each row of a tile in which it might overflow.
type Verdict = [u8; 3];

/// How activations are held: as their distance from the zero point, plus a centre.
///
/// The instruction takes them unsigned, so the centre makes room for those below the zero point. Sums start at minus
/// its product with the weights. A pair of products saturates before that is added, so with a centre, a value that
/// would be held as more than 128 is out of reach, and spills too.
#[derive(Clone, Copy)]
struct Centring {
    input: Unsigned,
    centre: u8,
}

impl Centring {
    /// The low and the high nibbles of the distances from the zero point, each with their sign, and centred.
    #[inline(always)]
    fn split(self, held: [u8; 4 * UNIT]) -> [[u8; 4 * UNIT]; 2] {
        let (zero_point, [mut low, mut high]) = (self.input.zero_point, [held; 2]);
        for (at, held) in held.into_iter().enumerate() {
            let value = held.wrapping_add(zero_point.wrapping_sub(self.centre));
            let (above, below) = (value.saturating_sub(zero_point), zero_point.saturating_sub(value));
            low[at] = self.centre.wrapping_add(above & 15).wrapping_sub(below & 15);
            high[at] = self.centre.wrapping_add(above >> 4).wrapping_sub(below >> 4);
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
struct Stretched<'a> {
    rows: usize,
    /// For each tile, whole long stretches.
    units: &'a [Unit],
    /// The words in a stretch.
    len: usize,
    centre: u8,
    spills: &'a [Spill],
}

/// Whether an instruction set has the instructions, and so includes AVX2.
pub(super) fn are_possible(isa: Isa) -> bool {
    isa.dispatch(kernel!(|_s| -> bool { S::HAS_NIBBLE_DOT }))
}

/// What is known about some weights: for each group, the limits of activations that are never negative, and of any.
#[derive(Debug)]
pub(super) struct Stretches(Vec<[Vec<Limits>; 2]>);

impl Stretches {
    pub(super) fn new(cpu: &Cpu, words: &WordMatrix) -> Self {
        Self((0..words.dimensions.groups).map(|group| limits::of(cpu, words, group)).collect())
    }

    /// Gives `finish` the products of a block of the patches, less their zero point, and the weights.
    pub(super) fn run(
        &self,
        isa: Isa,
        (words, block): (&WordMatrix, &Block),
        (patches, input): (&Patches, Unsigned),
        finish: &dyn Fn(Strip),
    ) {
        let (centring, rows) = (Centring { input, centre: input.zero_point.min(64) }, block.rows.len());
        let limits = &self.0[block.group][usize::from(centring.centre > 0)];
        let (count, stride) = (limits.len(), 4 * LONG * limits.len());
        with_scratch(rows.div_ceil(TILE) * count * 2, |units: &mut [Unit]| {
            with_scratch(units.len() / 2, |verdicts: &mut [Verdict]| {
                let tiles = units.chunks_exact_mut(2 * count).zip(verdicts.chunks_exact_mut(count));
                with_scratch(TILE * stride, |spare: &mut [u8]| {
                    for (first, (units, verdicts)) in block.rows.clone().step_by(TILE).zip(tiles) {
                        let height = TILE.min(block.rows.end - first);
                        let a = patches.rows(isa, block.group, first, &mut spare[..height * stride], stride);
                        let rows = std::array::from_fn(|row| &a.bytes[row.min(height - 1) * a.stride..]);
                        copy::tile(isa, centring, rows, limits, units, verdicts);
                        verdicts.as_flattened_mut().iter_mut().for_each(|rows| *rows &= (1 << height) - 1);
                    }
                });
                let (len, spilled) = choose(verdicts, rows * count, words.depth());
                with_scratch(spilled, |spills: &mut [Spill]| {
                    split(centring, len, (verdicts, count), units, spills);
                    let a = Stretched { rows, units, len, centre: centring.centre, spills };
                    with_scratch(words.depth() / len * panel_width(isa), |starts: &mut [i32]| {
                        words.for_each_strip(isa, block, &mut |panel| a.multiply(isa, panel, starts), finish);
                    });
                });
            });
        });
    }
}

/// The faster length for rows of `depth` that have `stretches` long ones in all, and how many then spill.
fn choose(verdicts: &[Verdict], stretches: usize, depth: usize) -> (usize, usize) {
    let (mut short, mut long) = (0, 0);
    for &[first, second, both] in verdicts.iter().filter(|verdict| **verdict != [0; 3]) {
        short += u16::from_le_bytes([first, second]).count_ones() as usize;
        long += both.count_ones() as usize;
    }
    let is_long = depth.is_multiple_of(LONG) && long <= short / 2 + stretches / SPILLS_REPAID;
    if is_long { (LONG, long) } else { (UNIT, short) }
}

/// Fills `spills` with the stretches of `len` that fail, whose low nibbles stay. A tile has `count` verdicts.
fn split(
    centring: Centring,
    len: usize,
    (verdicts, count): (&[Verdict], usize),
    units: &mut [Unit],
    spills: &mut [Spill],
) {
    let mut spills = spills.iter_mut();
    for (tile, (verdicts, units)) in
        verdicts.chunks_exact(count).zip(units.chunks_exact_mut(2 * count)).enumerate()
    {
        for (index, &[first, second, both]) in verdicts.iter().enumerate() {
            let mut failed = if len == LONG { both.into() } else { u16::from_le_bytes([first, second]) };
            while failed != 0 {
                let (bit, spill) =
                    (failed.trailing_zeros() as usize, spills.next().expect("the spills were counted"));
                let (row, unit) = (bit % 8, 2 * index + bit / 8);
                (spill.row, spill.stretch) = (tile * TILE + row, if len == LONG { index } else { unit });
                for (unit, high) in units[unit..][..len / UNIT].iter_mut().zip(&mut spill.nibbles) {
                    [unit[row], *high] = centring.split(unit[row]);
                }
                failed &= failed - 1;
            }
        }
    }
}
