//! Reductions over any set of axes, as one fold for each run of neighbouring axes.

use smallvec::SmallVec;

use super::{Fold, Folded, Lanes};
use crate::elementwise::{cast, cast_into};
use crate::prelude::*;

/// The folds of a reduction, innermost first.
struct Passes(SmallVec<[Lanes; 2]>);

impl Passes {
    fn new(inputs: Inputs<'_>, noop_with_empty_axes: bool) -> Result<Self> {
        let shape = inputs.tensor(0)?.shape();
        let axes = inputs.optional(1).map(Tensor::to_i64s).transpose()?.unwrap_or_default();
        let reduced = ops::reduced_axes(&axes, noop_with_empty_axes, shape.len())?;
        let (mut passes, mut inner) = (SmallVec::<[Lanes; 2]>::new(), 1);
        for (&length, reduced) in shape.iter().zip(reduced).rev().filter(|&(&length, _)| length != 1) {
            match passes.last_mut() {
                _ if !reduced => inner *= length,
                Some(pass) if pass.inner == inner => pass.length *= length,
                _ => passes.push(Lanes { length, inner }),
            }
        }
        Ok(Self(passes))
    }

    fn run<T: Folded>(&self, cpu: &Cpu, fold: Fold, input: &[T], output: &mut [T]) -> Result<()> {
        match self.0.split_first() {
            _ if input.is_empty() => output.fill(fold.identity()),
            None => output.copy_from_slice(input),
            Some((&last, [])) => fold.lanes(cpu, input, last, output),
            Some((&first, rest)) => {
                let mut partial = Tensor::zeros(T::DTYPE, &[input.len() / first.length])?;
                fold.lanes(cpu, input, first, partial.as_mut_slice()?);
                Self(rest.into()).run(cpu, fold, partial.as_slice()?, output)?;
            }
        }
        Ok(())
    }

    fn reduce(&self, cpu: &Cpu, fold: Fold, input: &Tensor, output: &mut Tensor) -> Result<()> {
        if input.dtype() == DType::Bool {
            let output = output.as_bytes_mut()?;
            self.run(cpu, fold, input.as_bytes()?, output)?;
            // The least of no bytes is 255.
            output.iter_mut().for_each(|byte| *byte &= 1);
            return Ok(());
        }
        dispatch!(input.dtype(), T in numbers => self.run::<T>(cpu, fold, input.as_slice()?, output.as_mut_slice()?))
    }

    fn mean<T: Folded>(&self, cpu: &Cpu, input: &[T], means: &mut [T]) -> Result<()> {
        let count = input.len() / means.len();
        self.run(cpu, Fold::Sum, input, means)?;
        let divisor = T::from_f64(count as f64);
        means.iter_mut().for_each(|sum| *sum = sum.over(divisor));
        let is_finite = |mean: &T| mean.to_f64().is_finite();
        if count > 0 && !means.iter().all(is_finite) {
            // The sum may have overflowed where the mean does not.
            let shrink = T::from_f64(count.next_power_of_two() as f64);
            let (shrunk, mut sums): (Vec<T>, _) =
                (input.iter().map(|x| x.over(shrink)).into_vec(), means.iter().copied().into_vec());
            self.run(cpu, Fold::Sum, &shrunk, &mut sums)?;
            let failed = means.iter_mut().zip(sums).filter(|(mean, _)| !is_finite(mean));
            failed.for_each(|(mean, sum)| *mean = sum.over(divisor).times(shrink));
        }
        Ok(())
    }
}

macro_rules! folds {
    ($($name:ident $fold:ident),*) => {$(
        impl Compute for ops::$name {
            fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
                let passes = Passes::new(inputs, self.noop_with_empty_axes)?;
                passes.reduce(cpu, Fold::$fold, inputs.tensor(0)?, outputs.tensor(0)?)
            }
        }
    )*};
}

folds!(ReduceSum Sum, ReduceProd Product, ReduceMax Max, ReduceMin Min);

impl Compute for ops::ReduceMean {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (passes, input) = (Passes::new(inputs, self.noop_with_empty_axes)?, inputs.tensor(0)?);
        let (dtype, output) = (input.dtype(), outputs.tensor(0)?);
        if dtype.is_float() {
            return dispatch!(dtype, T in floats => passes.mean::<T>(cpu, input.as_slice()?, output.as_mut_slice()?));
        }
        ensure!(!input.is_empty(), "integer division by zero: the mean is over no elements of {input}");
        let wide = if dtype == DType::U64 { dtype } else { DType::I64 };
        let (input, mut means) = (cast(cpu, input, wide)?, Tensor::zeros(wide, output.shape())?);
        dispatch!(wide, T in [i64, u64] => passes.mean::<T>(cpu, input.as_slice()?, means.as_mut_slice()?))?;
        cast_into(cpu, &ops::Cast::to(dtype), &means, output)
    }
}
