//! `DFT` and `STFT`. Every type is transformed in `f64`, so a bin that should vanish does.

use std::sync::{Arc, Mutex, PoisonError};

use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection, FftPlanner};

use crate::prelude::*;
use crate::real::Real;

/// An operator with the plan for the length that it met last.
pub(super) struct Fourier<O> {
    op: O,
    plan: Mutex<Option<Arc<dyn Fft<f64>>>>,
}

impl<O> Fourier<O> {
    pub(super) fn new(op: O) -> Self {
        Self { op, plan: Mutex::new(None) }
    }

    fn plan(&self, length: usize, direction: FftDirection) -> Arc<dyn Fft<f64>> {
        let mut plan = self.plan.lock().unwrap_or_else(PoisonError::into_inner);
        plan.take_if(|plan| plan.len() != length);
        plan.get_or_insert_with(|| FftPlanner::new().plan_fft(length, direction)).clone()
    }
}

/// Transforms of lines that lie anywhere in a signal, to consecutive lines of the result.
struct Lines<'a> {
    fft: &'a dyn Fft<f64>,
    /// The position of a line's first sample, in samples.
    start: &'a (dyn Fn(usize) -> usize + Sync),
    /// The distance between a line's samples, and their number.
    stride: usize,
    samples: usize,
    /// How many numbers make a sample, in the signal and in the result.
    parts: [usize; 2],
    window: Option<&'a [f64]>,
    /// How many of a transform's values are kept.
    kept: usize,
}

impl Lines<'_> {
    fn transform(&self, cpu: &Cpu, x: &Tensor, y: &mut Tensor) -> Result<()> {
        dispatch!(x.dtype(), T in floats => {
            self.run::<T>(cpu, x.as_slice()?, y.as_mut_slice()?);
            Ok(())
        })
    }

    fn run<T: Real>(&self, cpu: &Cpu, x: &[T], y: &mut [T]) {
        let (length, [parts, result_parts]) = (self.fft.len(), self.parts);
        let scale = if self.fft.fft_direction() == FftDirection::Inverse { 1.0 / length as f64 } else { 1.0 };
        let cost = length * (length.ilog2() as usize + 4);
        cpu.pool.for_each_rows(y, self.kept * result_parts, cost, |first, y| {
            let mut memory = vec![Complex64::ZERO; length + self.fft.get_inplace_scratch_len()];
            let (line, scratch) = memory.split_at_mut(length);
            for (index, y) in (first..).zip(y.chunks_exact_mut(self.kept * result_parts)) {
                let ((given, padding), start) =
                    (line.split_at_mut(self.samples.min(length)), (self.start)(index));
                for (k, value) in given.iter_mut().enumerate() {
                    let at = (start + k * self.stride) * parts;
                    *value = Complex64::new(x[at].into(), if parts == 2 { x[at + 1].into() } else { 0.0 });
                }
                padding.fill(Complex64::ZERO);
                line.iter_mut()
                    .zip(self.window.unwrap_or_default())
                    .for_each(|(value, weight)| *value *= weight);
                if result_parts == 1 {
                    // Half a spectrum stands for the whole, which is its own conjugate mirror image.
                    (1..length.div_ceil(2)).for_each(|k| line[length - k] = line[k].conj());
                }
                self.fft.process_with_scratch(line, scratch);
                for (y, value) in y.chunks_exact_mut(result_parts).zip(&*line) {
                    y.iter_mut().zip([value.re, value.im]).for_each(|(y, part)| *y = T::of(part * scale));
                }
            }
        });
    }
}

impl Compute for Fourier<ops::Dft> {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, y) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let axis = inputs.optional(2).map_or(Ok(ops::Dft::DEFAULT_AXIS), Tensor::to_i64)?;
        let (axis, last) = (ops::resolve_axis(axis, x.rank())?, x.rank() - 1);
        let (samples, kept, stride) =
            (x.shape()[axis], y.shape()[axis], x.shape()[axis + 1..last].iter().product());
        let length = match inputs.optional(1) {
            Some(length) => length.to_i64()? as usize,
            None if self.op.inverse => kept,
            None => samples,
        };
        ensure!(length > 0, "axis {axis} of the signal {x} is empty");
        let fft =
            self.plan(length, if self.op.inverse { FftDirection::Inverse } else { FftDirection::Forward });
        let start = |line: usize| line / stride * stride * samples + line % stride;
        let parts = [x.shape()[last], y.shape()[last]];
        let lines = Lines { fft: &*fft, start: &start, stride, samples, parts, window: None, kept };
        if stride == 1 {
            return lines.transform(cpu, x, y);
        }
        let mut swapped = Tensor::zeros(y.dtype(), y.shape())?;
        lines.transform(cpu, x, &mut swapped)?;
        dispatch!(y.dtype(), T in floats => {
            let from = swapped.as_slice::<T>()?;
            cpu.pool.for_each_rows(y.as_mut_slice::<T>()?, parts[1], 8, |first, y| {
                for (at, y) in (first..).zip(y.chunks_exact_mut(parts[1])) {
                    let (line, bin) = (at / (stride * kept) * stride + at % stride, at / stride % kept);
                    y.copy_from_slice(&from[(line * kept + bin) * parts[1]..][..parts[1]]);
                }
            });
            Ok(())
        })
    }
}

impl Compute for Fourier<ops::Stft> {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, y) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let (step, window) =
            (inputs.tensor(1)?.to_i64()? as usize, inputs.optional(2).map(Tensor::to_f64s).transpose()?);
        let (total, frames, kept) = (x.shape()[1], y.shape()[1], y.shape()[2]);
        let samples = match inputs.optional(3) {
            Some(length) => length.to_i64()? as usize,
            None => window.as_ref().map_or(total, Vec::len),
        };
        let fft = self.plan(samples, FftDirection::Forward);
        let start = |line: usize| line / frames * total + line % frames * step;
        let parts = [*x.shape().get(2).unwrap_or(&1), 2];
        Lines { fft: &*fft, start: &start, stride: 1, samples, parts, window: window.as_deref(), kept }
            .transform(cpu, x, y)
    }
}
