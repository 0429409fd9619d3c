//! A recurrent layer's walk over its sequences.

use std::borrow::Cow;

use sardonyx_ir::ops::{GateFunction, Reading, Recurrence};

use super::cell::{Cell, Kind, State, Weights};
use super::quantized::{dequantize, round_to_bytes};
use super::real::Real;
use crate::prelude::*;
use crate::widen::widen;

/// Below this many multiplications, one step's product is too small to share between threads.
const SHARED_STEP: usize = 1 << 20;

pub(super) struct Layer<T: Real> {
    recurrence: Recurrence,
    kind: Kind,
    functions: Vec<GateFunction>,
    /// The weights of each direction, if they are constants.
    packed: Option<Vec<Weights<T>>>,
}

/// The operands of one run.
struct Sequences<'a, T: Clone> {
    inputs: Inputs<'a>,
    /// `[steps, batch, features]`, whatever the layout.
    x: Cow<'a, [T]>,
    steps: usize,
    size: usize,
    lengths: Vec<usize>,
}

/// What one direction gives.
#[derive(Clone, Default)]
struct Outcome<T> {
    /// `[steps, batch, size]`.
    history: Vec<T>,
    /// The last hidden state and memory, as `[batch, size]`.
    last: [Vec<T>; 2],
}

fn zeros<T: Real>(count: usize) -> Result<Vec<T>> {
    sardonyx_ir::limits::filled(T::zero(), count)
}

impl<T: Real> Layer<T> {
    pub(super) fn new(recurrence: &Recurrence, kind: Kind, node: NodeRef<'_>, cpu: &Cpu) -> Result<Self> {
        let functions = recurrence.functions(kind.gates())?;
        let mut layer = Self { recurrence: recurrence.clone(), kind, functions, packed: None };
        // In a branch that is never taken the operands may be invalid, and then the result has no shape.
        let is_valid = node.graph().fact(node.output()).rank().is_some();
        let is_constant = |index| node.input(index).is_none() || node.constant(index).is_some();
        if is_valid && [1, 2, 8, 9, 10, 11].into_iter().all(is_constant) {
            layer.packed = Some(layer.pack(cpu, &|index| node.constant(index))?);
        }
        Ok(layer)
    }

