//! Products and channels-last convolutions whose operands are rounded to bfloat16, and summed in `f32`.
//!
//! The processor's instructions for them take subnormal values for zero.

use half::bf16;

use crate::conv::{Filters, Operands};
use crate::convert::{f32_to_bf16, store_bf16};
use crate::gemm::microkernel::panel_width;
use crate::gemm::panels::{Panels, Piece};
use crate::gemm::sink::Sink;
use crate::gemm::{Format, MatrixBytes, OutOfMemory, Output};
use crate::pool::with_scratch;
use crate::simd::{Simd, kernel};
use crate::words::{Blocks, Dimensions, Dot, Grain, Patches, ROWS_AHEAD, Strip, WordMatrix, multiply};
use crate::{Cpu, Isa};

/// With less depth, or fewer columns in a group, rounding takes as long as it saves.
const LEAST_SIDE: usize = 16;

/// If more blocks than this have the same rows, those are rounded beforehand, and otherwise by each as it copies them.
const MOST_ROUNDINGS: usize = 2;

/// A matrix or filters, rounded and laid out for an instruction set that [`Isa::with_bf16`] gave.
#[derive(Debug)]
pub struct Bf16Weights(WordMatrix);

/// Made only for an instruction set that [multiplies bfloat16](Isa::multiplies_bf16).
#[derive(Clone, Copy)]
pub(crate) struct Halves;

impl Dot for Halves {
    #[cfg(target_arch = "x86_64")]
    const OF_HALVES: bool = true;

    #[inline(always)]
    fn dot<S: Simd>(self, s: S, sum: S::I32, a: S::I32, b: S::I32) -> S::I32 {
        // SAFETY: `self` proves the instruction.
        s.bits(unsafe { s.dot_bf16(s.with_bits(sum), a, b) })
    }
}

impl Bf16Weights {
    /// Whether the instruction set has leave to round, and a product of this depth and these columns would gain.
    pub fn suits(isa: Isa, [depth, columns]: [usize; 2]) -> bool {
        isa.multiplies_bf16() && depth.min(columns) >= LEAST_SIDE
    }

    /// Packs a matrix, which is then a convolution without windows.
    ///
    /// # Panics
    /// If the instruction set does not multiply bfloat16.
    pub fn matrix(cpu: &Cpu, source: MatrixBytes) -> Result<Self, OutOfMemory> {
        let channels = [source.layout.rows, source.layout.columns];
        Self::pack(cpu, Dimensions { groups: 1, channels, taps: 1 }, source)
    }

    /// Packs `filters`, of shape `[output channels, input channels / groups, ...kernel]`.
    ///
    /// # Panics
    /// If the instruction set does not multiply bfloat16, or the fields of `filters` do not agree.
    pub fn filters(cpu: &Cpu, filters: Filters) -> Result<Self, OutOfMemory> {
        let Filters { bytes, format, shape, groups, .. } = filters;
        let dimensions = Dimensions::of_filters(shape, groups, bytes.len() / format.size());
        let source = MatrixBytes::row_major(bytes, format, dimensions.columns(), dimensions.depth());
        Self::pack(cpu, dimensions, source.transposed())
    }

