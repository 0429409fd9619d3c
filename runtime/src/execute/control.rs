//! The operators that run regions.

use sardonyx_ir::backend::Inputs;
use sardonyx_ir::limits::reserve;
use sardonyx_ir::ops::Scan;
use sardonyx_ir::{DType, Fact, Op, Result, Tensor, Value, bail, ensure};

use super::{Context, Values, Workspace, rows};
use crate::plan::{Plan, Step};

/// A region, ready to be called any number of times.
struct Body<'a> {
    plan: &'a Plan,
    workspace: &'a mut Workspace,
    captures: &'a [Option<&'a Value>],
    context: &'a Context<'a>,
}

impl Body<'_> {
    fn call(&mut self, arguments: impl IntoIterator<Item = Value>) -> Result<Values> {
        let captures = self.captures.iter().map(|value| value.cloned().unwrap_or_default());
        self.workspace.run(self.plan, arguments.into_iter().chain(captures), None, self.context)
    }

    fn output_fact(&self, index: usize) -> Option<&Fact> {
        self.plan.outputs[index].fact.as_ref()
    }
}

pub(super) fn run(
    step: &Step,
    plans: &[Plan],
    workspaces: &mut [Workspace],
    inputs: &[Option<&Value>],
    context: &Context<'_>,
) -> Result<Values> {
    let (operands, captures) = inputs.split_at(inputs.len() - step.captures);
    let operands = Inputs(operands);
    let region = if matches!(step.op, Op::If(_)) { usize::from(!truth(operands.value(0)?)?) } else { 0 };
    let mut body = Body { plan: &plans[region], workspace: &mut workspaces[region], captures, context };
    match &step.op {
        Op::If(_) => body.call([]),
        Op::Loop(_) => repeat(operands, &mut body),
        Op::Scan(op) if op.is_batched() => scan_batch(op, operands, &mut body),
        Op::Scan(op) => scan(op, &tensors_from(operands, 0)?, None, &mut body),
        Op::SequenceMap(_) => map(operands, &mut body),
        other => bail!(Unsupported, "the runtime cannot run the subgraphs of {}", other.kind()),
    }
}

fn truth(condition: &Value) -> Result<bool> {
    let [truth] = condition.as_tensor()?.as_slice()? else {
        bail!("the condition is {condition}, but must be a single value");
    };
    Ok(*truth)
}

fn tensors_from(operands: Inputs<'_>, first: usize) -> Result<Vec<Tensor>> {
    (first..operands.count()).map(|index| operands.tensor(index).cloned()).collect()
}

/// Appends each value to its list of rows.
fn append(stacks: &mut [Vec<Tensor>], values: impl Iterator<Item = Value>) -> Result<()> {
    for (rows, value) in stacks.iter_mut().zip(values) {
        reserve(rows, 1)?;
        rows.push(value.as_tensor()?.clone());
    }
    Ok(())
}

fn repeat(operands: Inputs<'_>, body: &mut Body<'_>) -> Result<Values> {
    let limit = operands.optional(0).map_or(Ok(i64::MAX), Tensor::to_i64)?;
    let mut goes_on = operands.optional_value(1).map_or(Ok(true), truth)?;
    let mut carried: Values =
        (2..operands.count()).map(|index| operands.value(index).cloned()).collect::<Result<_>>()?;
    let count = carried.len();
    let mut stacks = vec![Vec::new(); body.plan.outputs.len() - 1 - count];
    let shape_of = |input: usize| match body.plan.inputs[input].fact.as_ref().and_then(Fact::rank) {
        Some(1) => &[1][..],
        _ => &[],
    };
    let (trip_shape, condition) = (shape_of(0), Tensor::new(shape_of(1), vec![true])?);

    let bounds = body.context.bounds;
    let default = bounds.default_loop_trips.filter(|_| operands.optional(0).is_none());
    let most = default.into_iter().chain(bounds.most_loop_trips).min().unwrap_or(u64::MAX);

    let mut trip = 0;
    while goes_on && trip < limit {
        ensure!((trip as u64) < most, "the loop has reached its limit of {most} trips without ending");
        let control = [Tensor::from_i64s(DType::I64, trip_shape, &[trip])?.into(), condition.clone().into()];
        let mut results = body.call(control.into_iter().chain(carried))?.into_iter();
        goes_on = truth(&results.next().unwrap_or_default())?;
        carried = results.by_ref().take(count).collect();
        append(&mut stacks, results)?;
        trip += 1;
    }
    for (index, rows) in stacks.iter().enumerate() {
        carried.push(rows::stack(rows, 0, rows.len(), body.output_fact(1 + count + index))?.into());
    }
    Ok(carried)
}

