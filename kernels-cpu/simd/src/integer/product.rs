//! Products of bytes, by whichever instructions the processor has.

use super::Unsigned;
use super::output::{Offsets, Target};
use super::stretches::{self, Limits, Stretched};
use super::weights::Source;
use crate::gemm::OutOfMemory;
use crate::gemm::microkernel::{panel_vectors, panel_width};
use crate::pool::with_scratch;
use crate::simd::{ByteDot, Simd, kernel};
use crate::words::{Block, Dot, Patches, Plain, Rows, Strip, WordMatrix, multiply};
use crate::{Cpu, Isa};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arithmetic {
    /// Four bytes at once, into 32 bits.
    Quads(ByteDot),
    /// Two bytes at once, into 16 bits, for as long as [`stretches`] finds that safe.
    Stretches,
    /// Bytes that were widened to 16 bits.
    Pairs,
}

impl Arithmetic {
    pub(super) fn of(isa: Isa) -> Self {
        isa.dispatch(kernel!(|s| -> Arithmetic {
            let otherwise = if S::HAS_NIBBLE_DOT { Arithmetic::Stretches } else { Arithmetic::Pairs };
            s.byte_dot().map_or(otherwise, Arithmetic::Quads)
        }))
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Quads(_) => "byte products",
            Self::Stretches => "short sums",
            Self::Pairs => "widened bytes",
        }
    }
}

/// Made only where [`Simd::byte_dot`] has said so.
#[derive(Clone, Copy)]
struct Quads;

impl Dot for Quads {
    #[inline(always)]
    fn dot<S: Simd>(self, s: S, sum: S::I32, a: S::I32, b: S::I32) -> S::I32 {
        // SAFETY: `self` proves the instruction.
        unsafe { s.dot_bytes(sum, a, b) }
    }
}

#[derive(Clone, Copy)]
struct Pairs;

impl Dot for Pairs {
    #[inline(always)]
    fn dot<S: Simd>(self, s: S, sum: S::I32, a: S::I32, b: S::I32) -> S::I32 {
        if const { S::HAS_NIBBLE_DOT } {
            unreachable!("stretches are faster")
        } else {
            s.dot_pairs(sum, a, b)
        }
    }
}

#[derive(Debug)]
pub(super) struct Dense {
    arithmetic: Arithmetic,
    /// Of four `i8`.
    words: WordMatrix,
    column_sums: Vec<i32>,
    /// Unless all are zero.
    zero_points: Option<Vec<i32>>,
    /// For each group, if the arithmetic has stretches.
    limits: Vec<Vec<Limits>>,
}