    /// The values in a column, and the number of columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.0.dimensions.depth(), self.0.dimensions.columns()]
    }

    /// The memory held.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// Convolves the input, which is zero beyond its ends.
    ///
    /// # Panics
    /// If the operands do not suit each other or the weights, or those were packed for another instruction set.
    pub fn run(&self, cpu: &Cpu, operands: Operands) {
        let (Operands { batch, windows, input, bias, epilogue, output }, isa) = (operands, cpu.isa);
        assert!(isa.multiplies_bf16(), "{isa} was not asked to multiply bfloat16");
        let (dimensions, stride) = (self.0.dimensions, 4 * self.0.depth());
        let windows = dimensions.checked(batch, windows, [input.len(), output.len()]);
        if output.is_empty() {
            return;
        }
        let (columns, rows) = (dimensions.columns(), output.len() / dimensions.columns());
        let sink = &Sink::new(Output { values: output, row_stride: columns, bias, epilogue }, rows, columns);
        let (groups, group_len) = (dimensions.groups, 2 * dimensions.channels[0]);
        let patches = Patches {
            bytes: bytemuck::cast_slice(input),
            rounds: true,
            windows,
            groups,
            group_len,
            padding: 0,
        };
        let blocks = Blocks::new(cpu, &self.0, &patches, rows);
        let run = |patches: Patches| {
            blocks.for_each(cpu, &|block| {
                patches.with_shared_rows(isa, block, stride, |a| {
                    // SAFETY: the blocks partition an output whose sizes were checked.
                    let finish = |strip: Strip| unsafe { store(isa, &strip, sink) };
                    // Panels are handed out only for the instruction set that they were packed for.
                    self.0.for_each_strip(isa, block, &mut |panel| multiply(isa, Halves, a, panel), &finish);
                });
            });
        };
        if blocks.across <= MOST_ROUNDINGS {
            return run(patches);
        }
        with_scratch(input.len(), |rounded: &mut [u16]| {
            cpu.pool.for_each_rows(rounded, 1, 1, |first, to| {
                let from = &input[first..][..to.len()];
                isa.dispatch(kernel!(|s, from: &'a [f32], to: &'a mut [u16]| {
                    // SAFETY: there is leave to round, and the slices are equally long.
                    unsafe { store_bf16(s, from.as_ptr(), to.as_mut_ptr(), to.len()) }
                }));
            });
            run(patches.rounded(rounded));
        });
    }

    /// The rows of `source` run through the taps for each channel.
    fn pack(cpu: &Cpu, dimensions: Dimensions, source: MatrixBytes) -> Result<Self, OutOfMemory> {
        let (isa, width, depth) = (cpu.isa, panel_width(cpu.isa), dimensions.depth());
        assert!(isa.multiplies_bf16(), "{isa} was not asked to multiply bfloat16");
        let words = WordMatrix::pack(
            cpu,
            dimensions,
            Grain::of(isa).padded(depth.div_ceil(2)),
            source.bytes,
            &|columns, panel| {
                with_scratch(2 * panel.len(), |wide: &mut [f32]| {
                    if depth == 0 {
                        return;
                    }
                    wide.fill(0.0);
                    let source = source.columns(columns.start, columns.len());
                    let target =
                        Panels::layout(isa, Format::F32, depth, width).placed_at(wide.as_mut_ptr().cast());
                    let piece = Piece { taps: dimensions.taps, ..Piece::whole(source) };
                    // SAFETY: the piece has the rows of `target` and no more columns, and its memory is borrowed mutably.
                    unsafe { piece.pack(isa, 0..depth, 0..columns.len(), target) };
                    with_scratch(wide.len(), |narrow: &mut [bf16]| {
                        f32_to_bf16(isa, wide, narrow);
                        let pairs: &mut [[bf16; 2]] = bytemuck::cast_slice_mut(panel);
                        for (pairs, rows) in pairs.chunks_exact_mut(width).zip(narrow.chunks_exact(2 * width))
                        {
                            for (pair, (&even, &odd)) in pairs.iter_mut().zip(rows.iter().zip(&rows[width..]))
                            {
                                *pair = [even, odd];
                            }
                        }
                    });
                });
            },
        );
        words.map(Self)
    }
}

/// # Safety
/// The strip lies within the sink, where no other thread uses it.
unsafe fn store(isa: Isa, strip: &Strip, sink: &Sink) {
    isa.dispatch(kernel!(|s, strip: &'a Strip<'a>, sink: &'a Sink<'a>| {
        let (sink, columns) = (*sink, strip.columns.clone());
        for (row, sums) in (strip.first_row..).zip(&*strip.sums) {
            for (column, sums) in columns.clone().step_by(4 * S::LANES).zip(sums.chunks_exact(4 * S::LANES)) {
                sink.request::<S, 4>(s, row + ROWS_AHEAD, column);
                let mut vectors = [s.zero(); 4];
                for (vector, sums) in vectors.iter_mut().zip(sums.chunks_exact(S::LANES)) {
                    *vector = s.read(bytemuck::cast_slice(sums));
                }
                // SAFETY: the caller of `store` vouches for the strip.
                unsafe { sink.store_row(s, vectors, row * sink.values.stride, column, columns.end - column) };
            }
        }
    }));
    // SAFETY: these were just written.
    unsafe { sink.finish(isa, sink.line(strip.first_row).0, strip.sums.len(), strip.columns.clone()) };
}
