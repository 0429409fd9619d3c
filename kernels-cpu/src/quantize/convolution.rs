//! `ConvInteger`, as exact products of the filters with tiles of patches.

use sardonyx_ir::{Dim, Shape};
use sardonyx_simd::gemm::{BatchAxis, Matrix, Output, batched_gemm};
use sardonyx_simd::pool::with_scratch;

use super::product::{accumulate, centred};
use crate::prelude::*;

/// The values in the patches of one tile, unless that would make it narrower than [`NARROWEST`] positions.
const TILE: usize = 256 * 1024;
const NARROWEST: usize = 64;
/// Stands for a tap that falls on padding, which is beyond any channel.
const PADDING: usize = usize::MAX;

/// For each spatial axis, where each tap of each window falls: a table of `taps` rows of `outputs`.
struct Taps {
    input: usize,
    taps: usize,
    outputs: usize,
    positions: Vec<usize>,
}

fn taps(window: &ops::Window, x: &Tensor, weights: &Tensor) -> Result<Vec<Taps>> {
    let space = |tensor: &Tensor| tensor.shape()[2..].iter().map(|&length| length.into()).collect::<Shape>();
    let fixed =
        |dim: &Dim| dim.as_usize().ok_or_else(|| error!(OutOfMemory, "the size of a window overflows"));
    let table = |axis: &ops::WindowAxis| {
        let (input, taps, outputs, pad) =
            (fixed(&axis.input)?, fixed(&axis.kernel)?, fixed(&axis.output)?, fixed(&axis.pads[0])?);
        let position =
            |at: usize| (at / outputs * axis.dilation + at % outputs * axis.stride).wrapping_sub(pad);
        Ok(Taps { input, taps, outputs, positions: (0..taps * outputs).map(position).collect() })
    };
    window.slide(&space(x), Some(&space(weights)), false)?.iter().map(table).collect()
}

/// The element of a channel that one tap reads for one position of the result.
fn source(axes: &[Taps], mut tap: usize, mut output: usize) -> usize {
    let (mut offset, mut stride) = (0, 1);
    for axis in axes.iter().rev() {
        let position = axis.positions[tap % axis.taps * axis.outputs + output % axis.outputs];
        if position >= axis.input {
            return PADDING;
        }
        (offset, stride) = (offset + position * stride, stride * axis.input);
        (tap, output) = (tap / axis.taps, output / axis.outputs);
    }
    offset
}

impl Compute for ops::ConvInteger {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = centred(cpu, inputs.tensor(0)?, inputs.optional(2), 0)?;
        let weights = centred(cpu, inputs.tensor(1)?, inputs.optional(3), x.rank() - 1)?;
        let output = outputs.slice::<i32>(0)?;
        if x.is_empty() {
            output.fill(0);
            return Ok(());
        }
        let axes = taps(&self.window, &x, &weights)?;
        let total = |length: fn(&Taps) -> usize| axes.iter().map(length).product::<usize>();
        let (area, taps, positions) =
            (total(|axis| axis.input), total(|axis| axis.taps), total(|axis| axis.outputs));
        let (channels, filters) = (x.shape()[1], weights.shape()[0]);
        let (rows, depth) = (filters / self.group, weights.len() / filters);
        let (x, weights) = (x.as_slice::<f32>()?, weights.as_slice::<f32>()?);

        let widest = (TILE / (channels * taps)).max(NARROWEST);
        for start in (0..positions).step_by(widest) {
            let width = widest.min(positions - start);
            let (mut sources, mut sums) = (vec![0; taps * width], vec![0; filters * width]);
            cpu.pool.for_each_rows(&mut sources, 1, 32, |first, sources| {
                (first..)
                    .zip(sources)
                    .for_each(|(at, found)| *found = source(&axes, at / width, start + at % width));
            });
            let groups = [BatchAxis { len: self.group, a_stride: rows * depth, b_stride: depth * width }];
            for (image, output) in
                x.chunks_exact(channels * area).zip(output.chunks_exact_mut(filters * positions))
            {
                with_scratch(channels * sources.len(), |patches: &mut [f32]| {
                    cpu.pool.for_each_rows(patches, sources.len(), 2 * sources.len(), |first, patches| {
                        for (patches, channel) in patches
                            .chunks_exact_mut(sources.len())
                            .zip(image[first * area..].chunks_exact(area))
                        {
                            patches
                                .iter_mut()
                                .zip(&sources)
                                .for_each(|(value, &at)| *value = channel.get(at).copied().unwrap_or(0.0));
                        }
                    });
                    accumulate(cpu, depth, &mut sums, &|piece, partial| {
                        let a = Matrix::strided(&weights[piece.start..], [rows, piece.len()], [depth, 1]);
                        let b = Matrix::strided(
                            &patches[piece.start * width..],
                            [piece.len(), width],
                            [width, 1],
                        );
                        batched_gemm(cpu, &groups, a, b, Output::new(partial, width));
                    });
                });
                for (plane, sums) in output.chunks_exact_mut(positions).zip(sums.chunks_exact(width)) {
                    plane[start..][..width].copy_from_slice(sums);
                }
            }
        }
        Ok(())
    }
}