    fn pack<'a>(&self, cpu: &Cpu, operand: &dyn Fn(usize) -> Option<&'a Tensor>) -> Result<Vec<Weights<T>>> {
        let operand = |index| operand(index).ok_or_else(|| error!(Model, "input {index} is missing"));
        let floats = |index: usize| match self.kind.is_quantized() {
            true => dequantize(operand(index)?, operand(2 * index + 6)?, operand(2 * index + 7)?),
            false => widen(cpu, operand(index)?),
        };
        let (w, r) = (floats(1)?, floats(2)?);
        let (width, features, size) = (w.shape()[1], w.shape()[2], r.shape()[2]);
        let direct = if self.kind == (Kind::Gru { linear_before_reset: false }) { 2 * size } else { width };
        let (w, r) = (w.read::<T>()?, r.read::<T>()?);
        let direction = |k: usize| {
            let (state, candidate) = r[k * width * size..][..width * size].split_at(direct * size);
            Ok(Weights {
                input: T::pack(cpu, &w[k * width * features..][..width * features], width, features)?,
                state: T::pack(cpu, state, direct, size)?,
                candidate: (direct < width).then(|| T::pack(cpu, candidate, size, size)).transpose()?,
            })
        };
        (0..self.recurrence.directions()).map(direction).collect()
    }

    fn sequences<'a>(&self, inputs: Inputs<'a>, size: usize) -> Result<Sequences<'a, T>> {
        let (tensor, mut x) = (inputs.tensor(0)?, Cow::Borrowed(inputs.slice::<T>(0)?));
        let &[mut steps, mut batch, features] = tensor.shape() else {
            bail!("the input is {tensor}, but must have rank 3")
        };
        if self.recurrence.layout {
            (steps, batch) = (batch, steps);
            let row = |index: usize| &x[(index % batch * steps + index / batch) * features..][..features];
            x = (0..steps * batch).flat_map(row).copied().into_vec().into();
        }
        if self.kind.is_quantized() {
            x = round_to_bytes(&x, &mut zeros(x.len())?).iter().copied().into_vec().into();
        }
        let length = |length: i64| {
            ensure!(
                (0..=steps as i64).contains(&length),
                "`sequence_lens` holds {length}, but there are {steps} steps"
            );
            Ok(length as usize)
        };
        let lengths = match inputs.optional(4) {
            Some(lengths) => lengths.to_i64s()?.into_iter().map(length).try_into_vec()?,
            None => filled(steps, batch),
        };
        Ok(Sequences { inputs, x, steps, size, lengths })
    }

    fn walk(
        &self,
        cpu: &Cpu,
        sequences: &Sequences<'_, T>,
        direction: usize,
        weights: &Weights<T>,
    ) -> Result<Outcome<T>> {
        let Sequences { inputs, steps, size, ref x, ref lengths } = *sequences;
        let (batch, directions, width) =
            (lengths.len(), self.recurrence.directions(), self.kind.gates() * size);
        let part = |index, len: usize| {
            Result::<_>::Ok(inputs.optional_slice::<T>(index)?.map(|all| &all[direction * len..][..len]))
        };
        let (input_bias, state_bias) = part(3, 2 * width)?.map(|bias| bias.split_at(width)).unzip();
        let cell = Cell {
            cpu,
            kind: self.kind,
            size,
            weights,
            state_bias,
            peepholes: part(7, 3 * size)?,
            functions: &self.functions[direction * self.functions.len() / directions..],
            clip: self.recurrence.clip.map(<T as From<f32>>::from),
        };
        let initial = |index| {
            let (mut state, given) = (zeros(batch * size)?, inputs.optional_slice::<T>(index)?);
            // ONNX Runtime gives zeros as the last state of an empty sequence.
            for (item, row) in state.chunks_exact_mut(size).enumerate().filter(|(item, _)| lengths[*item] > 0)
            {
                let place = if self.recurrence.layout {
                    item * directions + direction
                } else {
                    direction * batch + item
                };
                given.inspect(|given| row.copy_from_slice(&given[place * size..][..size]));
            }
            Result::<_>::Ok(state)
        };
        let mut state = State {
            hidden: initial(5)?,
            memory: initial(6)?,
            product: zeros(batch * width)?,
            scratch: zeros(batch * size)?,
        };
        let (mut gates, mut history) =
            (zeros((steps * batch).saturating_mul(width))?, zeros(steps * batch * size)?);
        T::multiply(cpu, steps * batch, x, &weights.input, input_bias, &mut gates);

        let longest = lengths.iter().copied().max().unwrap_or(0);
        let backwards = direction == 1 || self.recurrence.direction == Reading::Reverse;
        for step in (0..longest).map(|step| if backwards { longest - 1 - step } else { step }) {
            let live = (0..batch).filter(|&item| step < lengths[item]);
            cell.step(&mut gates[step * batch * width..][..batch * width], &mut state, live.clone());
            for item in live {
                history[(step * batch + item) * size..][..size]
                    .copy_from_slice(&state.hidden[item * size..][..size]);
            }
        }
        Ok(Outcome { history, last: [state.hidden, state.memory] })
    }
}

impl<T: Real> Compute for Layer<T> {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let fed =
            if self.packed.is_some() { Vec::new() } else { self.pack(cpu, &|index| inputs.optional(index))? };
        let weights = self.packed.as_ref().unwrap_or(&fed);
        let sequences = self.sequences(inputs, outputs.shape(0)?[3])?;
        let (steps, batch, size, directions) =
            (sequences.steps, sequences.lengths.len(), sequences.size, weights.len());

        let mut outcomes = vec![Ok(Outcome::default()); directions];
        let side_by_side = cpu.pool.threads() == 2 || batch * size * size * self.kind.gates() < SHARED_STEP;
        cpu.pool.for_each_chunk(&mut outcomes, if side_by_side { 1 } else { directions }, |first, part| {
            (first..)
                .zip(part)
                .for_each(|(k, outcome)| *outcome = self.walk(cpu, &sequences, k, &weights[k]));
        });
        let outcomes = outcomes.into_iter().collect::<Result<Vec<_>>>()?;

        for index in 0..outputs.count() {
            let steps = if index == 0 { steps } else { 1 };
            for (row, output) in outputs.slice::<T>(index)?.chunks_exact_mut(size).enumerate() {
                let (step, direction, item) = match self.recurrence.layout {
                    true => (row / directions % steps, row % directions, row / directions / steps),
                    false => (row / batch / directions, row / batch % directions, row % batch),
                };
                let Outcome { history, last } = &outcomes[direction];
                let source = if index == 0 { history } else { &last[index - 1] };
                output.copy_from_slice(&source[(step * batch + item) * size..][..size]);
            }
        }
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        if self.packed.is_some() { "recurrent, packed weights" } else { "recurrent" }.into()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.packed.is_some() && matches!(input, 1 | 2)
    }

    fn weight_bytes(&self) -> usize {
        let each = self.packed.iter().flatten();
        each.flat_map(|weights| [&weights.input, &weights.state].into_iter().chain(&weights.candidate))
            .map(T::bytes)
            .sum()
    }
}
