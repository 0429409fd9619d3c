//! Conversion between element types.

use half::{bf16, f16};
use num_traits::AsPrimitive;
use sardonyx_ir::Minifloat;
use sardonyx_simd::convert;

use super::{Number, map, strings};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    table.direct::<ops::Cast>().takes_halves();
    table.direct::<ops::BitCast>().takes_halves();
}

impl Compute for ops::Cast {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        cast_into(cpu, self, inputs.tensor(0)?, outputs.tensor(0)?)
    }
}

impl Compute for ops::BitCast {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, output) = (inputs.tensor(0)?.as_bytes()?, outputs.tensor(0)?.as_bytes_mut()?);
        match self.to {
            DType::Bool => map(cpu, input, output, |byte| u8::from(byte != 0)),
            to => map(cpu, input, output, extend(to)),
        }
        Ok(())
    }
}

/// A tensor as another type, with the default rounding and saturation.
pub(crate) fn cast(cpu: &Cpu, input: &Tensor, to: DType) -> Result<Tensor> {
    if input.dtype() == to {
        return Ok(input.clone());
    }
    let mut output = Tensor::zeros(to, input.shape())?;
    cast_into(cpu, &ops::Cast::to(to), input, &mut output)?;
    Ok(output)
}

/// Converts to a tensor of the type `op.to` that has as many elements.
pub(crate) fn cast_into(cpu: &Cpu, op: &ops::Cast, input: &Tensor, output: &mut Tensor) -> Result<()> {
    use DType::*;
    match (input.dtype(), op.to) {
        (_, String) => strings::print(cpu, input, output.as_mut_slice()?)?,
        (String, to) => cast_into(cpu, op, &strings::parse(input, to)?, output)?,
        (from, to) if from == to => output.as_bytes_mut()?.copy_from_slice(input.as_bytes()?),
        (F16, F32) => in_parts(cpu, input, output, |x, y| convert::f16_to_f32(cpu.isa, x, y))?,
        (BF16, F32) => in_parts(cpu, input, output, |x, y| convert::bf16_to_f32(cpu.isa, x, y))?,
        (F32, F16) => in_parts(cpu, input, output, convert::f32_to_f16)?,
        (F32, BF16) => in_parts(cpu, input, output, |x, y| convert::f32_to_bf16(cpu.isa, x, y))?,
        (Bool | U2 | U4, _) => from_numbers(cpu, op, input.as_bytes()?, output)?,
        (I2 | I4, _) => from_numbers::<i8>(cpu, op, bytemuck::cast_slice(input.as_bytes()?), output)?,
        (from, F32) if from.is_float() && from.size() == 1 => {
            let values: [f32; 256] = std::array::from_fn(|code| decode(from, code as u8));
            map(cpu, input.as_bytes()?, output.as_mut_slice()?, |code| values[usize::from(code)]);
        }
        (from, _) if from.is_float() && from.size() < 4 => {
            cast_into(cpu, op, &cast(cpu, input, F32)?, output)?
        }
        (from, _) => dispatch!(from, T in numbers => from_numbers::<T>(cpu, op, input.as_slice()?, output))?,
    }
    Ok(())
}

fn in_parts<A: Element, B: Element>(
    cpu: &Cpu,
    input: &Tensor,
    output: &mut Tensor,
    convert: impl Fn(&[A], &mut [B]) + Sync,
) -> Result<()> {
    let input = input.read()?;
    cpu.pool.for_each_rows(output.as_mut_slice()?, 1, 1, |first, part| {
        convert(&input[first..][..part.len()], part)
    });
    Ok(())
}

