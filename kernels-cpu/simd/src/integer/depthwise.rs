//! Convolution of bytes in which each channel has a filter of its own, and a lane of its own.

use smallvec::{SmallVec, smallvec};

use super::Unsigned;
use super::output::{Offsets, Target};
use super::weights::Source;
use crate::Cpu;
use crate::gemm::OutOfMemory;
use crate::pool::with_scratch;
use crate::simd::{Kernel, Simd};
use crate::words::{Patches, STRIP, Strip};

/// The output pixels and the vectors of channels in a tile.
const TILE: [usize; 2] = [4, 2];
/// About how many taps are located at once, for all channels.
const TABLE_LEN: usize = 512;

#[derive(Debug)]
pub(super) struct Depthwise {
    /// For each strip of channels and each tap, the weights less their zero points.
    weights: Vec<[i32; STRIP]>,
    taps: usize,
    /// Of each channel's weights.
    sums: Vec<i32>,
}

impl Depthwise {
    /// Whether the filters are depthwise, and their zero points are bytes.
    pub(super) fn takes(Source { dimensions, zero_points, .. }: &Source) -> bool {
        (dimensions.groups > 1 && dimensions.channels == [1, 1] && dimensions.taps > 0)
            && zero_points.iter().all(|&zero| i8::try_from(zero).is_ok())
    }

    pub(super) fn new(source: &Source) -> Result<Self, OutOfMemory> {
        let (channels, taps) = (source.dimensions.groups, source.dimensions.taps);
        let len = channels.div_ceil(STRIP) * taps;
        let mut weights: Vec<[i32; STRIP]> = bytemuck::try_zeroed_vec(len)
            .map_err(|()| OutOfMemory { bytes: len.saturating_mul(size_of::<[i32; STRIP]>()) })?;
        let mut sums = vec![0i32; channels];
        for (channel, filter) in source.bytes.chunks_exact(taps).enumerate() {
            for (tap, byte) in filter.iter().enumerate() {
                let weight = i32::from((byte ^ source.flip).cast_signed()) - source.zero_points[channel];
                weights[channel / STRIP * taps + tap][channel % STRIP] = weight;
                sums[channel] = sums[channel].wrapping_add(weight);
            }
        }
        Ok(Self { weights, taps, sums })
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.weights[..])
    }

    /// # Safety
    /// The target has a row for each patch, and both suit the weights.
    pub(super) unsafe fn run(&self, cpu: &Cpu, patches: &Patches, input: Unsigned, target: &Target) {
        let (channels, taps, bytes) = (self.sums.len(), self.taps, patches.bytes);
        let most_pixels = (TABLE_LEN / taps / TILE[0]).max(1) * TILE[0];
        // Whole vectors are read, which go beyond a pixel, and so beyond the input for the last few.
        let reach = channels.next_multiple_of(STRIP);
        let end = &bytes[bytes.len().saturating_sub(reach)..];
        let step = patches.windows[2].dilation * channels;
        let offsets =
            Offsets { a_zero_point: Some((input.zero_point.into(), &self.sums)), b_zero_points: None };
        cpu.pool.for_each_range(target.rows(), channels * taps / 4, &|pixels| {
            with_scratch(
                most_pixels + 3 * reach / size_of::<[i32; STRIP]>() + 1,
                |scratch: &mut [[i32; STRIP]]| {
                    let (sums, spare) = scratch.split_at_mut(most_pixels);
                    let (padding, last) = bytemuck::cast_slice_mut::<_, u8>(spare).split_at_mut(reach);
                    padding.fill(patches.padding);
                    last[..end.len()].copy_from_slice(end);
                    let locate = |offset: usize| match offset.checked_sub(bytes.len() - end.len()) {
                        Some(within) => last.as_ptr().wrapping_add(within),
                        None => bytes.as_ptr().wrapping_add(offset),
                    };
                    let mut table: SmallVec<[*const u8; TABLE_LEN]> =
                        smallvec![padding.as_ptr(); most_pixels * taps];
                    for first_row in pixels.clone().step_by(most_pixels) {
                        let count = most_pixels.min(pixels.end - first_row);
                        table.fill(padding.as_ptr());
                        patches.for_each_place(
                            first_row,
                            &mut table[..count * taps],
                            taps,
                            |place, table| {
                                place.for_each_line(|tap, pixel, count| {
                                    for (i, entry) in table[tap..][..count].iter_mut().enumerate() {
                                        *entry = locate(pixel * channels + i * step);
                                    }
                                });
                            },
                        );
                        for (first, weights) in (0..).step_by(STRIP).zip(self.weights.chunks_exact(taps)) {
                            let (columns, tiled) =
                                (first..channels.min(first + STRIP), count.next_multiple_of(TILE[0]));
                            let (len, flip) = (columns.len(), input.flip);
                            cpu.isa.dispatch(Tiles {
                                table: &table,
                                first,
                                len,
                                flip,
                                weights,
                                sums: &mut sums[..tiled],
                            });
                            // SAFETY: the tasks partition the target.
                            unsafe {
                                target.store(
                                    cpu.isa,
                                    Strip { sums: &mut sums[..count], first_row, columns },
                                    offsets,
                                )
                            };
                        }
                    }
                },
            );
        });
    }
}

/// One strip of channels of some whole tiles of pixels.
struct Tiles<'a> {
    /// For each pixel and tap, the input, of which a whole strip is readable from channel `first` on.
    table: &'a [*const u8],
    first: usize,
    len: usize,
    flip: u8,
    weights: &'a [[i32; STRIP]],
    sums: &'a mut [[i32; STRIP]],
}

impl Kernel for Tiles<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        if self.flip == 0 { self.flipped(s, 0) } else { self.flipped(s, 128) }
    }
}

impl Tiles<'_> {
    #[inline(always)]
    fn flipped<S: Simd>(self, s: S, flip: i32) {
        let Self { table, first, len, weights, sums, .. } = self;
        let taps = weights.len();
        for (to, table) in sums.chunks_exact_mut(TILE[0]).zip(table.chunks_exact(TILE[0] * taps)) {
            for within in (0..len.min(STRIP)).step_by(TILE[1] * S::LANES) {
                let mut sums = [[s.splat_i32(0); TILE[1]]; TILE[0]];
                // SAFETY: a strip is whole tiles, and the table has each tap of the tile's pixels.
                unsafe {
                    for (tap, weights) in weights.iter().enumerate() {
                        for (pixel, sums) in sums.iter_mut().enumerate() {
                            let input = table.get_unchecked(pixel * taps + tap).add(first + within);
                            for (v, sum) in sums.iter_mut().enumerate() {
                                let x = s.xor(s.load_bytes(input.add(v * S::LANES)), s.splat_i32(flip));
                                *sum = s.mul_add_short(
                                    x,
                                    s.load_i32(weights.as_ptr().add(within + v * S::LANES)),
                                    *sum,
                                );
                            }
                        }
                    }
                    for (to, sums) in to.iter_mut().zip(sums) {
                        for (v, &sum) in sums.iter().enumerate() {
                            s.store_i32(to.as_mut_ptr().add(within + v * S::LANES), sum);
                        }
                    }
                }
            }
        }
    }
}
