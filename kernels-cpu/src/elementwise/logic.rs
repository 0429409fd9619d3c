//! Comparisons, and operators on Booleans and bits. Booleans are read and written as the bytes 0 and 1.

use sardonyx_ir::OpKind;

use super::loops::Pair;
use super::{Number, cast, map};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    use OpKind::*;
    for kind in [Equal, Less, LessOrEqual, Greater, GreaterOrEqual] {
        table.enter(kind, Box::new(move |_, _| Ok(Box::new(Comparison(kind)))));
    }
    for (bitwise, logical) in [(BitwiseAnd, And), (BitwiseOr, Or), (BitwiseXor, Xor)] {
        for kind in [bitwise, logical] {
            table.enter(kind, Box::new(move |_, _| Ok(Box::new(Bitwise(logical)))));
        }
    }
    table.direct::<ops::BitShift>();
    table.direct::<ops::Not>();
    table.direct::<ops::BitwiseNot>();
    table.direct::<ops::IsNaN>();
    table.direct::<ops::IsInf>();
}

struct Comparison(OpKind);

impl Compute for Comparison {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let swaps = usize::from(matches!(self.0, OpKind::Greater | OpKind::GreaterOrEqual));
        let (a, b, shape) = (inputs.tensor(swaps)?, inputs.tensor(1 - swaps)?, outputs.shape(0)?);
        let output = outputs.tensor(0)?.as_bytes_mut()?;
        match a.dtype() {
            DType::Bool => Pair::of_bytes(cpu, a, b, &shape)?.zip(output, |a, b| u8::from(a == b)),
            DType::String => Pair::<String>::new(cpu, a, b, &shape)?.zip(output, |a, b| u8::from(a == b)),
            dtype => dispatch!(dtype, T in numbers => {
                let pair = Pair::<T>::new(cpu, a, b, &shape)?;
                match self.0 {
                    OpKind::Equal => pair.zip(output, |a, b| u8::from(a == b)),
                    OpKind::Less | OpKind::Greater => pair.zip(output, |a, b| u8::from(a < b)),
                    _ => pair.zip(output, |a, b| u8::from(a <= b)),
                }
            }),
        }
    }
}

/// `And`, `Or` or `Xor`, on each bit.
struct Bitwise(OpKind);

impl Compute for Bitwise {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (a, b, shape) = (inputs.tensor(0)?, inputs.tensor(1)?, outputs.shape(0)?);
        macro_rules! combine {
            ($pair:expr, $output:expr) => {
                match self.0 {
                    OpKind::And => $pair.zip($output, |a, b| a & b),
                    OpKind::Or => $pair.zip($output, |a, b| a | b),
                    _ => $pair.zip($output, |a, b| a ^ b),
                }
            };
        }
        if a.dtype().size() == 1 {
            return combine!(Pair::of_bytes(cpu, a, b, &shape)?, outputs.tensor(0)?.as_bytes_mut()?);
        }
        dispatch!(a.dtype(), T in [i16, i32, i64, u16, u32, u64] => combine!(Pair::<T>::new(cpu, a, b, &shape)?, outputs.slice(0)?))
    }
}

impl Compute for ops::BitShift {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (a, b, shape) = (inputs.tensor(0)?, inputs.tensor(1)?, outputs.shape(0)?);
        dispatch!(a.dtype(), T in integers => {
            Pair::<T>::new(cpu, a, b, &shape)?.zip(outputs.slice(0)?, |a, &b| {
                let count = u32::try_from(i128::from(b)).unwrap_or(u32::MAX);
                match self.direction {
                    ops::ShiftDirection::Left => a.unbounded_shl(count),
                    ops::ShiftDirection::Right => a.unbounded_shr(count),
                }
            })
        })
    }
}

fn flip(cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>, bits: u8) -> Result<()> {
    map(cpu, inputs.tensor(0)?.as_bytes()?, outputs.tensor(0)?.as_bytes_mut()?, |byte| byte ^ bits);
    Ok(())
}

impl Compute for ops::Not {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        flip(cpu, inputs, outputs, 1)
    }
}

impl Compute for ops::BitwiseNot {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        flip(cpu, inputs, outputs, u8::MAX)
    }
}

/// Marks the elements that are NaN, negative infinity and positive infinity, as far as each is wanted.
fn classify(cpu: &Cpu, x: &Tensor, [nan, negative, positive]: [bool; 3], output: &mut Tensor) -> Result<()> {
    let x = if x.dtype() == DType::F64 { x.clone() } else { cast(cpu, x, DType::F32)? };
    dispatch!(x.dtype(), T in floats => {
        let is_wanted = |x: T| (nan & x.is_nan()) | (negative & (x == T::LOWEST)) | (positive & (x == T::HIGHEST));
        map(cpu, x.as_slice()?, output.as_bytes_mut()?, |x| u8::from(is_wanted(x)));
        Ok(())
    })
}

impl Compute for ops::IsNaN {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        classify(cpu, inputs.tensor(0)?, [true, false, false], outputs.tensor(0)?)
    }
}

impl Compute for ops::IsInf {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        classify(
            cpu,
            inputs.tensor(0)?,
            [false, self.detect_negative, self.detect_positive],
            outputs.tensor(0)?,
        )
    }
}