fn from_numbers<T>(cpu: &Cpu, op: &ops::Cast, input: &[T], output: &mut Tensor) -> Result<()>
where
    T: Number + AsPrimitive<f32> + AsPrimitive<i32> + AsPrimitive<i64> + AsPrimitive<u64>,
{
    use DType::*;
    // Narrow integers keep the low bits of a wider one, so signed and unsigned types share their loops.
    let (int, long) = (AsPrimitive::<i32>::as_, AsPrimitive::<i64>::as_);
    match op.to {
        F32 => map(cpu, input, output.as_mut_slice::<f32>()?, T::as_),
        F64 => map(cpu, input, output.as_mut_slice()?, T::to_f64),
        F16 => map(cpu, input, output.as_mut_slice()?, |x| f16::from_f32(round_to_odd(x.to_f64()))),
        BF16 => map(cpu, input, output.as_mut_slice()?, |x| bf16::from_f32(round_to_odd(x.to_f64()))),
        I64 => map(cpu, input, output.as_mut_slice()?, long),
        U64 => {
            map(cpu, input, output.as_mut_slice()?, |x| if x < T::ZERO { long(x) as u64 } else { x.as_() })
        }
        I32 => map(cpu, input, output.as_mut_slice()?, int),
        U32 => map(cpu, input, output.as_mut_slice()?, |x| long(x) as u32),
        I16 | U16 => {
            map(cpu, input, output.as_bytes_mut()?.as_chunks_mut().0, |x| (int(x) as u16).to_ne_bytes())
        }
        // The specification leaves a float beyond the range open. ONNX's reference makes it 0.
        I4 | U4 | I2 | U2 if T::DTYPE.is_float() => {
            let extend = extend(op.to);
            let fits = |whole: i32| i32::from(extend(whole as u8) as i8) == whole;
            map(cpu, input, output.as_bytes_mut()?, |x| if fits(int(x)) { int(x) as u8 } else { 0 });
        }
        I8 | U8 | I4 | U4 | I2 | U2 => {
            let extend = extend(op.to);
            map(cpu, input, output.as_bytes_mut()?, |x| extend(int(x) as u8));
        }
        Bool => map(cpu, input, output.as_bytes_mut()?, |x| u8::from(x != T::ZERO)),
        F8E8M0 => map(cpu, input, output.as_bytes_mut()?, |x| encode_exponent(op, x.to_f64())),
        to => {
            let format = Minifloat::of(to).ok_or_else(|| error!("cannot cast {} to {to}", T::DTYPE))?;
            map(cpu, input, output.as_bytes_mut()?, |x| format.encode(x.to_f64(), op.saturate));
        }
    }
    Ok(())
}

/// The function that makes a byte of a type from its low bits, extending the sign of a narrow signed integer.
fn extend(dtype: DType) -> impl Fn(u8) -> u8 + Sync {
    let mask = u8::MAX >> 8usize.saturating_sub(dtype.bits());
    let sign = if matches!(dtype, DType::I2 | DType::I4) { mask / 2 + 1 } else { 0 };
    move |byte| ((byte & mask) ^ sign).wrapping_sub(sign)
}

/// An `f32` from which a second rounding gives what one rounding of `value` would.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || !nearest.is_finite() {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs())) | 1)
}

fn decode(dtype: DType, code: u8) -> f32 {
    match Minifloat::of(dtype) {
        Some(format) => format.decode(code) as f32,
        None if code == u8::MAX => f32::NAN,
        None => 2f64.powi(i32::from(code) - 127) as f32,
    }
}

/// The `f8e8m0` code of a magnitude. One below the range gets the least code, as in ONNX's reference.
fn encode_exponent(op: &ops::Cast, value: f64) -> u8 {
    const MANTISSA_BITS: u32 = 52;
    let carry = match op.round_mode {
        ops::RoundMode::Up => (1 << MANTISSA_BITS) - 1,
        ops::RoundMode::Nearest => 1 << (MANTISSA_BITS - 1),
        ops::RoundMode::Down => 0,
    };
    let code = ((value.abs().to_bits() + carry) >> MANTISSA_BITS) as i64 - 1023 + 127;
    code.clamp(0, if op.saturate && !value.is_nan() { 254 } else { 255 }) as u8
}
