//! Arithmetic on two or more operands.

use sardonyx_ir::OpKind;
use sardonyx_simd::elementwise::{Program, Step, Value::*};
use sardonyx_simd::math::Binary;

use super::loops::{Pair, Vectorized, is_single};
use super::{Number, cast, map};
use crate::prelude::*;

/// The cost of a division or a call to the maths library, in additions.
const SLOW: usize = 16;

pub(super) fn register(table: &mut Table) {
    use OpKind::*;
    for (kind, function) in [
        (Add, Binary::Add),
        (Sub, Binary::Sub),
        (Mul, Binary::Mul),
        (Div, Binary::Div),
        (Min, Binary::Min),
        (Max, Binary::Max),
        (Sum, Binary::Add),
        (Mean, Binary::Add),
        (PRelu, Binary::PRelu),
    ] {
        let arithmetic = Arithmetic { function, averages: kind == Mean };
        table.enter(kind, Box::new(move |node, _| Ok(arithmetic.compile(node))));
    }
    table.direct::<ops::Mod>();
    table.direct::<ops::Pow>();
}

/// A function folded over the operands from the left.
#[derive(Clone, Copy)]
struct Arithmetic {
    function: Binary,
    averages: bool,
}

impl Arithmetic {
    fn compile(self, node: NodeRef<'_>) -> Box<dyn Compute> {
        let count = node.inputs.len();
        if count == 1 || !is_single(node) {
            return Box::new(self);
        }
        let so_far = |next: usize| if next == 1 { Input(0) } else { Step(next - 2) };
        let mut steps: Vec<_> =
            (1..count).map(|next| Step::Binary(self.function, so_far(next), Input(next))).collect();
        if self.averages {
            steps.push(Step::Binary(Binary::Div, so_far(count), Constant(count as f32)));
        }
        Box::new(Vectorized(Program::new(steps)))
    }

    fn apply<T: Number>(self, cpu: &Cpu, left: &Tensor, right: &Tensor, output: &mut Tensor) -> Result<()> {
        let pair = Pair::<T>::new(cpu, left, right, output.shape())?;
        let output = output.as_mut_slice()?;
        match self.function {
            Binary::Add => pair.zip(output, |a, &b| a.plus(b)),
            Binary::Sub => pair.zip(output, |a, &b| a.minus(b)),
            Binary::Mul => pair.zip(output, |a, &b| a.times(b)),
            Binary::Div => {
                check_divisor::<T>(right).and_then(|()| pair.costing(SLOW).zip(output, |a, &b| a.over(b)))
            }
            Binary::Max => pair.zip(output, |a, &b| a.greater(b)),
            Binary::Min => pair.zip(output, |a, &b| a.lesser(b)),
            Binary::PRelu => pair.zip(output, |&a, &b| if a < T::ZERO { a.times(b) } else { a }),
        }
    }
}

impl Compute for Arithmetic {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (mut total, count) = (inputs.tensor(0)?.clone(), inputs.count());
        let (dtype, output) = (total.dtype(), outputs.tensor(0)?);
        if count == 1 {
            output.as_bytes_mut()?.copy_from_slice(total.as_bytes()?);
            return Ok(());
        }
        dispatch!(dtype, T in numbers => {
            for index in 1..count - 1 {
                let mut next = Tensor::zeros(dtype, output.shape())?;
                self.apply::<T>(cpu, &total, inputs.tensor(index)?, &mut next)?;
                total = next;
            }
            self.apply::<T>(cpu, &total, inputs.tensor(count - 1)?, output)
        })?;
        if self.averages {
            output.as_mut_slice::<f64>()?.iter_mut().for_each(|sum| *sum /= count as f64);
        }
        Ok(())
    }
}

fn check_divisor<T: Number>(divisor: &Tensor) -> Result<()> {
    if T::DTYPE.is_integer()
        && let Some(position) = divisor.as_slice::<T>()?.iter().position(|&b| b == T::ZERO)
    {
        bail!("integer division by zero: element {position} of the divisor {divisor} is 0");
    }
    Ok(())
}

impl Compute for ops::Mod {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (a, b, shape) = (inputs.tensor(0)?, inputs.tensor(1)?, outputs.shape(0)?);
        dispatch!(a.dtype(), T in numbers => {
            check_divisor::<T>(b)?;
            let remainder = |a: &T, &b: &T| if self.fmod { a.remainder(b) } else { a.modulo(b) };
            Pair::new(cpu, a, b, &shape)?.costing(SLOW).zip(outputs.slice(0)?, remainder)
        })
    }
}

impl Compute for ops::Pow {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (base, exponent, shape) = (inputs.tensor(0)?, inputs.tensor(1)?, outputs.shape(0)?);
        if base.dtype() == DType::F32 {
            let output = outputs.slice(0)?;
            if exponent.len() == 1 && simple_power(cpu, base.as_slice()?, exponent.to_f64()?, output) {
                return Ok(());
            }
            if exponent.dtype() == DType::F32 {
                return Pair::<f32>::new(cpu, base, exponent, &shape)?
                    .costing(SLOW)
                    .zip(output, |a, &b| a.powf(b));
            }
        }
        if base.dtype().is_integer() && exponent.dtype().is_integer() {
            return dispatch!(base.dtype(), T in integers => integer_power::<T>(cpu, base, exponent, outputs.tensor(0)?));
        }
        let exponent = cast(cpu, exponent, DType::F64)?;
        dispatch!(base.dtype(), T in numbers => {
            let power = |a: &T, &b: &f64| T::from_f64(a.to_f64().powf(b));
            Pair::new(cpu, base, &exponent, &shape)?.costing(SLOW).zip(outputs.slice(0)?, power)
        })
    }
}

/// Computes the power if the exponent is one that needs no logarithm.
fn simple_power(cpu: &Cpu, base: &[f32], exponent: f64, output: &mut [f32]) -> bool {
    match exponent {
        1.0 => output.copy_from_slice(base),
        2.0 => map(cpu, base, output, |x| x * x),
        3.0 => map(cpu, base, output, |x| x * x * x),
        -1.0 => map(cpu, base, output, |x| 1.0 / x),
        // Unlike the square root, the power is positive at -0 and at negative infinity.
        0.5 => map(cpu, base, output, |x| if x == f32::NEG_INFINITY { -x } else { x.sqrt() + 0.0 }),
        _ => return false,
    }
    true
}

/// A negative power is the quotient of 1 by the positive one, which makes that of 0 an error.
fn integer_power<T: Number>(cpu: &Cpu, base: &Tensor, exponent: &Tensor, output: &mut Tensor) -> Result<()> {
    let (is_signed, exponent) = (exponent.dtype() != DType::U64, cast(cpu, exponent, DType::I64)?);
    let divides_by_zero = std::sync::atomic::AtomicBool::new(false);
    let pair = Pair::<T, i64>::new(cpu, base, &exponent, output.shape())?.costing(SLOW);
    pair.zip(output.as_mut_slice()?, |&base, &exponent| {
        let is_negative = is_signed && exponent < 0;
        if is_negative && base.magnitude() != T::ONE {
            divides_by_zero.fetch_or(base == T::ZERO, std::sync::atomic::Ordering::Relaxed);
            return T::ZERO;
        }
        let (mut power, mut square, mut bits) = (T::ONE, base, exponent as u64);
        while bits > 0 {
            power = if bits & 1 == 1 { power.times(square) } else { power };
            (square, bits) = (square.times(square), bits >> 1);
        }
        power
    })?;
    ensure!(
        !divides_by_zero.into_inner(),
        "integer division by zero: a 0 in {base} is raised to a negative power"
    );
    Ok(())
}
