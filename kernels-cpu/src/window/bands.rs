//! Several convolutions, computed a few lines of the image at a time.
//!
//! A thread takes some lines of the result. Each layer draws the lines that it needs from the one before, into a buffer
//! that keeps those shared with the last band. Only where two threads meet are lines computed twice.

use std::ops::Range;

use sardonyx_simd::Window;
use sardonyx_simd::conv::Operands;
use sardonyx_simd::epilogue::{Epilogue, Operand, Stage};
use sardonyx_simd::pool::with_scratch;
use smallvec::SmallVec;

use super::filters::Packed;
use crate::prelude::*;

/// The tasks for each thread, best first, with the most work that each may lead to, relative to the least.
const TASKS_AND_WORK: [(usize, f64); 3] = [(4, 1.03), (2, 1.03), (1, 1.15)];
/// The cost of storing and loading one value, in multiply-adds.
const VALUE_COST: usize = 16;

/// One convolution of a run.
pub(super) struct Layer<'a> {
    pub(super) packed: &'a Packed,
    pub(super) windows: [Window; 2],
    pub(super) input_channels: usize,
    pub(super) bias: Option<&'a [f32]>,
    pub(super) stages: SmallVec<[Stage<'a>; 8]>,
}

/// Some lines of one layer's result.
struct Buffer<'a> {
    values: &'a mut [f32],
    lines: Range<usize>,
}

impl Layer<'_> {
    fn height(&self) -> usize {
        self.windows[0].output
    }

    fn line_len(&self) -> usize {
        self.windows[1].output * self.packed.filters()
    }

    fn input_line_len(&self) -> usize {
        self.windows[1].input * self.input_channels
    }

    /// The lines of the input, padding included, that `count` lines of the result span.
    fn span(&self, count: usize) -> usize {
        let Window { kernel, stride, dilation, .. } = self.windows[0];
        count.saturating_sub(1) * stride + (kernel - 1) * dilation + 1
    }

    /// The lines of the input that these lines of the result read.
    fn sources(&self, lines: &Range<usize>) -> Range<usize> {
        let Window { input, stride, pad_before, .. } = self.windows[0];
        let clip = |padded: usize| padded.saturating_sub(pad_before).min(input);
        clip(lines.start * stride)..clip(lines.start * stride + self.span(lines.len()))
    }

    /// Computes some lines of one image from their [`sources`](Self::sources).
    fn compute(&self, cpu: &Cpu, image: usize, lines: Range<usize>, input: &[f32], output: &mut [f32]) {
        let ([whole, across], sources) = (self.windows, self.sources(&lines));
        let pad_before = (whole.pad_before + sources.start).saturating_sub(lines.start * whole.stride);
        let windows = &[Window { input: sources.len(), output: lines.len(), pad_before, ..whole }, across];
        let (first, mut stages) =
            ((image * self.height() + lines.start) * self.line_len(), self.stages.clone());
        for stage in &mut stages {
            if let Stage::Binary(_, Operand::Full(values)) | Stage::Reversed(_, Operand::Full(values)) = stage
            {
                *values = &values[first..][..output.len()];
            }
        }
        let epilogue = Epilogue::new(&stages);
        self.packed.run(cpu, Operands { batch: 1, windows, input, bias: self.bias, epilogue, output });
    }
}

/// Fills `output` with what the last of `layers` gives.
pub(super) fn run(
    cpu: &Cpu,
    layers: &[Layer],
    batch: usize,
    input: &[f32],
    output: &mut [f32],
) -> Result<()> {
    let (last, earlier) = layers.split_last().expect("a chain has a layer");
    if earlier.is_empty() {
        let (windows, epilogue) = (&last.windows, Epilogue::new(&last.stages));
        last.packed.run(cpu, Operands { batch, windows, input, bias: last.bias, epilogue, output });
        return Ok(());
    }
    let Some(share) = lines_per_task(cpu, layers, batch).filter(|_| !output.is_empty()) else {
        // Cut at the smallest image, which is then computed whole.
        let image = |(index, layer): (usize, &Layer)| (batch * layer.height() * layer.line_len(), index);
        let (len, cut) = earlier.iter().enumerate().map(image).min().expect("there are earlier layers");
        return with_memory(len, |between| {
            run(cpu, &layers[..=cut], batch, input, between)?;
            run(cpu, &layers[cut + 1..], batch, between, output)
        });
    };
    let band = lines_per_band(cpu, layers).min(share);
    let capacities = buffer_lens(layers, band);
    let (line_len, image_len) = (last.line_len(), input.len() / batch);
    let mut tasks: SmallVec<[_; 16]> =
        output.chunks_mut(share * line_len).map(|part| (part, Ok(()))).collect();
    cpu.pool.for_each_chunk(&mut tasks, 1, |index, task| {
        let (output, outcome) = &mut task[0];
        *outcome = with_memory(capacities.iter().sum(), |mut scratch| {
            let carve = |&len: &usize| Some(Buffer { values: scratch.split_off_mut(..len)?, lines: 0..0 });
            let mut buffers: SmallVec<[_; 6]> = capacities.iter().filter_map(carve).collect();
            let mut line = index * share;
            while !output.is_empty() {
                let (image, first) = (line / last.height(), line % last.height());
                let count = band.min(last.height() - first).min(output.len() / line_len);
                if first == 0 {
                    buffers.iter_mut().for_each(|buffer| buffer.lines = 0..0);
                }
                let to = output.split_off_mut(..count * line_len).expect("the lines were counted");
                produce(
                    cpu,
                    layers,
                    &mut buffers,
                    (image, &input[image * image_len..]),
                    first..first + count,
                    to,
                );
                line += count;
            }
            Ok(())
        });
    });
    tasks.into_iter().try_for_each(|(_, outcome)| outcome)
}

