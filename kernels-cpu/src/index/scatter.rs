//! Writing at indices.

use std::cmp::Ordering;

use sardonyx_ir::ops::{CacheWriteMode, ScatterReduction};

use super::combine::{Mean, Ring, by_ring, extreme};
use super::positions::Slices;
use crate::movement::cells::{Cell, around, by_width, copy, integers};
use crate::movement::strided::copy_all;
use crate::prelude::*;
use crate::widen::Widened;

/// Each thread looks through all the offsets for those in its share, which pays only if a slice is this long.
const SHARED_RUN: usize = 32;

/// A scatter's kernel, which takes halves as they are unless it computes with them.
pub(super) fn compile(op: impl Compute, reduction: ScatterReduction, node: NodeRef<'_>) -> Box<dyn Compute> {
    let computes_halves = reduction != ScatterReduction::None && node.dtype(0).is_some_and(DType::is_half);
    if computes_halves { Box::new(Widened(Box::new(op))) } else { Box::new(op) }
}

impl Slices {
    /// Calls `apply` with each slice of `output` and its update. Those of one slice come in order.
    fn update<T: Send + Sync>(
        &self,
        cpu: &Cpu,
        updates: &[T],
        output: &mut [T],
        apply: impl Fn(&mut [T], &[T]) + Sync,
    ) {
        let run = self.run;
        let update_share = |first: usize, share: &mut [T]| {
            for (&offset, update) in self.offsets.iter().zip(updates.chunks_exact(run)) {
                if let Some(slice) =
                    offset.checked_sub(first * run).and_then(|at| share.get_mut(at..at + run))
                {
                    apply(slice, update);
                }
            }
        };
        if run < SHARED_RUN {
            return update_share(0, output);
        }
        let cost = updates.len() / (output.len() / run);
        cpu.pool.for_each_rows(output, run, cost, update_share);
    }

    fn reduce<T: Element + Copy>(
        &self,
        cpu: &Cpu,
        updates: &Tensor,
        output: &mut Tensor,
        combine: impl Fn(T, T) -> T + Sync,
    ) -> Result<()> {
        self.update(cpu, updates.as_slice()?, output.as_mut_slice()?, |slice: &mut [T], update| {
            slice.iter_mut().zip(update).for_each(|(old, &new)| *old = combine(*old, new));
        });
        Ok(())
    }

    fn average<T: Element + Mean>(
        &self,
        by_offset: &[usize],
        updates: &Tensor,
        output: &mut Tensor,
    ) -> Result<()> {
        let (updates, output) = (updates.as_slice::<T>()?, output.as_mut_slice::<T>()?);
        for group in by_offset.chunk_by(|&a, &b| self.offsets[a] == self.offsets[b]) {
            for (k, old) in output[self.offsets[group[0]]..][..self.run].iter_mut().enumerate() {
                *old = T::mean(group.iter().map(|slice| updates[slice * self.run + k]).chain([*old]));
            }
        }
        Ok(())
    }

    /// Writes `data` with these slices updated to `output`.
    fn scatter(
        &self,
        cpu: &Cpu,
        [data, updates]: [&Tensor; 2],
        reduction: ScatterReduction,
        output: &mut Tensor,
    ) -> Result<()> {
        copy_all(cpu, data, output)?;
        match reduction {
            ScatterReduction::None => {
                by_width!(data.dtype(), T => self.update(cpu, T::of(updates)?, T::of_mut(output)?, copy));
                Ok(())
            }
            ScatterReduction::Add => by_ring!(data.dtype(), T => self.reduce(cpu, updates, output, T::plus)),
            ScatterReduction::Mul => by_ring!(data.dtype(), T => self.reduce(cpu, updates, output, T::times)),
            ScatterReduction::Max | ScatterReduction::Min => {
                let wanted =
                    if reduction == ScatterReduction::Max { Ordering::Greater } else { Ordering::Less };
                dispatch!(data.dtype(), T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, bool] => {
                    self.reduce(cpu, updates, output, |old: T, new| extreme(old, new, wanted))
                })
            }
            ScatterReduction::Mean => {
                let mut by_offset: Vec<usize> = (0..self.offsets.len()).into_vec();
                by_offset.sort_unstable_by_key(|&slice| (self.offsets[slice], slice));
                dispatch!(data.dtype(), T in numbers => self.average::<T>(&by_offset, updates, output))
            }
        }
    }
}

impl Compute for ops::ScatterElements {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let data = inputs.tensor(0)?;
        let axis = ops::resolve_axis(self.axis, data.rank())?;
        let slices = Slices::of_elements(cpu, data.shape(), axis, inputs.tensor(1)?)?;
        slices.scatter(cpu, [data, inputs.tensor(2)?], self.reduction, outputs.tensor(0)?)
    }
}

impl Compute for ops::ScatterND {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let data = inputs.tensor(0)?;
        let slices = Slices::of_tuples(cpu, data.shape(), 0, inputs.tensor(1)?)?;
        slices.scatter(cpu, [data, inputs.tensor(2)?], self.reduction, outputs.tensor(0)?)
    }
}

impl Compute for ops::TensorScatter {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (cache, update) = (inputs.tensor(0)?, inputs.tensor(1)?);
        let axis = ops::resolve_axis(self.axis, cache.rank())?;
        let ([rows, capacity, run], steps) = (around(cache.shape(), axis), update.shape()[axis]);
        let (starts, per_batch) = (inputs.optional(2).map(integers).transpose()?, rows / cache.shape()[0]);
        let mut offsets = with_room(rows * steps);
        for row in 0..rows {
            let start = starts.as_ref().map_or(0, |starts| starts[row / per_batch]);
            let fits =
                self.mode == CacheWriteMode::Circular || (0..=(capacity - steps) as i64).contains(&start);
            ensure!(fits, "cannot write {steps} steps from index {start} of a cache that holds {capacity}");
            let start = start.rem_euclid(capacity as i64) as usize;
            offsets.extend((start..start + steps).map(|step| (row * capacity + step % capacity) * run));
        }
        Slices { offsets, run }.scatter(cpu, [cache, update], ScatterReduction::None, outputs.tensor(0)?)
    }
}
