//! Half-precision operators computed in `f32`, so that each rounds once and no kernel is built for them.

use std::borrow::Cow;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use sardonyx_ir::backend::Destination;

use crate::prelude::*;

/// A kernel that sees `f32` where the node has `f16` or `bf16`.
pub(crate) struct Widened(pub(crate) Box<dyn Compute>);

/// An `f16` or `bf16` tensor as `f32`; any other as it is.
pub(crate) fn widen(cpu: &Cpu, tensor: &Tensor) -> Result<Tensor> {
    if !tensor.dtype().is_half() {
        return Ok(tensor.clone());
    }
    let mut wide = Tensor::zeros(DType::F32, tensor.shape())?;
    dispatch!(tensor.dtype(), T in [f16, bf16] => {
        let narrow = tensor.read::<T>()?;
        cpu.pool.for_each_rows(wide.as_mut_slice()?, 1, 1, |first, part| narrow[first..][..part.len()].convert_to_f32_slice(part));
        Ok(wide)
    })
}

fn narrow(cpu: &Cpu, wide: &[f32], tensor: &mut Tensor) -> Result<()> {
    dispatch!(tensor.dtype(), T in [f16, bf16] => {
        let convert = |first: usize, part: &mut [T]| part.convert_from_f32_slice(&wide[first..][..part.len()]);
        cpu.pool.for_each_rows(tensor.as_mut_slice()?, 1, 1, convert);
        Ok(())
    })
}

impl Compute for Widened {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let wide_input = |input: &Option<&Value>| match input {
            Some(Value::Tensor(tensor)) => Ok(Some(widen(cpu, tensor)?.into())),
            other => Ok(other.cloned()),
        };
        let wide_inputs: Vec<Option<Value>> = inputs.0.iter().map(wide_input).collect::<Result<_>>()?;
        let wide_output = |narrow: &Destination| Destination {
            dtype: narrow.dtype.map(|dtype| if dtype.is_half() { DType::F32 } else { dtype }),
            shape: narrow.shape.clone(),
            wanted: narrow.wanted,
            ..Destination::default()
        };
        let mut wide_outputs: Vec<_> = outputs.0.iter().map(wide_output).collect();
        let references: Vec<_> = wide_inputs.iter().map(Option::as_ref).collect();
        self.0.compute(cpu, Inputs(&references), &mut Outputs(&mut wide_outputs))?;

        for (destination, wide) in outputs.0.iter_mut().zip(wide_outputs) {
            match wide.value {
                Some(Value::Tensor(result)) if destination.dtype.is_some_and(DType::is_half) => {
                    destination.shape = Some(result.shape().into());
                    narrow(cpu, result.as_slice()?, destination.tensor()?)?;
                }
                other => destination.value = other,
            }
        }
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        format!("{}, widened", self.0.name()).into()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.0.absorbs(input)
    }

    fn weight_bytes(&self) -> usize {
        self.0.weight_bytes()
    }
}
