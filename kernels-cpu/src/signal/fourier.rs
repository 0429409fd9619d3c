//! `DFT` and `STFT`.

use std::sync::{Mutex, PoisonError};

use rustfft::FftNum;

use super::lines::{Lines, Plan, Transform};
use crate::prelude::*;
use crate::real::Real;

/// The most that planning takes: a prime length is transformed through one of up to four times that, with three tables.
const PLAN_VALUES_PER_SAMPLE: usize = 24;

/// An operator with the plan for the transform that it met last.
pub(super) struct Fourier<O, T> {
    op: O,
    plan: Mutex<Option<(Transform, Plan<T>)>>,
}

pub(super) fn compile<O: Clone>(op: &O, node: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>>
where
    Fourier<O, f32>: Compute,
    Fourier<O, f64>: Compute,
{
    Ok(match node.dtype(0) {
        Some(DType::F64) => Box::new(Fourier::<O, f64> { op: op.clone(), plan: Mutex::default() }),
        _ => Box::new(Fourier::<O, f32> { op: op.clone(), plan: Mutex::default() }),
    })
}

impl<O, T: FftNum> Fourier<O, T> {
    fn plan(&self, transform: Transform) -> Result<Plan<T>> {
        ensure!(transform.length > 0, "the signal is empty");
        let mut plan = self.plan.lock().unwrap_or_else(PoisonError::into_inner);
        plan.take_if(|plan| plan.0 != transform);
        if plan.is_none() {
            crate::working::probe::<T>(transform.length.saturating_mul(PLAN_VALUES_PER_SAMPLE));
        }
        Ok(plan.get_or_insert_with(|| (transform, Plan::new(transform))).1.clone())
    }
}

impl<T: Real + FftNum> Compute for Fourier<ops::Dft, T> {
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
        let parts = y.shape()[last];
        let transform = Transform { length, is_inverse: self.op.inverse, parts: [x.shape()[last], parts] };
        let start = |line: usize| line / stride * stride * samples + line % stride;
        let lines = Lines { transform, start: &start, stride, samples, window: None, kept };
        let (plan, x, y) = (self.plan(transform)?, x.as_slice()?, y.as_mut_slice()?);
        if stride == 1 {
            return lines.run(cpu, &plan, x, y);
        }
        let mut swapped = Tensor::zeros(T::DTYPE, &[y.len()])?;
        let swapped = swapped.as_mut_slice()?;
        lines.run(cpu, &plan, x, swapped)?;
        cpu.pool.for_each_rows(y, stride * parts, stride * 4, |first, y| {
            for (row, y) in (first..).zip(y.chunks_exact_mut(stride * parts)) {
                let bins = swapped[(row / kept * stride * kept + row % kept) * parts..].chunks(kept * parts);
                for (y, bin) in y.chunks_exact_mut(parts).zip(bins) {
                    (y[0], y[parts - 1]) = (bin[0], bin[parts - 1]);
                }
            }
        });
        Ok(())
    }
}

impl<T: Real + FftNum> Compute for Fourier<ops::Stft, T> {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, y) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let (step, window) = (inputs.tensor(1)?.to_i64()? as usize, inputs.optional_slice::<T>(2)?);
        let (total, frames, kept) = (x.shape()[1], y.shape()[1], y.shape()[2]);
        let length = match inputs.optional(3) {
            Some(length) => length.to_i64()? as usize,
            None => window.map_or(total, <[T]>::len),
        };
        let transform = Transform { length, is_inverse: false, parts: [*x.shape().get(2).unwrap_or(&1), 2] };
        let start = |line: usize| line / frames * total + line % frames * step;
        let lines = Lines { transform, start: &start, stride: 1, samples: length, window, kept };
        lines.run(cpu, &self.plan(transform)?, x.as_slice()?, y.as_mut_slice()?)
    }
}
