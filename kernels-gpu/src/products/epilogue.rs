//! What becomes of sums: the Rust side of `epilogue.h`.

use sardonyx_ir::ops::{Formula, Function as Operation};

use super::integer::{BoundCorrections, Corrections, PACKED_SUMS};
use super::terms::{self, type_name};
use crate::formula::{MATHS, expression, literal};
use crate::prelude::*;

/// The columns that a thread finishes at once, where their number is known to be a multiple.
const WIDE_PACK: usize = 4;
const UNBOUNDED: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];

/// An input of the node that the steps read.
#[derive(Clone, Copy, PartialEq)]
enum Read {
    /// A value for each column in any shape, or zeros if it is left out.
    Bias(usize),
    Broadcast(usize),
}

pub(super) struct Epilogue {
    /// The type of the left factor.
    pub(super) terms: DType,
    pub(super) result: DType,
    /// The columns that a thread finishes at once.
    pub(super) pack: usize,
    reads: Vec<Read>,
    steps: Vec<String>,
    bounds: [f32; 2],
    /// Whether it starts with a factor, without which the sums might be too large for the result's type.
    pub(super) scales_first: bool,
    /// Whether it is only the addition of a bias that is left out.
    pub(super) does_nothing: bool,
    pub(super) corrections: Option<Corrections>,
}

impl Epilogue {
    /// One without steps. `columns` are those of each product, if they are known.
    fn empty(setup: &Setup<'_>, columns: Option<usize>) -> Result<Self> {
        Ok(Self {
            terms: setup.input_type(0)?,
            result: setup.output_type(0)?,
            pack: columns.filter(|columns| columns.is_multiple_of(WIDE_PACK)).map_or(1, |_| WIDE_PACK),
            reads: Vec::new(),
            steps: Vec::new(),
            bounds: UNBOUNDED,
            scales_first: false,
            does_nothing: false,
            corrections: None,
        })
    }

    /// The bias at this position, then a formula.
    pub(super) fn new(
        setup: &Setup<'_>,
        columns: Option<usize>,
        bias: usize,
        formula: &Formula,
    ) -> Result<Self> {
        let does_nothing = setup.node.input(bias).is_none() && formula.0.is_empty();
        let scales_first =
            formula.0.first().is_some_and(|step| matches!(step.function, Operation::Mul | Operation::Div));
        Ok(Self { does_nothing, scales_first, ..Self::empty(setup, columns)? }.then(bias, formula))
    }

    pub(super) fn of_gemm(setup: &Setup<'_>, columns: Option<usize>, op: &ops::Gemm) -> Result<Self> {
        let mut epilogue = Self { scales_first: op.alpha != 1.0, ..Self::empty(setup, columns)? };
        epilogue.steps.push(format!("value * {}", literal(op.alpha)));
        // As in BLAS, a factor of zero keeps even a NaN out of the result.
        if setup.node.input(2).is_some() && op.beta != 0.0 {
            let term = epilogue.read(Read::Broadcast(2));
            epilogue.steps.push(format!("value + {} * {term}", literal(op.beta)));
        }
        Ok(epilogue)
    }

    pub(super) fn of_integers(
        setup: &Setup<'_>,
        corrections: Corrections,
        formula: &Formula,
    ) -> Result<Self> {
        let columns = Some(corrections.group_columns);
        let mut epilogue = Self { corrections: Some(corrections), ..Self::empty(setup, columns)? };
        let scales = epilogue.read(Read::Broadcast(ops::integer_inputs::SCALES));
        epilogue.steps.push(format!("value * {scales}"));
        Ok(epilogue.then(ops::integer_inputs::BIAS, formula))
    }

    /// The expression for an input.
    fn read(&mut self, read: Read) -> String {
        if !self.reads.contains(&read) {
            self.reads.push(read);
        }
        self.expression_of(read)
    }

    fn expression_of(&self, read: Read) -> String {
        format!("INPUT({})", self.reads.iter().take_while(|&&other| other != read).count())
    }

