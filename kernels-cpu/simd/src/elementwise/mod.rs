//! Fused elementwise programs over `f32` tensors that broadcast as in NumPy.
//!
//! A program goes through its output in blocks, and its intermediate values never leave the first-level cache.

mod blocks;

use smallvec::{SmallVec, smallvec};

use crate::Cpu;
use crate::math::{Binary, BinaryBlock, Source, Target, Unary, UnaryBlock};
use crate::pool::{Disjoint, with_scratch};
use blocks::{BLOCK, Blocks, Reader};

/// What a [`Step`] reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// The input with this index.
    Input(usize),
    /// The result of the earlier step with this index.
    Step(usize),
    /// One value for all.
    Constant(f32),
}

/// One operation of a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// A function of one value.
    Unary(Unary, Value),
    /// A function of two values.
    Binary(Binary, Value, Value),
}

impl Step {
    fn operands(self) -> [Value; 2] {
        match self {
            Self::Unary(_, x) => [x, x],
            Self::Binary(_, a, b) => [a, b],
        }
    }
}

/// A tensor that a [`Program`] reads.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// Row-major values whose shape broadcasts to the output's.
    Tensor {
        /// The values.
        values: &'a [f32],
        /// Their shape.
        shape: &'a [usize],
    },
    /// What the output holds before the run, to work in place.
    Output,
}

/// A list of steps, whose last gives the output.
#[derive(Clone, Debug)]
pub struct Program {
    steps: Vec<Step>,
    /// The block of scratch memory that holds each step's result.
    slots: Vec<usize>,
    slot_count: usize,
    inputs: usize,
    cost: usize,
}

impl Program {
    /// Prepares `steps` to run.
    ///
    /// # Panics
    /// If there is no step, or one reads a step that is not before it.
    pub fn new(steps: Vec<Step>) -> Self {
        assert!(!steps.is_empty(), "an elementwise program needs a step");
        let mut last_reader: Vec<usize> = (0..steps.len()).collect();
        let mut inputs = 0;
        for (index, step) in steps.iter().enumerate() {
            for operand in step.operands() {
                match operand {
                    Value::Input(input) => inputs = inputs.max(input + 1),
                    Value::Step(earlier) if earlier < index => last_reader[earlier] = index,
                    Value::Step(later) => panic!("step {index} reads step {later}, which is not before it"),
                    Value::Constant(_) => {}
                }
            }
        }
        // A step may overwrite a value that it is the last to read.
        let mut busy_until: Vec<usize> = Vec::new();
        let slot_for = |(index, &last_reader): (usize, &usize)| {
            let slot = busy_until.iter().position(|&until| until <= index).unwrap_or(busy_until.len());
            busy_until.resize(busy_until.len().max(slot + 1), 0);
            busy_until[slot] = last_reader;
            slot
        };
        let slots = last_reader.iter().enumerate().map(slot_for).collect();
        let cost = steps
            .iter()
            .map(|step| if let Step::Unary(function, _) = step { function.cost() } else { 1 })
            .sum();
        Self { steps, slots, slot_count: busy_until.len(), inputs, cost }
    }

    /// The program that applies `function` to its one input.
    pub fn unary(function: Unary) -> Self {
        Self::new(vec![Step::Unary(function, Value::Input(0))])
    }

    /// The program that applies `function` to its two inputs.
    pub fn binary(function: Binary) -> Self {
        Self::new(vec![Step::Binary(function, Value::Input(0), Value::Input(1))])
    }

    /// Fills `output`, which has this `shape`.
    ///
    /// # Panics
    /// If an input is missing, a length does not match its shape, or a shape does not broadcast to `shape`.
    pub fn run(&self, cpu: &Cpu, inputs: &[Input], output: &mut [f32], shape: &[usize]) {
        assert!(
            inputs.len() >= self.inputs,
            "the program reads {} inputs, got {}",
            self.inputs,
            inputs.len()
        );
        let inputs = &inputs[..self.inputs];
        let Some(blocks) = Blocks::new(inputs, shape, output.len()) else { return };
        let output = Disjoint::new(output);
        cpu.pool.for_each_range(blocks.count(), blocks.largest() * self.cost, &|range| {
            with_scratch((self.slot_count + inputs.len()) * BLOCK, |scratch: &mut [f32]| {
                let (slots, buffers) = scratch.split_at_mut(self.slot_count * BLOCK);
                let mut readers: SmallVec<[Reader; 8]> =
                    buffers.chunks_exact_mut(BLOCK).map(Reader::new).collect();
                let mut sources: SmallVec<[Source; 8]> = smallvec![Source::scalar(&0.0); inputs.len()];
                for index in range {
                    let target = blocks.target(index, output.as_ptr());
                    for (input, (source, reader)) in sources.iter_mut().zip(&mut readers).enumerate() {
                        *source = match inputs[input] {
                            Input::Tensor { values, .. } => blocks.source(index, input, values, reader),
                            Input::Output => target.as_source(),
                        };
                    }
                    // SAFETY: `blocks` checked the shapes, and each block belongs to one task.
                    unsafe { self.run_block(cpu, &sources, slots, target) };
                }
            });
        });
    }

    /// # Safety
    /// `target` is writable, has at most [`BLOCK`] values in contiguous rows, and `inputs` have its shape.
    unsafe fn run_block(&self, cpu: &Cpu, inputs: &[Source], slots: &mut [f32], target: Target) {
        let slots = slots.as_mut_ptr();
        let slot = |step: usize| Target { start: slots.wrapping_add(self.slots[step] * BLOCK), ..target };
        let source = |value: &Value| match value {
            Value::Input(input) => inputs[*input],
            Value::Step(step) => slot(*step).as_source(),
            Value::Constant(constant) => Source::scalar(constant),
        };
        for (index, step) in self.steps.iter().enumerate() {
            let to = if index + 1 == self.steps.len() { target } else { slot(index) };
            // SAFETY: every source has the target's shape, and is `to` itself or apart from it.
            unsafe {
                match step {
                    Step::Unary(function, x) => {
                        let mut x = source(x);
                        if x.uniform_rows {
                            // A unary kernel reads whole rows; multiplying by one spreads the values exactly.
                            cpu.isa.dispatch(BinaryBlock::new(
                                Binary::Mul,
                                x,
                                Source::scalar(&1.0),
                                slot(index),
                            ));
                            x = slot(index).as_source();
                        }
                        cpu.isa.dispatch(UnaryBlock::new(*function, x, to));
                    }
                    Step::Binary(function, a, b) => {
                        cpu.isa.dispatch(BinaryBlock::new(*function, source(a), source(b), to));
                    }
                }
            }
        }
    }
}
