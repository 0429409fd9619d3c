//! Products of bytes, by whichever instructions the processor has.

use bytemuck::Pod;

use super::Unsigned;
use super::output::{Offsets, Target};
#[cfg(target_arch = "x86_64")]
use super::stretches::{self, Stretches};
use super::weights::Source;
use crate::gemm::OutOfMemory;
use crate::gemm::microkernel::{panel_vectors, panel_width};
use crate::pool::with_scratch;
use crate::simd::{ByteDot, Simd, kernel};
use crate::words::{Block, Blocks, Dot, Grain, Panel, Patches, Rows, Strip, WordMatrix, multiply};
use crate::{Cpu, Isa};

/// The product of bytes that a processor has.
fn byte_dot(isa: Isa) -> Option<ByteDot> {
    isa.dispatch(kernel!(|s| -> Option<ByteDot> { s.byte_dot() }))
}

/// Whether products are of bytes as they are. If not, their weights are packed otherwise.
pub(crate) fn multiplies_bytes(isa: Isa) -> bool {
    byte_dot(isa).is_some()
}

#[derive(Debug)]
enum Arithmetic {
    /// Four bytes at once, into 32 bits.
    Quads { dot: ByteDot, column_sums: Vec<i32> },
    /// Two bytes at once, into 16 bits, for as long as that is safe.
    #[cfg(target_arch = "x86_64")]
    Stretches(Stretches),
    /// Bytes that were widened to 16 bits, less their zero point.
    Pairs,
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
    /// Unless all are zero.
    zero_points: Option<Vec<i32>>,
}

impl Dense {
    /// All that is known about the weights comes from the packed ones, so a compiled file does not read the source.
    pub(super) fn new(cpu: &Cpu, source: Source) -> Result<Self, OutOfMemory> {
        let (arithmetic, words) = match byte_dot(cpu.isa) {
            Some(dot) => {
                let words = pack(cpu, &source, 1, [0, 1, 2, 3])?;
                (Arithmetic::Quads { dot, column_sums: column_sums(cpu, &words) }, words)
            }
            #[cfg(target_arch = "x86_64")]
            None if stretches::are_possible(cpu.isa) => {
                let words = pack(cpu, &source, stretches::UNIT, [0, 1, 2, 3])?;
                (Arithmetic::Stretches(Stretches::new(cpu, &words)), words)
            }
            // Widening takes the even bytes first.
            None => (Arithmetic::Pairs, pack(cpu, &source, 1, [0, 2, 1, 3])?),
        };
        let is_asymmetric = source.zero_points.iter().any(|&zero| zero != 0);
        Ok(Self { arithmetic, words, zero_points: is_asymmetric.then_some(source.zero_points) })
    }

    pub(super) fn bytes(&self) -> usize {
        self.words.bytes()
    }

    /// # Safety
    /// The target has a row for each patch, of which there are some, and both suit the weights.
    pub(super) unsafe fn run(&self, cpu: &Cpu, patches: &Patches, input: Unsigned, target: &Target) {
        let (isa, words, len) = (cpu.isa, &self.words, 4 * self.words.depth());
        Blocks::new(cpu, words, patches, target.rows()).for_each(cpu, &|block| {
            with_scratch(block.rows.len(), |row_sums: &mut [i32]| {
                if self.zero_points.is_some() {
                    patches
                        .with_rows(isa, block, len, |a| sum_rows(isa, a, patches.row_len(), input, row_sums));
                }
                let b_zero_points = self.zero_points.as_deref().map(|zero_points| (zero_points, &*row_sums));
                // SAFETY: the blocks partition the target.
                let store = |strip: Strip, a_zero_point| unsafe {
                    target.store(isa, strip, Offsets { a_zero_point, b_zero_points });
                };
                match &self.arithmetic {
                    Arithmetic::Quads { dot, column_sums } => {
                        let lowering = if *dot == ByteDot::SignedBySigned { 128 } else { 0 };
                        let zero_point = i32::from(input.zero_point) - i32::from(lowering);
                        let finish = |strip: Strip| store(strip, Some((zero_point, column_sums)));
                        self.by_quads(isa, block, patches, input.flip ^ lowering, &finish);
                    }
                    #[cfg(target_arch = "x86_64")]
                    Arithmetic::Stretches(stretches) => {
                        stretches.run(isa, (words, block), (patches, input), &|strip| store(strip, None));
                    }
                    Arithmetic::Pairs => {
                        patches.with_rows(isa, block, len, |a| {
                            self.by_pairs(isa, block, a, input, &|strip| store(strip, None))
                        });
                    }
                }
            });
        });
    }

