//! Formulas, as chains and as epilogues.

use std::borrow::Cow;

use sardonyx_ir::ops::{Argument, Formula, Function};
use sardonyx_simd::elementwise::{self, Input, Program};
use sardonyx_simd::epilogue::{Operand, Stage};
use sardonyx_simd::math::{Binary, Unary};
use smallvec::SmallVec;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.compiled(|op: &ops::Chain, _, _| Ok(Box::new(Chain::new(&op.steps)?)));
}

/// A step's function, with its parameters bound.
enum Operation {
    Unary(Unary, Argument),
    Binary(Binary, Argument, Argument),
}

impl Operation {
    fn of(step: &ops::Step) -> Result<Self> {
        use Argument::Constant;
        macro_rules! translate {
            ($($unary:ident $({ $($parameter:ident),+ })?)*; $($binary:ident)*) => {
                match (step.function, &step.arguments[..]) {
                    $((Function::$unary, &[x $($(, Constant($parameter))+)?]) => {
                        Ok(Self::Unary(Unary::$unary $({ $($parameter),+ })?, x))
                    })*
                    $((Function::$binary, &[a, b]) => Ok(Self::Binary(Binary::$binary, a, b)),)*
                    _ => Err(error!(Internal, "the step {step} has the wrong arguments")),
                }
            };
        }
        translate! {
            Relu Sigmoid Tanh HardSwish Gelu GeluTanh Erf Exp Log Sqrt Reciprocal Neg Abs Square Floor Ceil Round
            Softplus Mish Sin Cos LeakyRelu { alpha } Swish { alpha } Elu { alpha } Clip { min, max }
            HardSigmoid { alpha, beta };
            Add Sub Mul Div Max Min PRelu
        }
    }
}

/// The functions of a formula, each after a plus sign, to end a kernel's name.
pub(crate) fn name_suffix(formula: &Formula) -> String {
    formula.0.iter().map(|step| format!(" + {:?}", step.function)).collect()
}

/// An epilogue's stages on the inputs of one run, whose result has `len` elements.
pub(crate) fn stages<'a>(
    epilogue: &Formula,
    inputs: Inputs<'a>,
    len: usize,
) -> Result<SmallVec<[Stage<'a>; 8]>> {
    let operand = |argument| match argument {
        Argument::Constant(value) => Ok(Operand::Scalar(value)),
        Argument::Input(index) => Ok(match inputs.slice(index)? {
            &[value] => Operand::Scalar(value),
            values if values.len() == len => Operand::Full(values),
            values => Operand::PerColumn(values),
        }),
        other => Err(error!(Internal, "an epilogue cannot read {other:?}")),
    };
    let stage = |step| match Operation::of(step)? {
        Operation::Unary(function, _) => Ok(Stage::Unary(function)),
        Operation::Binary(function, Argument::Running, other) => Ok(Stage::Binary(function, operand(other)?)),
        Operation::Binary(function, other, _) => Ok(Stage::Reversed(function, operand(other)?)),
    };
    epilogue.0.iter().map(stage).collect()
}

struct Chain {
    program: Program,
    name: String,
}

impl Chain {
    fn new(formula: &Formula) -> Result<Self> {
        let value = |argument| match argument {
            Argument::Input(index) => Ok(elementwise::Value::Input(index)),
            Argument::Step(index) => Ok(elementwise::Value::Step(index)),
            Argument::Constant(value) => Ok(elementwise::Value::Constant(value)),
            Argument::Running => Err(error!(Internal, "a chain has no running value")),
        };
        let step = |step| match Operation::of(step)? {
            Operation::Unary(function, x) => Ok(elementwise::Step::Unary(function, value(x)?)),
            Operation::Binary(function, a, b) => {
                Ok(elementwise::Step::Binary(function, value(a)?, value(b)?))
            }
        };
        let program = Program::new(formula.0.iter().map(step).collect::<Result<_>>()?);
        Ok(Self { program, name: format!("chain{}", name_suffix(formula)) })
    }
}

impl Compute for Chain {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let input =
            |index| Ok(Input::Tensor { values: inputs.slice(index)?, shape: inputs.tensor(index)?.shape() });
        let inputs: SmallVec<[_; 8]> = (0..inputs.count()).map(input).collect::<Result<_>>()?;
        let shape = outputs.shape(0)?;
        self.program.run(cpu, &inputs, outputs.slice(0)?, &shape);
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        self.name.clone().into()
    }
}
