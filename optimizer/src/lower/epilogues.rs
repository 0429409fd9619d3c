//! Elementwise nodes that follow a product or a convolution, as its bias and its epilogue.

use sardonyx_ir::ops::{Argument, BlockwiseProduct, FIRST_EPILOGUE_INPUT, Formula, Function, integer_inputs};

use super::applies;
use super::steps::{formula_of, has_formula, read};
use crate::prelude::*;

/// Each step copies the list, so it must stay short for the pass to take linear time.
const MAX_STEPS: usize = 8;

pub(crate) fn rules() -> Vec<Rule> {
    vec![Rule::new("epilogue", node_where(|kind| has_formula(kind) && kind != OpKind::Chain), |found| {
        applies(found, |wanted| wanted.epilogues)?;
        // Of two candidates, the one with fewer steps can add a residual while its sums are still in registers.
        let candidate = |slot| {
            let mut op = found.node(found.input(slot))?.op.clone();
            Some((epilogue_of(&mut op)?.0.0.len(), slot))
        };
        let mut candidates: Vec<_> =
            (0..2).filter_map(candidate).filter(|&(steps, _)| steps < MAX_STEPS).collect();
        candidates.sort_unstable();
        candidates.into_iter().find_map(|(_, slot)| absorb(found, slot))
    })]
}

/// An operator's epilogue, with the positions of its bias and of the first input that the epilogue may read.
fn epilogue_of(op: &mut Op) -> Option<(&mut Formula, [usize; 2])> {
    const PLAIN: [usize; 2] = [2, FIRST_EPILOGUE_INPUT];
    const INTEGER: [usize; 2] = [integer_inputs::BIAS, integer_inputs::EPILOGUE];
    const BLOCKWISE: [usize; 2] = [BlockwiseProduct::BIAS, BlockwiseProduct::BIAS + 1];
    match op {
        Op::Product(op) => Some((&mut op.epilogue, PLAIN)),
        Op::ChannelsLastConv(op) => Some((&mut op.epilogue, PLAIN)),
        Op::ChannelsLastConvTranspose(op) => Some((&mut op.epilogue, PLAIN)),
        Op::IntegerProduct(op) => Some((&mut op.epilogue, INTEGER)),
        Op::IntegerConv(op) => Some((&mut op.epilogue, INTEGER)),
        Op::BlockwiseProduct(op) => Some((&mut op.epilogue, BLOCKWISE)),
        _ => None,
    }
}

/// Makes the root a step of the node that computes its operand at `slot`.
fn absorb(found: &mut Match<'_, '_>, slot: usize) -> Option<Patch> {
    let result = found.input(slot)?;
    let (mut op, mut inputs) = found.node(result).map(|node| (node.op.clone(), node.inputs.to_vec()))?;
    let ((epilogue, [bias_slot, reserved]), mut step) =
        (epilogue_of(&mut op)?, formula_of(found.root())?.0.pop()?);
    found.require(found.graph().uses(result).len() == 1, "the value before it is also used elsewhere")?;
    let columns = found.dims(result)?.last()?.clone();
    let is_first = epilogue.0.is_empty() && inputs.get(bias_slot).is_none_or(Option::is_none);
    for argument in &mut step.arguments {
        let Argument::Input(index) = *argument else { continue };
        if index == slot {
            *argument = Argument::Running;
            continue;
        }
        let other = found.input(index)?;
        let (dims, shape) = (found.dims(other)?, found.dims(result)?);
        let is_flat = dims.len() <= shape.len() && dims.iter().rev().skip(1).all(|dim| *dim == 1);
        let is_row = is_flat && dims.last().is_some_and(|dim| dim.same_as(&columns));
        let fits = is_row
            || (is_flat && dims.last().is_none_or(|dim| *dim == 1))
            || found.fact(other)?.same_shape_as(found.fact(result)?);
        found.require(fits, format_args!("an epilogue cannot spread {dims:?} over {shape:?}"))?;
        if let Some(bias) =
            found.tensor(other).filter(|_| is_row && is_first && step.function == Function::Add)
        {
            let bias = found.constant(bias.reshaped(&[bias.len()]).ok()?);
            inputs.resize(inputs.len().max(bias_slot + 1), None);
            inputs[bias_slot] = Some(bias);
            return found.replace(op, inputs);
        }
        *argument = read(&mut inputs, reserved, Some(other));
    }
    epilogue.0.push(step);
    found.replace(op, inputs)
}
