//! `Col2Im`.

use super::cells::integers;
use crate::index::combine::{Ring, by_ring};
use crate::prelude::*;

/// A spatial axis of the image and of the blocks that slide along it.
struct Axis {
    image: usize,
    block: usize,
    blocks: usize,
    dilation: usize,
    stride: usize,
    pad: usize,
}

impl Axis {
    /// The pixel under one tap of one block, unless it lies in the padding.
    fn pixel(&self, tap: usize, block: usize) -> Option<usize> {
        (block * self.stride + tap * self.dilation).checked_sub(self.pad).filter(|&pixel| pixel < self.image)
    }
}

/// Elements that follow one another in a channel's columns and are added to evenly spaced pixels.
struct Run {
    from: usize,
    to: usize,
    count: usize,
}

/// The runs along the last axis that make up one channel.
fn runs(outer: &[Axis], last: &Axis) -> Vec<Run> {
    let (taps, lines) =
        outer.iter().fold((last.block, 1), |(taps, lines), axis| (taps * axis.block, lines * axis.blocks));
    let line_start = |mut tap: usize, mut line: usize| {
        let (mut start, mut stride) = (0, last.image);
        for axis in outer.iter().rev() {
            start += axis.pixel(tap % axis.block, line % axis.blocks)? * stride;
            (tap, line, stride) = (tap / axis.block, line / axis.blocks, stride * axis.image);
        }
        Some(start)
    };
    let mut runs = Vec::new();
    for tap in 0..taps {
        let mut inside =
            (0..last.blocks).filter_map(|block| Some((block, last.pixel(tap % last.block, block)?)));
        let Some((first, pixel)) = inside.next() else { continue };
        let count = 1 + inside.count();
        reserve(&mut runs, lines);
        runs.extend((0..lines).filter_map(|line| {
            let to = line_start(tap / last.block, line)? + pixel;
            Some(Run { from: (tap * lines + line) * last.blocks + first, to, count })
        }));
    }
    runs
}

fn accumulate<T: Ring>(
    cpu: &Cpu,
    runs: &[Run],
    stride: usize,
    input: &Tensor,
    output: &mut Tensor,
) -> Result<()> {
    let channels = output.shape()[0] * output.shape()[1];
    let (columns, pixels, input) = (input.len() / channels, output.len() / channels, input.as_slice::<T>()?);
    cpu.pool.for_each_rows(output.as_mut_slice::<T>()?, pixels, columns, |first, share| {
        for (channel, image) in (first..).zip(share.chunks_exact_mut(pixels)) {
            image.fill(T::default());
            for run in runs {
                for (k, &value) in input[channel * columns + run.from..][..run.count].iter().enumerate() {
                    let pixel = &mut image[run.to + k * stride];
                    *pixel = pixel.plus(value);
                }
            }
        }
    });
    Ok(())
}

impl Compute for ops::Col2Im {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, block, output) = (inputs.tensor(0)?, integers(inputs.tensor(2)?)?, outputs.tensor(0)?);
        let axis = |k: usize| {
            let ([dilation, stride, pad], image) = (self.geometry(k), output.shape()[2 + k]);
            let blocks = self.block_count(k, &image.into(), &block[k].into()).as_usize().unwrap_or(0);
            Axis { image, block: block[k] as usize, blocks, dilation, stride, pad }
        };
        let (outer, last): (Vec<_>, _) = ((0..block.len() - 1).map(axis).collect(), axis(block.len() - 1));
        let runs = if input.is_empty() { Vec::new() } else { runs(&outer, &last) };
        by_ring!(input.dtype(), T => accumulate::<T>(cpu, &runs, last.stride, input, output))
    }
}