/// Lends `len` values. A thread keeps its scratch memory, and cannot report a lack of it, so it serves only small needs.
fn with_memory(len: usize, body: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<()> {
    const MAX_SCRATCH: usize = 4 << 20;
    if len <= MAX_SCRATCH {
        with_scratch(len, body)
    } else {
        body(Tensor::zeros(DType::F32, &[len])?.as_mut_slice()?)
    }
}

/// Computes `lines` of the last layer, which come after any that were asked for since the buffers were emptied.
fn produce(
    cpu: &Cpu,
    layers: &[Layer],
    buffers: &mut [Buffer],
    image: (usize, &[f32]),
    lines: Range<usize>,
    output: &mut [f32],
) {
    let (last, earlier) = layers.split_last().expect("a chain has a layer");
    let (sources, len) = (last.sources(&lines), last.input_line_len());
    let input = match buffers.split_last_mut() {
        None => &image.1[sources.start * len..],
        Some((buffer, others)) => {
            let kept = buffer.lines.end.saturating_sub(sources.start);
            let dropped = buffer.lines.len() - kept;
            buffer.values.copy_within(dropped * len..(dropped + kept) * len, 0);
            if kept < sources.len() {
                let rest = &mut buffer.values[kept * len..sources.len() * len];
                produce(cpu, earlier, others, image, sources.start + kept..sources.end, rest);
            }
            buffer.lines = sources.clone();
            &*buffer.values
        }
    };
    last.compute(cpu, image.0, lines, &input[..sources.len() * len], output);
}

/// For each layer from the last to the first, the most lines that it computes for `count` lines of the result.
fn lines_behind(layers: &[Layer], count: usize) -> impl Iterator<Item = usize> {
    layers.iter().rev().scan(count, |count, layer| {
        let lines = layer.height().min(*count);
        *count = layer.span(lines);
        Some(lines)
    })
}

/// The room that each layer but the last needs for its result.
fn buffer_lens(layers: &[Layer], band: usize) -> SmallVec<[usize; 6]> {
    const CACHE_LINE: usize = 64 / size_of::<f32>();
    let len = |(lines, layer): (usize, &Layer)| (lines * layer.line_len()).next_multiple_of(CACHE_LINE);
    let mut lens: SmallVec<_> =
        lines_behind(layers, band).zip(layers.iter().rev()).skip(1).map(len).collect();
    lens.reverse();
    lens
}

/// As many lines as let the buffers stay in the cache.
fn lines_per_band(cpu: &Cpu, layers: &[Layer]) -> usize {
    let [one, two] = [1, 2].map(|band| buffer_lens(layers, band).iter().sum::<usize>());
    1 + (cpu.caches.l2 * 3 / 4 / size_of::<f32>()).saturating_sub(one) / (two - one).max(1)
}

/// The lines of the result in one task, unless the threads would repeat too much work or lack any.
fn lines_per_task(cpu: &Cpu, layers: &[Layer], batch: usize) -> Option<usize> {
    let (height, threads) = (layers.last()?.height(), cpu.pool.free_threads());
    let line_cost = |layer: &Layer| layer.line_len() as f64 * (layer.packed.depth() + VALUE_COST) as f64;
    let work = |count| -> f64 {
        lines_behind(layers, count)
            .zip(layers.iter().rev())
            .map(|(lines, layer)| lines as f64 * line_cost(layer))
            .sum()
    };
    if threads == 1 {
        return Some(batch * height);
    }
    TASKS_AND_WORK.into_iter().find_map(|(tasks, limit)| {
        let share = (batch * height).div_ceil(tasks * threads);
        let of_task = (share / height.max(1)) as f64 * work(height)
            + Some(share % height.max(1)).filter(|&rest| rest > 0).map_or(0.0, work);
        ((tasks * threads) as f64 * of_task <= limit * batch as f64 * work(height)).then_some(share)
    })
}
