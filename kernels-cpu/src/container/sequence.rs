//! Sequences of tensors.

use crate::movement::cells::{around, integers, produce};
use crate::movement::concat::{cut, join};
use crate::prelude::*;

fn items<'a>(inputs: Inputs<'a>) -> Result<&'a [Value]> {
    inputs.value(0)?.as_sequence()
}

/// The sequence itself if the runtime has handed it over, so that a loop builds one in linear time, or else a copy.
fn items_to_edit(inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<Vec<Value>> {
    match outputs.0[0].value.take() {
        Some(Value::Sequence(items)) => Ok(items),
        _ => Ok(items(inputs)?.iter().cloned().into_vec()),
    }
}

/// The position of an index that may count from the end, and must come before `end`.
fn position(index: i64, items: &[Value], end: usize) -> Result<usize> {
    let position = if index < 0 { index + items.len() as i64 } else { index };
    ensure!(
        (0..end as i64).contains(&position),
        "position {index} is out of range for a sequence of {}",
        items.len()
    );
    Ok(position as usize)
}

impl Compute for ops::SequenceEmpty {
    fn compute(&self, _: &Cpu, _: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.set(0, Vec::new());
        Ok(())
    }
}

impl Compute for ops::SequenceConstruct {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.set(0, (0..inputs.count()).map(|k| inputs.value(k).cloned()).collect::<Result<Vec<_>>>()?);
        Ok(())
    }
}

impl Compute for ops::SequenceInsert {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let mut items = items_to_edit(inputs, outputs)?;
        let index = inputs.optional(2).map_or(Ok(items.len() as i64), Tensor::to_i64)?;
        reserve(&mut items, 1);
        items.insert(position(index, &items, items.len() + 1)?, inputs.value(1)?.clone());
        outputs.set(0, items);
        Ok(())
    }
}

impl Compute for ops::SequenceErase {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let mut items = items_to_edit(inputs, outputs)?;
        let index = inputs.optional(1).map_or(Ok(-1), Tensor::to_i64)?;
        items.remove(position(index, &items, items.len())?);
        outputs.set(0, items);
        Ok(())
    }
}

impl Compute for ops::SequenceAt {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let items = items(inputs)?;
        outputs.set(0, items[position(inputs.tensor(1)?.to_i64()?, items, items.len())?].clone());
        Ok(())
    }

    fn view_of(&self) -> Option<usize> {
        Some(0)
    }
}

impl Compute for ops::SequenceLength {
    fn compute(&self, _: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        outputs.slice(0)?.fill(items(inputs)?.len() as i64);
        Ok(())
    }
}

/// The lengths of the parts that `split` cuts an axis into.
fn part_lengths(split: Option<&Tensor>, total: usize) -> Result<Vec<usize>> {
    if let Some(split) = split.filter(|split| split.rank() > 0) {
        let lengths = integers(split)?;
        let sum = lengths.iter().try_fold(0usize, |sum, &length| sum.checked_add(length.try_into().ok()?));
        ensure!(sum == Some(total), "cannot split an axis of length {total} into {lengths:?}");
        return Ok(lengths.iter().map(|&length| length as usize).into_vec());
    }
    let each = split.map_or(Ok(1), Tensor::to_i64)?;
    ensure!(each > 0, "cannot split an axis into parts of length {each}");
    Ok((0..total).step_by(each as usize).map(|start| (total - start).min(each as usize)).into_vec())
}

impl Compute for ops::SplitToSequence {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, split) = (inputs.tensor(0)?, inputs.optional(1));
        let axis = ops::resolve_axis(self.axis, input.rank())?;
        let lengths = part_lengths(split, input.shape()[axis])?;
        let (mut parts, mut start) = (with_room(lengths.len()), 0);
        for length in lengths {
            let mut shape = Lengths::from(input.shape());
            shape[axis] = length;
            if split.is_none() && !self.keepdims {
                shape.remove(axis);
            }
            let mut part = Tensor::zeros(input.dtype(), &shape)?;
            cut(cpu, input, axis, (start, length), &mut part)?;
            parts.push(Value::from(part));
            start += length;
        }
        outputs.set(0, parts);
        Ok(())
    }
}

impl Compute for ops::ConcatFromSequence {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let parts = items(inputs)?.iter().map(Value::as_tensor).try_into_vec()?;
        let first = parts.first().ok_or_else(|| error!("cannot join an empty sequence"))?;
        let axis = ops::resolve_axis(self.axis, first.rank() + usize::from(self.new_axis))?;
        let may_differ = |k: usize| k == axis && !self.new_axis;
        for part in &parts {
            let agrees = |k: usize| may_differ(k) || part.shape()[k] == first.shape()[k];
            let fits = part.rank() == first.rank() && (0..part.rank()).all(agrees);
            ensure!(fits, "cannot join {first} and {part} along axis {axis}");
        }
        let mut shape = Lengths::from(first.shape());
        if self.new_axis {
            shape.insert(axis, parts.len());
        } else {
            shape[axis] = parts.iter().fold(0, |total, part| part.shape()[axis].saturating_add(total));
        }
        produce(outputs, 0, &shape, |output| join(cpu, &parts, around(&shape, axis)[0], output))
    }
}