    fn then(mut self, bias: usize, formula: &Formula) -> Self {
        let (bias, mut steps) = (self.read(Read::Bias(bias)), &formula.0[..]);
        self.steps.push(format!("value + {bias}"));
        if let [earlier @ .., last] = steps
            && let Some(bounds) = last.bounds()
        {
            (steps, self.bounds) = (earlier, bounds);
        }
        for step in steps {
            for &argument in &step.arguments {
                if let ops::Argument::Input(input) = argument {
                    self.read(Read::Broadcast(input));
                }
            }
            let text = expression(step, &|argument| match argument {
                ops::Argument::Input(input) => self.expression_of(Read::Broadcast(input)),
                _ => "value".to_owned(),
            });
            self.steps.push(text);
        }
        self
    }

    /// Starts a kernel that has the terms and this epilogue.
    pub(super) fn source(&self, name: &'static str, threads: usize) -> Result<Source> {
        let real = if self.terms.is_integer() { DType::F32 } else { self.terms };
        Ok(terms::source(name, threads, self.terms)?
            .text(MATHS)
            .define("Real", type_name(real)?)
            .define("Result", type_name(self.result)?)
            .define("PACK", self.pack)
            .define("PACKED_SUMS", PACKED_SUMS)
            .define("INPUTS", self.reads.len().max(1))
            .define("STEPS", self.steps.iter().map(|step| format!("value = {step}; ")).collect::<String>())
            .text(header!("products/epilogue.h")))
    }

    /// Its fields for results that have so many columns, and a buffer for those.
    pub(super) fn bind(&self, call: &mut Call<'_>, columns: usize) -> Result<Bound> {
        let mut spread = |read: &Read| match *read {
            Read::Bias(input) => Ok((call.optional(input)?, [0, 1])),
            Read::Broadcast(input) => {
                let values = call.input(input)?;
                let last = values.shape.last().copied().unwrap_or(1);
                let strides = [if values.len() > last { last } else { 0 }, usize::from(last > 1)];
                Ok((Some(values), strides))
            }
        };
        let mut inputs = self.reads.iter().map(&mut spread).collect::<Result<Vec<_>>>()?;
        inputs.resize(inputs.len().max(1), (None, [0; 2]));
        let corrections = self.corrections.as_ref().map(|corrections| corrections.bind(call)).transpose()?;
        let result = call.scratch(self.result, call.inferred(0)?.1)?;
        int(columns)?;
        Ok(Bound { result, columns, inputs, corrections, bounds: self.bounds })
    }
}

/// The fields of an `Epilogue`.
#[derive(Clone)]
pub(super) struct Bound {
    pub(super) result: Operand,
    pub(super) columns: usize,
    inputs: Vec<(Option<Operand>, [usize; 2])>,
    pub(super) corrections: Option<BoundCorrections>,
    bounds: [f32; 2],
}

impl Argument for Bound {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.result).push(&self.columns);
        for (values, strides) in &self.inputs {
            arguments.push(values).push(strides);
        }
        self.corrections.iter().for_each(|corrections| corrections.append_to(arguments));
        arguments.push(&self.bounds).align(8);
    }
}

/// An epilogue as a kernel of its own.
#[derive(Clone)]
pub(super) struct Finisher {
    function: Function,
    pack: usize,
}

impl Finisher {
    /// For sums of this type.
    pub(super) fn new(setup: &mut Setup<'_>, epilogue: &Epilogue, sums: DType) -> Result<Self> {
        let source = epilogue.source("finish_sums", 128)?.define("PARTIAL", type_name(sums)?);
        Ok(Self { function: setup.function(source.text(header!("products/finish.h"))), pack: epilogue.pack })
    }

    /// `partial` holds one or more sums for each result.
    pub(super) fn finish(&self, call: &mut Call<'_>, epilogue: &Bound, partial: &Operand) -> Result<()> {
        let length = epilogue.result.len();
        let splits = int(partial.len() / length)?;
        call.launch_over(&self.function, length / self.pack, &[epilogue, partial, &length, &splits])
    }
}
