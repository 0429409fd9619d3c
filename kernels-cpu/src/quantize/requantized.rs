//! Addition and pooling from bytes to bytes.

use sardonyx_ir::ops::PoolStatistic;
use sardonyx_simd::Window;
use sardonyx_simd::integer::{Term, add};
use sardonyx_simd::pool::with_scratch;

use super::bytes::activations;
use super::levels::Grid;
use crate::prelude::*;
use crate::window::{Windows, slide};

impl Compute for ops::QuantizedAdd {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let result = Grid::at(inputs, 6)?.clipped([self.min, self.max]);
        let term = |at: usize| -> Result<Term<'_>> {
            let values = activations(inputs.tensor(at)?, inputs.optional(at + 2))?;
            Ok(Term { values, factor: Grid::at(inputs, at + 1)?.scale / result.scale })
        };
        add(cpu, [term(0)?, term(3)?], result.rounding(), outputs.tensor(0)?.as_bytes_mut()?);
        Ok(())
    }
}

/// Calls `body` with each input pixel under the window of an output pixel. Gives the taps on the padded input.
fn for_each_tap(windows: &[Window], pixel: usize, body: &mut dyn FnMut(usize)) -> usize {
    let Some((window, outer)) = windows.split_last() else {
        body(pixel);
        return 1;
    };
    let at = pixel % window.output;
    let taps = window.taps(at);
    let mut each_line = |line: usize| {
        taps.clone().for_each(|tap| body(line * window.input + window.position(at, tap)));
    };
    for_each_tap(outer, pixel / window.output, &mut each_line) * window.padded_taps(at)
}

struct Pooling<'a> {
    windows: Windows,
    channels: usize,
    input: &'a [u8],
    from: Grid,
    to: Grid,
}

impl Pooling<'_> {
    fn pixel(&self, at: usize) -> &[u8] {
        &self.input[at * self.channels..][..self.channels]
    }

    /// Fills a line of the output, by way of the greatest `bytes` down each column of the input.
    ///
    /// The scale is positive, so the greatest byte stands for the greatest number.
    fn maximum(&self, line: usize, bytes: &mut [u8], output: &mut [u8]) {
        let (from, to, mut lines) = (self.from, self.to, 0);
        let (width, outer) = self.windows.split_last().unwrap_or((&Window::UNIT, &[]));
        bytes.fill(0);
        for_each_tap(outer, line, &mut |at| {
            lines += 1;
            let input = &self.input[at * bytes.len()..];
            bytes.iter_mut().zip(input).for_each(|(y, x)| *y = (*y).max(x ^ from.flip));
        });
        let is_same = (from.scale, from.zero_point, from.flip) == (to.scale, to.zero_point, to.flip);
        for (x, output) in output.chunks_exact_mut(self.channels).enumerate() {
            let taps = width.taps(x);
            if lines == 0 || taps.is_empty() {
                output.fill(to.quantize(f32::NEG_INFINITY));
                continue;
            }
            let column = |tap| &bytes[width.position(x, tap) * self.channels..][..self.channels];
            output.copy_from_slice(column(taps.start));
            for tap in taps.skip(1) {
                output.iter_mut().zip(column(tap)).for_each(|(y, &x)| *y = (*y).max(x));
            }
            if !is_same {
                output.iter_mut().for_each(|y| *y = to.quantize(from.steps(*y ^ from.flip) * from.scale));
            } else if from.flip != 0 {
                output.iter_mut().for_each(|y| *y ^= from.flip);
            }
        }
    }

    fn average(&self, pixel: usize, counts_padding: bool, sums: &mut [f32], output: &mut [u8]) {
        let (from, to, mut count) = (self.from, self.to, 0);
        sums.fill(0.0);
        let padded = for_each_tap(&self.windows, pixel, &mut |at| {
            count += 1;
            sums.iter_mut().zip(self.pixel(at)).for_each(|(sum, &x)| *sum += from.steps(x));
        });
        let factor = from.scale / if counts_padding { padded } else { count } as f32;
        output.iter_mut().zip(sums).for_each(|(y, sum)| *y = to.quantize(*sum * factor));
    }
}

impl Compute for ops::QuantizedPool {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, pool) = (inputs.tensor(0)?, &self.pool);
        let (space, channels) = (&x.shape()[1..x.rank() - 1], x.shape()[x.rank() - 1]);
        let windows = if pool.is_global() {
            let pixels = space.iter().product();
            [Window { input: pixels, kernel: pixels, ..Window::UNIT }].into_iter().collect()
        } else {
            slide(&pool.window, space, pool.ceil_mode)?
        };
        let cost = windows.iter().fold(channels / 4 + 8, |cost, window| cost.saturating_mul(window.kernel));
        let (from, to) = (Grid::at(inputs, 1)?, Grid::at(inputs, 3)?);
        ensure!(from.scale > 0.0, "the scale is {}, but must be positive", from.scale);
        let pooling = Pooling { windows, channels, input: x.as_bytes()?, from, to };
        let output = outputs.tensor(0)?.as_bytes_mut()?;
        if pool.statistic == PoolStatistic::Max {
            let width = pooling.windows.last().unwrap_or(&Window::UNIT);
            let line_len = width.output * channels;
            cpu.pool.for_each_rows(
                output,
                line_len,
                cost.saturating_mul(width.output) / 4,
                |first, output| {
                    with_scratch(width.input * channels, |bytes: &mut [u8]| {
                        for (line, output) in (first..).zip(output.chunks_exact_mut(line_len)) {
                            pooling.maximum(line, bytes, output);
                        }
                    });
                },
            );
            return Ok(());
        }
        cpu.pool.for_each_rows(output, channels, cost, |first, output| {
            with_scratch(channels, |sums: &mut [f32]| {
                for (pixel, output) in (first..).zip(output.chunks_exact_mut(channels)) {
                    pooling.average(pixel, pool.statistic == PoolStatistic::PaddedAverage, sums, output);
                }
            });
        });
        Ok(())
    }
}
