//! `CausalConvWithState` and `LinearAttention`.

use ops::{CausalActivation, CausalConvWithState, LinearAttention};
use sardonyx_simd::math::Unary;

use crate::prelude::*;

impl Compute for CausalConvWithState {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, weights) = (inputs.slice::<f32>(0)?, inputs.slice::<f32>(1)?);
        let (bias, past) = (inputs.optional_slice::<f32>(2)?, inputs.optional_slice::<f32>(3)?);
        let (length, kernel) = (inputs.tensor(0)?.shape()[2], inputs.tensor(1)?.shape());
        let (channels, taps, history) = (kernel[0], kernel[2], (kernel[2] - 1).saturating_mul(self.dilation));
        // The samples of a row from `start` on, counting its history, as the part in the past and that in the input.
        let samples = |row: usize, start: usize, count: usize| {
            let old = history.saturating_sub(start).min(count);
            let past = past.map(|past| &past[row * history + start.min(history)..][..old]);
            (old, past, &x[row * length + start.saturating_sub(history)..][..count - old])
        };
        cpu.pool.for_each_rows(outputs.slice::<f32>(0)?, length, (length + 4) * taps, |first, y| {
            for (row, y) in (first..).zip(y.chunks_exact_mut(length)) {
                let channel = row % channels;
                y.fill(bias.map_or(0.0, |bias| bias[channel]));
                for (tap, &weight) in weights[channel * taps..][..taps].iter().enumerate() {
                    let (old, past, new) = samples(row, tap * self.dilation, length);
                    add_scaled(y, weight, past.unwrap_or_default());
                    add_scaled(&mut y[old..], weight, new);
                }
            }
            if self.activation == CausalActivation::Swish {
                Unary::Swish { alpha: 1.0 }.apply_in_place(cpu.isa, y);
            }
        });
        if outputs.wants(1) {
            cpu.pool.for_each_rows(outputs.slice::<f32>(1)?, history, history + 4, |first, state| {
                for (row, state) in (first..).zip(state.chunks_exact_mut(history)) {
                    let (old, past, new) = samples(row, length, history);
                    restore(&mut state[..old], past);
                    state[old..].copy_from_slice(new);
                }
            });
        }
        Ok(())
    }
}

#[inline]
fn add_scaled(sum: &mut [f32], factor: f32, x: &[f32]) {
    sum.iter_mut().zip(x).for_each(|(sum, x)| *sum += factor * x);
}

fn restore(state: &mut [f32], past: Option<&[f32]>) {
    match past {
        Some(past) => state.copy_from_slice(past),
        None => state.fill(0.0),
    }
}

/// An operand of `tokens × heads × size`.
#[derive(Clone, Copy)]
struct Heads<'a> {
    values: &'a [f32],
    heads: usize,
    size: usize,
}

impl<'a> Heads<'a> {
    /// Splits the last axis into `heads`, unless it is a single value that they share.
    fn new(tensor: &'a Tensor, heads: usize) -> Result<Self> {
        let heads = heads.min(tensor.shape()[2]);
        Ok(Self { values: tensor.as_slice()?, heads, size: tensor.shape()[2] / heads })
    }

    /// The head that serves number `head` of `among`.
    fn at(self, token: usize, head: usize, among: usize) -> &'a [f32] {
        &self.values[(token * self.heads + head * self.heads / among) * self.size..][..self.size]
    }
}

/// What one head of one sequence writes: its state, and for each step its outputs and a copy of the state.
struct Recurrence<'a> {
    state: &'a mut [f32],
    outputs: Vec<&'a mut [f32]>,
    snapshots: Vec<&'a mut [f32]>,
}

impl Compute for LinearAttention {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (heads, steps) = (self.state_heads(), inputs.tensor(0)?.shape()[1]);
        let readers = self.output_heads() / heads;
        let operand = |index, heads| Heads::new(inputs.tensor(index)?, heads);
        let (query, key, value) =
            (operand(0, self.q_num_heads)?, operand(1, self.kv_num_heads)?, operand(2, heads)?);
        let gate = |index| inputs.optional(index).map(|tensor| Heads::new(tensor, heads)).transpose();
        let (past, decay, beta) = (inputs.optional_slice::<f32>(3)?, gate(4)?, gate(5)?);
        let scale = if self.scale == 0.0 { (key.size as f32).sqrt().recip() } else { self.scale };
        let (width, area) = (value.size, key.size * value.size);

        let (y, last, every) = match &mut *outputs.0 {
            [y, last, every] if every.wanted => (y, last, every.tensor()?.as_mut_slice()?),
            [y, last, ..] => (y, last, &mut [][..]),
            _ => bail!(Model, "the output `present_state` is missing"),
        };
        let start = |state| Recurrence { state, outputs: with_room(steps), snapshots: Vec::new() };
        let mut recurrences: Vec<_> = last.tensor()?.as_mut_slice()?.chunks_mut(area).map(start).into_vec();
        let owner = |part: usize| part / (steps * heads) * heads + part % heads;
        for (part, y) in y.tensor()?.as_mut_slice()?.chunks_mut(readers * width).enumerate() {
            recurrences[owner(part)].outputs.push(y);
        }
        every.chunks_mut(area).enumerate().for_each(|(part, to)| recurrences[owner(part)].snapshots.push(to));

        cpu.pool.for_each_rows(&mut recurrences, 1, (steps + 1) * area, |first, recurrences| {
            let (mut update, mut kept) = (vec![0.0; width], vec![1.0; key.size]);
            for (index, Recurrence { state, outputs, snapshots }) in (first..).zip(recurrences) {
                restore(state, past.map(|past| &past[index * area..][..area]));
                for (step, y) in outputs.iter_mut().enumerate() {
                    let (token, head) = (index / heads * steps + step, index % heads);
                    let (k, v) = (key.at(token, head, heads), value.at(token, head, heads));
                    match decay.map(|decay| decay.at(token, head, heads)) {
                        Some([shared]) => kept.fill(shared.exp()),
                        Some(each) => Unary::Exp.apply(cpu.isa, each, &mut kept),
                        None => {}
                    }
                    update.copy_from_slice(v);
                    if let Some(rate) = beta.map(|beta| beta.at(token, head, heads)[0]) {
                        for ((row, k), kept) in state.chunks_exact(width).zip(k).zip(&kept) {
                            add_scaled(&mut update, -k * kept, row);
                        }
                        update.iter_mut().for_each(|update| *update *= rate);
                    }
                    for ((row, k), kept) in state.chunks_exact_mut(width).zip(k).zip(&kept) {
                        row.iter_mut()
                            .zip(&update)
                            .for_each(|(state, update)| *state = *state * kept + k * update);
                    }
                    for (reader, y) in y.chunks_exact_mut(width).enumerate() {
                        let q = query.at(token, head * readers + reader, heads * readers);
                        y.fill(0.0);
                        state.chunks_exact(width).zip(q).for_each(|(row, q)| add_scaled(y, q * scale, row));
                    }
                    if let Some(snapshot) = snapshots.get_mut(step) {
                        snapshot.copy_from_slice(state);
                    }
                }
            }
        });
        Ok(())
    }
}