impl Dense {
    pub(super) fn new(cpu: &Cpu, source: Source) -> Result<Self, OutOfMemory> {
        let Source { dimensions, bytes, flip, strides: [column_stride, input_stride], zero_points } = source;
        let (arithmetic, width) = (Arithmetic::of(cpu.isa), panel_width(cpu.isa));
        let unit = if arithmetic == Arithmetic::Stretches { stretches::UNIT } else { 1 };
        let depth = dimensions.depth().div_ceil(4).next_multiple_of(unit);
        let words = WordMatrix::pack(cpu, dimensions, depth, bytes, &|columns, panel| {
            with_scratch(depth, |words: &mut [[u8; 4]]| {
                words.fill([0; 4]);
                for (within, column) in columns.enumerate() {
                    let values = &mut words.as_flattened_mut()[..dimensions.depth()];
                    for (tap, values) in values.chunks_exact_mut(dimensions.channels[0]).enumerate() {
                        let from = &bytes[column * column_stride + tap..];
                        if input_stride == 1 {
                            values.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ flip);
                        } else {
                            values
                                .iter_mut()
                                .enumerate()
                                .for_each(|(i, to)| *to = from[i * input_stride] ^ flip);
                        }
                    }
                    for (row, &[a, b, c, d]) in panel.chunks_exact_mut(width).zip(&*words) {
                        // Widening takes the even bytes first.
                        let word = if arithmetic == Arithmetic::Pairs { [a, c, b, d] } else { [a, b, c, d] };
                        row[within] = i32::from_le_bytes(word);
                    }
                }
            });
        })?;
        // These come from the packed weights, so that a compiled file does not have to read the source.
        let limited_groups = if arithmetic == Arithmetic::Stretches { dimensions.groups } else { 0 };
        Ok(Self {
            arithmetic,
            column_sums: if arithmetic == Arithmetic::Stretches {
                Vec::new()
            } else {
                column_sums(cpu, &words)
            },
            zero_points: zero_points.iter().any(|&zero| zero != 0).then_some(zero_points),
            limits: (0..limited_groups).map(|group| Limits::of(cpu, &words, group)).collect(),
            words,
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.words.bytes()
    }

    /// # Safety
    /// The target has a row for each patch, of which there are some, and both suit the weights.
    pub(super) unsafe fn run(&self, cpu: &Cpu, patches: &Patches, input: Unsigned, target: &Target) {
        let lowering = if self.arithmetic == Arithmetic::Quads(ByteDot::SignedBySigned) { 128 } else { 0 };
        let isa = cpu.isa;
        // Stretches account for the zero point themselves.
        let a_zero_point = if self.arithmetic == Arithmetic::Stretches {
            0
        } else {
            i32::from(input.zero_point) - i32::from(lowering)
        };
        self.words.for_each_block(cpu, target.rows(), &|block| {
            with_scratch(
                if self.zero_points.is_some() { block.rows.len() } else { 0 },
                |row_sums: &mut [i32]| {
                    let finish = |row_sums: &[i32], strip: &Strip| {
                        let b_zero_points =
                            self.zero_points.as_deref().map(|zero_points| (zero_points, row_sums));
                        let offsets = Offsets { a_zero_point, column_sums: &self.column_sums, b_zero_points };
                        // SAFETY: the blocks partition the target.
                        unsafe { target.store(isa, strip, offsets) };
                    };
                    self.run_block(isa, block, patches, (input, lowering), row_sums, &finish);
                },
            );
        });
    }

    /// `lowering` is what the instructions need taken from unsigned values.
    fn run_block(
        &self,
        isa: Isa,
        block: &Block,
        patches: &Patches,
        (input, lowering): (Unsigned, u8),
        row_sums: &mut [i32],
        finish: &dyn Fn(&[i32], &Strip),
    ) {
        let (words, flip) = (&self.words, input.flip ^ lowering);
        let by_quads = |a: Rows, row_sums: &[i32]| {
            let finish = &|strip: &Strip| finish(row_sums, strip);
            words.for_each_strip(
                isa,
                block,
                &mut |b, to, pacer| multiply(isa, Plain(Quads), a, b, to, pacer),
                finish,
            );
        };
        if let (Arithmetic::Quads(_), 0, Some(a)) =
            (self.arithmetic, flip, patches.in_place(block.group, block.rows.start))
        {
            sum_rows(isa, a, patches.row_len(), input, row_sums);
            return by_quads(a, row_sums);
        }
        let unit = if self.arithmetic == Arithmetic::Stretches { stretches::LONG } else { 1 };
        let stride = 4 * words.depth().next_multiple_of(unit);
        with_scratch(block.rows.len() * stride, |bytes: &mut [u8]| {
            patches.copy(block.group, block.rows.start, bytes, stride);
            sum_rows(isa, Rows { bytes, stride }, patches.row_len(), input, row_sums);
            let finish = &|strip: &Strip| finish(row_sums, strip);
            match self.arithmetic {
                Arithmetic::Quads(_) => {
                    if flip != 0 {
                        bytes.iter_mut().for_each(|byte| *byte ^= flip);
                    }
                    by_quads(Rows { bytes, stride }, row_sums);
                }
                Arithmetic::Stretches => {
                    Stretched::with(isa, bytes, words.depth(), input, &self.limits[block.group], &mut |a| {
                        words.for_each_strip(
                            isa,
                            block,
                            &mut |b, to, pacer| a.multiply(isa, b, to, pacer),
                            finish,
                        );
                    });
                }
                Arithmetic::Pairs => {
                    let panel_len = 2 * words.depth() * panel_width(isa);
                    with_scratch(panel_len + bytes.len() / 2, |scratch: &mut [i32]| {
                        let (panel, wide) = scratch.split_at_mut(panel_len);
                        let wide: &mut [u16] = bytemuck::cast_slice_mut(wide);
                        wide.iter_mut().zip(&*bytes).for_each(|(to, byte)| *to = (byte ^ flip).into());
                        let a = Rows { bytes: bytemuck::cast_slice(wide), stride: 2 * stride };
                        let mut multiply = |b: &[i32], to: (&mut [_], _), pacer: &mut _| {
                            widen(b, panel, panel_width(isa));
                            multiply(isa, Plain(Pairs), a, panel, to, pacer);
                        };
                        words.for_each_strip(isa, block, &mut multiply, finish);
                    });
                }
            }
        });
    }
}

/// Fills `sums` with those of the first `len` values of each row, less their zero point.
fn sum_rows(isa: Isa, a: Rows, len: usize, input: Unsigned, sums: &mut [i32]) {
    isa.dispatch(kernel!(|_s, a: Rows<'a>, len: usize, input: Unsigned, sums: &'a mut [i32]| {
        for (row, sum) in sums.iter_mut().enumerate() {
            *sum = (len as i32).wrapping_mul(-i32::from(input.zero_point));
            for byte in &a.bytes[row * a.stride..][..len] {
                *sum = sum.wrapping_add((byte ^ input.flip).into());
            }
        }
    }));
}

/// The sum of each column of all groups.
fn column_sums(cpu: &Cpu, words: &WordMatrix) -> Vec<i32> {
    let (outputs, width) = (words.dimensions.channels[1], panel_width(cpu.isa));
    let (padded, len) = (outputs.next_multiple_of(width), width * words.depth());
    let mut all = vec![0; words.dimensions.groups * padded];
    cpu.pool.for_each_rows(&mut all, width, len, |first, all| {
        for (column, sums) in (first * width..).step_by(width).zip(all.chunks_exact_mut(width)) {
            let panel = &words.panels(cpu.isa, column / padded)[column % padded * words.depth()..][..len];
            cpu.isa.dispatch(kernel!(|_s, panel: &'a [i32], sums: &'a mut [i32]| {
                for row in panel.chunks_exact(S::LANES * panel_vectors(S::REGISTERS)) {
                    for (sum, &word) in sums.iter_mut().zip(row) {
                        *sum = sum.wrapping_add([0, 8, 16, 24].map(|shift| word << shift >> 24).iter().sum());
                    }
                }
            }));
        }
    });
    all.chunks(padded.max(1)).flat_map(|group| &group[..outputs]).copied().collect()
}

/// Makes two rows of a panel that is `width` wide from each of `bytes`: of its even bytes, and of its odd ones.
fn widen(bytes: &[i32], pairs: &mut [i32], width: usize) {
    let (bytes, pairs): (&[i16], &mut [i16]) = (bytemuck::cast_slice(bytes), bytemuck::cast_slice_mut(pairs));
    for (row, pairs) in bytes.chunks_exact(2 * width).zip(pairs.chunks_exact_mut(4 * width)) {
        let (even, odd) = pairs.split_at_mut(2 * width);
        for (both, (even, odd)) in row.iter().zip(even.iter_mut().zip(odd)) {
            (*even, *odd) = (both << 8 >> 8, both >> 8);
        }
    }
}
