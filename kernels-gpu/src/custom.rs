//! Calling an operator that a user defined for the device.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::sync::Arc;

use crate::prelude::*;
use crate::{Address, Gpu, Handle, Routine};

pub(crate) fn register(table: &mut Table) {
    table
        .add(|op: &ops::Custom, setup| Ok(Box::new(Custom { op: op.clone(), gpu: setup.gpu.clone() })))
        .only_if(|node, info| matches!(&node.op, sardonyx_ir::Op::Custom(op) if op.definition.runs_on(info.id.vendor)));
}

#[derive(Clone)]
struct Custom {
    op: ops::Custom,
    gpu: Gpu,
}

impl Emit for Custom {
    fn emit(&self, call: &mut Call<'_>) -> Result<()> {
        let mut operands: Vec<_> =
            (0..call.input_count()).map(|index| call.input(index)).collect::<Result<_>>()?;
        let inputs = operands.len();
        for index in 0..call.output_count() {
            let is_open = |_| {
                error!(Unsupported, "on a GPU, the shape of output {index} cannot depend on the elements")
            };
            call.inferred(index).map_err(is_open).map_err(|error| self.op.blame(error))?;
            operands.push(call.output(index)?);
        }
        if let Some(alias) = self.op.definition.alias() {
            call.copy(&operands[inputs], &operands[alias]);
        }
        call.routine(
            Box::new(Invocation { custom: self.clone(), operands: operands.clone(), inputs }),
            &operands,
        )
    }

    fn name(&self) -> Cow<'static, str> {
        self.op.definition.name().to_owned().into()
    }
}

struct Invocation {
    custom: Custom,
    operands: Vec<Operand>,
    inputs: usize,
}

impl Routine for Invocation {
    /// A user's code may do anything, such as wait for the stream.
    fn is_capturable(&self) -> bool {
        false
    }

    unsafe fn enqueue(&self, stream: Handle, addresses: &[Address]) -> Result<()> {
        let Custom { op, gpu } = &self.custom;
        let tensor = |(operand, &address): (&Operand, _)| {
            gpu.tensor(operand.dtype, &operand.shape, address, Arc::new(()), None)
        };
        let tensors: Vec<_> = self.operands.iter().zip(addresses).map(tensor).collect::<Result<_>>()?;
        let (inputs, outputs) = tensors.split_at(self.inputs);
        op.definition.enqueue(stream.0, inputs, &op.attributes, outputs).map_err(|error| op.blame(error))
    }
}