    /// `flip` gives the bytes of the patches the sign that the instruction takes.
    fn by_quads(&self, isa: Isa, block: &Block, patches: &Patches, flip: u8, finish: &dyn Fn(Strip)) {
        let run = |a: Rows| {
            self.words.for_each_strip(isa, block, &mut |panel| multiply(isa, Quads, a, panel), finish)
        };
        let len = 4 * self.words.depth();
        if flip == 0 {
            patches.with_shared_rows(isa, block, len, run)
        } else {
            patches.with_rows(isa, block, len, |a| self.with_converted(block, a, |byte| byte ^ flip, run))
        }
    }

    fn by_pairs(&self, isa: Isa, block: &Block, a: Rows, input: Unsigned, finish: &dyn Fn(Strip)) {
        let centred = |byte: u8| i16::from(byte ^ input.flip) - i16::from(input.zero_point);
        self.with_converted(block, a, centred, |a| {
            with_scratch(2 * self.words.depth() * panel_width(isa), |wide: &mut [i32]| {
                let mut multiply = |panel: Panel| {
                    widen(panel.words, wide, panel_width(isa));
                    multiply(isa, Pairs, a, Panel { words: wide, ..panel });
                };
                self.words.for_each_strip(isa, block, &mut multiply, finish);
            });
        });
    }

    /// Calls `body` with what `convert` makes of the rows of a block.
    fn with_converted<T: Pod>(
        &self,
        block: &Block,
        a: Rows,
        convert: impl Fn(u8) -> T,
        body: impl FnOnce(Rows),
    ) {
        let len = 4 * self.words.depth();
        with_scratch(block.rows.len() * len, |values: &mut [T]| {
            for (row, values) in values.chunks_exact_mut(len).enumerate() {
                values.iter_mut().zip(&a.bytes[row * a.stride..]).for_each(|(to, &byte)| *to = convert(byte));
            }
            body(Rows::new(bytemuck::cast_slice(values), len * size_of::<T>()));
        });
    }
}

/// Packs columns of some multiple of `unit` words, whose bytes are in this `order`.
fn pack(cpu: &Cpu, source: &Source, unit: usize, order: [usize; 4]) -> Result<WordMatrix, OutOfMemory> {
    let Source { dimensions, bytes, flip, strides: [column_stride, input_stride], .. } = *source;
    let (depth, width) = (
        Grain::of(cpu.isa).padded(dimensions.depth().div_ceil(4)).next_multiple_of(unit),
        panel_width(cpu.isa),
    );
    WordMatrix::pack(cpu, dimensions, depth, bytes, &|columns, panel| {
        with_scratch(depth, |words: &mut [[u8; 4]]| {
            words.fill([0; 4]);
            for (within, column) in columns.enumerate() {
                let values = &mut words.as_flattened_mut()[..dimensions.depth()];
                for (tap, values) in values.chunks_exact_mut(dimensions.channels[0].max(1)).enumerate() {
                    let from = &bytes[column * column_stride + tap..];
                    if input_stride == 1 {
                        values.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ flip);
                    } else {
                        values.iter_mut().enumerate().for_each(|(i, to)| *to = from[i * input_stride] ^ flip);
                    }
                }
                if order != [0, 1, 2, 3] {
                    words.iter_mut().for_each(|word| *word = order.map(|byte| word[byte]));
                }
                for (row, &word) in panel.chunks_exact_mut(width).zip(&*words) {
                    row[within] = i32::from_le_bytes(word);
                }
            }
        });
    })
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
