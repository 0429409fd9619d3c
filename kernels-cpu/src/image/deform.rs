//! `DeformConv`: the displaced samples of a block of output points form a matrix, which the weights multiply.

use std::ops::Range;

use ops::{DeformConv, GridSample};
use sardonyx_simd::pool::with_scratch;

use super::grid::Filter;
use super::samples::Samples;
use crate::prelude::*;
use crate::real::{Product, Real};

/// How many output points are sampled at a time.
const BLOCK: usize = 256;

struct Geometry<'a> {
    op: &'a DeformConv,
    input: &'a [usize],
    kernel: &'a [usize],
    output: &'a [usize],
}

impl Geometry<'_> {
    /// Where one tap of the kernel reads for each point. `offsets` has a plane for each axis.
    fn place<T: Real>(
        &self,
        tap: usize,
        points: Range<usize>,
        offsets: &[T],
        mask: Option<&[T]>,
        samples: &mut Samples<T>,
    ) {
        let (bilinear, plane) = (GridSample::default(), self.output.iter().product::<usize>());
        let mut axes: Vec<_> = self.input.iter().map(|&length| (length, Filter::default())).collect();
        samples.clear();
        for point in points {
            let (mut taps, mut rest) = (tap, point);
            for (axis, (length, filter)) in axes.iter_mut().enumerate().rev() {
                let [stride, dilation, before] = self.op.along(axis);
                let position = rest % self.output[axis] * stride + taps % self.kernel[axis] * dilation;
                filter.place(
                    &bilinear,
                    position as f64 - before as f64 + offsets[axis * plane + point].wide(),
                    *length,
                );
                (taps, rest) = (taps / self.kernel[axis], rest / self.output[axis]);
            }
            samples.push(mask.map_or(T::one(), |mask| mask[point]), &axes);
        }
    }
}

fn convolve<T: Real>(op: &DeformConv, cpu: &Cpu, inputs: Inputs<'_>, y: &mut Tensor) -> Result<()> {
    let (input, kernel, output) =
        (inputs.tensor(0)?.shape(), inputs.tensor(1)?.shape(), Lengths::from_slice(y.shape()));
    let geometry = Geometry { op, input: &input[2..], kernel: &kernel[2..], output: &output[2..] };
    let [plane, taps, points] = [input, kernel, &output].map(|shape| shape[2..].iter().product::<usize>());
    let (x, weights, offsets) = (inputs.slice::<T>(0)?, inputs.slice::<T>(1)?, inputs.slice::<T>(2)?);
    let (mask, y) = (inputs.optional_slice::<T>(4)?, y.as_mut_slice::<T>()?);
    let (channels, filters, rank) = (input[1], output[1] / op.group, input.len() - 2);
    let (depth, fields) = (kernel[1] * taps, op.offset_group * taps);

    let mut samples: Vec<_> = (0..fields).map(|_| Samples::default()).collect();
    for (image, y) in y.chunks_mut(output[1] * points).enumerate() {
        for start in (0..points).step_by(BLOCK) {
            let count = BLOCK.min(points - start);
            cpu.pool.for_each_rows(&mut samples, 1, count * 64, |first, samples| {
                for (field, samples) in (image * fields + first..).zip(samples) {
                    let (offsets, mask) =
                        (&offsets[field * rank * points..], mask.map(|mask| &mask[field * points..]));
                    geometry.place(field % taps, start..start + count, offsets, mask, samples);
                }
            });
            with_scratch(channels * taps * count, |matrix: &mut [T]| {
                cpu.pool.for_each_rows(matrix, count, count * 8, |first, rows| {
                    for (row, to) in (first..).zip(rows.chunks_exact_mut(count)) {
                        let (channel, tap) = (row / taps, row % taps);
                        let plane = &x[(image * channels + channel) * plane..][..plane];
                        samples[channel * op.offset_group / channels * taps + tap].sum(plane, to);
                    }
                });
                let product =
                    Product { rows: filters, depth, columns: count, b_strides: [count, 1], y_stride: points };
                for (group, y) in y.chunks_mut(filters * points).enumerate() {
                    product.run(
                        cpu,
                        &weights[group * filters * depth..],
                        &matrix[group * depth * count..],
                        &mut y[start..],
                    );
                }
            });
        }
    }
    for (y, &bias) in
        y.chunks_mut(points).zip(inputs.optional_slice::<T>(3)?.unwrap_or_default().iter().cycle())
    {
        y.iter_mut().for_each(|y| *y += bias);
    }
    Ok(())
}

impl Compute for DeformConv {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        dispatch!(inputs.tensor(0)?.dtype(), T in floats => convolve::<T>(self, cpu, inputs, outputs.tensor(0)?))
    }
}
