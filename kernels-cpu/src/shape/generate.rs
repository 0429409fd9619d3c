//! Tensors made from a shape or from bounds.

use half::{bf16, f16};
use num_traits::AsPrimitive;

use crate::movement::cells::fill;
use crate::prelude::*;

impl Compute for ops::ConstantOfShape {
    fn compute(&self, cpu: &Cpu, _: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        fill(cpu, outputs.tensor(0)?, self.value.as_ref())
    }
}

/// Sets each element to a function of its position.
fn tabulate<T: Element>(cpu: &Cpu, output: &mut Tensor, value: impl Fn(usize) -> T + Sync) -> Result<()> {
    cpu.pool.for_each_rows(output.as_mut_slice()?, 1, 1, |first, share| {
        (first..).zip(share).for_each(|(position, element)| *element = value(position));
    });
    Ok(())
}

impl Compute for ops::Range {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (start, delta, output) = (inputs.tensor(0)?, inputs.tensor(2)?, outputs.tensor(0)?);
        if output.dtype().is_integer() {
            let (start, delta) = (start.to_i64()?, delta.to_i64()?);
            let value = |k: usize| start.wrapping_add(delta.wrapping_mul(k as i64));
            return dispatch!(output.dtype(), T in [i16, i32, i64] => tabulate::<T>(cpu, output, |k| value(k).as_()));
        }
        let (start, delta) = (start.to_f64()?, delta.to_f64()?);
        if output.dtype().is_half() && self.stash_type == DType::F32 {
            let value = |k: usize| start as f32 + k as f32 * delta as f32;
            return dispatch!(output.dtype(), T in [f16, bf16] => tabulate(cpu, output, |k| T::from_f32(value(k))));
        }
        let value = |k: usize| start + k as f64 * delta;
        dispatch!(output.dtype(), T in [f16, bf16, f32, f64] => tabulate::<T>(cpu, output, |k| value(k).as_()))
    }
}
