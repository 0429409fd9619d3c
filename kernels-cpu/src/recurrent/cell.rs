//! One step of a recurrent layer, in one direction.

use sardonyx_ir::ops::GateFunction;

use super::quantized::round_to_bytes;
use super::real::Real;
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Simple,
    Gru { linear_before_reset: bool },
    Lstm { input_forget: bool, quantized: bool },
}

impl Kind {
    pub(super) fn gates(self) -> usize {
        match self {
            Self::Simple => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    pub(super) fn is_quantized(self) -> bool {
        matches!(self, Self::Lstm { quantized: true, .. })
    }
}

/// The packed weights of one direction.
pub(super) struct Weights<T: Real> {
    pub(super) input: T::Weights,
    pub(super) state: T::Weights,
    /// The last third of `R`, for a GRU that resets its state before this product.
    pub(super) candidate: Option<T::Weights>,
}

/// What changes from step to step, with a row for each item of the batch.
pub(super) struct State<T> {
    pub(super) hidden: Vec<T>,
    pub(super) memory: Vec<T>,
    /// The product of `hidden` and `R`.
    pub(super) product: Vec<T>,
    pub(super) scratch: Vec<T>,
}

pub(super) struct Cell<'a, T: Real> {
    pub(super) cpu: &'a Cpu,
    pub(super) kind: Kind,
    pub(super) size: usize,
    pub(super) weights: &'a Weights<T>,
    pub(super) state_bias: Option<&'a [T]>,
    pub(super) peepholes: Option<&'a [T]>,
    pub(super) functions: &'a [GateFunction],
    pub(super) clip: Option<T>,
}

/// Replaces each of `values` by a function of itself and of the values of `a` and `b` at its place.
fn update<T: Real>(values: &mut [T], a: &[T], b: &[T], function: impl Fn(T, T, T) -> T) {
    values.iter_mut().zip(a).zip(b).for_each(|((x, &a), &b)| *x = function(*x, a, b));
}

fn add<T: Real>(values: &mut [T], terms: &[T]) {
    update(values, terms, terms, |x, term, _| x + term);
}

impl<T: Real> Cell<'_, T> {
    fn activate(&self, function: usize, values: &mut [T]) {
        if let Some(clip) = self.clip {
            values.iter_mut().for_each(|x| *x = x.clamp(-clip, clip));
        }
        T::activate(self.cpu, self.functions[function], values);
    }

    /// Advances the items that are `live`. `gates` holds the projected inputs, and is overwritten.
    pub(super) fn step(
        &self,
        gates: &mut [T],
        state: &mut State<T>,
        live: impl Iterator<Item = usize> + Clone,
    ) {
        let Self { cpu, size, weights, .. } = *self;
        let State { hidden, memory, product, scratch } = state;
        let (batch, width) = (hidden.len() / size, self.kind.gates() * size);
        let span = |item: usize, width: usize| item * width..(item + 1) * width;
        let direct = if weights.candidate.is_some() { 2 * size } else { width };
        let source = if self.kind.is_quantized() { round_to_bytes(hidden, scratch) } else { &hidden[..] };
        T::multiply(
            cpu,
            batch,
            source,
            &weights.state,
            self.state_bias.map(|bias| &bias[..direct]),
            &mut product[..batch * direct],
        );

        for item in live.clone() {
            let (gates, product) = (&mut gates[span(item, width)], &product[span(item, direct)]);
            let hidden = &mut hidden[span(item, size)];
            match self.kind {
                Kind::Simple => {
                    update(hidden, gates, product, |_, x, h| x + h);
                    self.activate(0, hidden);
                }
                Kind::Lstm { input_forget, .. } => {
                    add(gates, product);
                    self.remember(gates, &mut memory[span(item, size)], hidden, input_forget);
                }
                Kind::Gru { linear_before_reset } => {
                    let (switches, candidate) = gates.split_at_mut(2 * size);
                    add(switches, product);
                    self.activate(0, switches);
                    if linear_before_reset {
                        update(candidate, &switches[size..], &product[2 * size..], |x, reset, h| {
                            x + reset * h
                        });
                        self.blend(gates, hidden);
                    } else {
                        update(&mut scratch[span(item, size)], &switches[size..], hidden, |_, reset, h| {
                            reset * h
                        });
                    }
                }
            }
        }
        if let Some(candidate) = &weights.candidate {
            T::multiply(
                cpu,
                batch,
                scratch,
                candidate,
                self.state_bias.map(|bias| &bias[direct..]),
                &mut product[..batch * size],
            );
            for item in live {
                let gates = &mut gates[span(item, width)];
                add(&mut gates[direct..], &product[span(item, size)]);
                self.blend(gates, &mut hidden[span(item, size)]);
            }
        }
    }

    /// The end of a GRU's step: the update gate chooses between the state and the candidate.
    fn blend(&self, gates: &mut [T], hidden: &mut [T]) {
        let (switches, candidate) = gates.split_at_mut(2 * self.size);
        self.activate(1, candidate);
        update(hidden, switches, candidate, |h, keep, new| (T::one() - keep) * new + keep * h);
    }

    /// An LSTM's step from the sums of its input, output, forget and cell gates.
    fn remember(&self, gates: &mut [T], memory: &mut [T], hidden: &mut [T], input_forget: bool) {
        let (switches, candidate) = gates.split_at_mut(3 * self.size);
        if self.peepholes.is_none() {
            self.activate(0, switches);
        }
        let (input, rest) = switches.split_at_mut(self.size);
        let (output, forget) = rest.split_at_mut(self.size);
        let peep = |index: usize, gate: &mut [T], memory: &[T]| {
            if let Some(peepholes) = self.peepholes {
                update(gate, &peepholes[index * self.size..], memory, |x, weight, c| x + weight * c);
                self.activate(0, gate);
            }
        };
        peep(0, input, memory);
        peep(2, forget, memory);
        if input_forget {
            update(forget, input, input, |_, input, _| T::one() - input);
        }
        self.activate(1, candidate);
        update(candidate, input, input, |new, input, _| new * input);
        update(memory, forget, candidate, |c, forget, new| forget * c + new);
        peep(1, output, memory);
        hidden.copy_from_slice(memory);
        T::activate(self.cpu, self.functions[2], hidden);
        update(hidden, output, output, |h, output, _| h * output);
    }
}