/// With a `limit`, only so many slices are scanned, and the stacked outputs are padded.
fn scan(op: &Scan, operands: &[Tensor], limit: Option<usize>, body: &mut Body<'_>) -> Result<Values> {
    let (initial, scanned) = operands.split_at(operands.len() - op.num_scan_inputs);
    let length = rows::length(&scanned[0], op.input_axis(0).axis)?;
    for (index, tensor) in scanned.iter().enumerate() {
        let own = rows::length(tensor, op.input_axis(index).axis)?;
        ensure!(own == length, "the lengths of the scanned inputs differ: {length} and {own}");
    }
    let trips = limit.unwrap_or(length);
    ensure!(trips <= length, "a sequence length is {trips}, but the inputs have {length} slices");

    let mut states: Values = initial.iter().cloned().map(Value::from).collect();
    let mut stacks = vec![Vec::new(); body.plan.outputs.len() - initial.len()];
    for trip in 0..trips {
        for (index, tensor) in scanned.iter().enumerate() {
            let along = op.input_axis(index);
            let position = if along.reversed { trips - 1 - trip } else { trip };
            states.push(rows::take(tensor, along.axis, position)?.into());
        }
        let mut results = body.call(states)?.into_iter();
        states = results.by_ref().take(initial.len()).collect();
        append(&mut stacks, results)?;
    }
    for (index, rows) in stacks.iter_mut().enumerate() {
        let along = op.output_axis(index);
        if along.reversed {
            rows.reverse();
        }
        states.push(rows::stack(rows, along.axis, length, body.output_fact(initial.len() + index))?.into());
    }
    Ok(states)
}

fn scan_batch(op: &Scan, operands: Inputs<'_>, body: &mut Body<'_>) -> Result<Values> {
    let (lengths, tensors) = (operands.optional(0), tensors_from(operands, 1)?);
    let batch = rows::length(&tensors[0], 0)?;
    let mut stacks = vec![Vec::new(); body.plan.outputs.len()];
    for entry in 0..batch {
        let limit = lengths.map(|lengths| rows::take(lengths, 0, entry)?.to_i64()).transpose()?;
        ensure!(limit.is_none_or(|limit| limit >= 0), "the sequence length of entry {entry} is negative");
        let slices: Vec<_> =
            tensors.iter().map(|tensor| rows::take(tensor, 0, entry)).collect::<Result<_>>()?;
        append(&mut stacks, scan(op, &slices, limit.map(|limit| limit as usize), body)?.into_iter())?;
    }
    stacks.iter().map(|rows| rows::stack(rows, 0, batch, None).map(Value::from)).collect()
}

fn map(operands: Inputs<'_>, body: &mut Body<'_>) -> Result<Values> {
    let length = operands.value(0)?.as_sequence()?.len();
    for operand in operands.0.iter().flatten() {
        let fits = !matches!(operand, Value::Sequence(items) if items.len() != length);
        ensure!(fits, "the first input is a sequence of {length}, but another is {operand}");
    }
    let mut sequences = vec![Vec::with_capacity(length); body.plan.outputs.len()];
    for position in 0..length {
        let arguments = operands.0.iter().flatten().map(|&operand| match operand {
            Value::Sequence(items) => items[position].clone(),
            whole => whole.clone(),
        });
        sequences.iter_mut().zip(body.call(arguments)?).for_each(|(sequence, item)| sequence.push(item));
    }
    Ok(sequences.into_iter().map(Value::from).collect())
}
