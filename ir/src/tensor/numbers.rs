//! Tensors of any real type read as, and made from, plain numbers: for shapes, axes and small constants.

use half::{bf16, f16};

use super::{DType, Element, Minifloat, Tensor};
use crate::limits::collected;
use crate::{Result, bail, ensure};

impl Tensor {
    fn convert<T: Element, U>(&self, convert: impl Fn(T) -> U) -> Result<Vec<U>> {
        collected(self.read::<T>()?.iter().cloned().map(convert))
    }

    /// The elements of an integer or Boolean tensor. A `u64` past `i64::MAX` is clamped.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        match self.dtype {
            DType::I64 => self.convert::<i64, _>(|x| x),
            DType::I32 => self.convert::<i32, _>(i64::from),
            DType::I16 => self.convert::<i16, _>(i64::from),
            DType::U64 => self.convert::<u64, _>(|x| x.try_into().unwrap_or(i64::MAX)),
            DType::U32 => self.convert::<u32, _>(i64::from),
            DType::U16 => self.convert::<u16, _>(i64::from),
            DType::I8 | DType::I4 | DType::I2 => {
                collected(self.as_bytes()?.iter().map(|&x| (x as i8).into()))
            }
            DType::U8 | DType::U4 | DType::U2 | DType::Bool => {
                collected(self.as_bytes()?.iter().map(|&x| x.into()))
            }
            _ => bail!("expected integers, but got {self}"),
        }
    }

    /// The elements of a tensor of real numbers.
    pub fn to_f64s(&self) -> Result<Vec<f64>> {
        if let Some(format) = Minifloat::of(self.dtype) {
            return collected(self.as_bytes()?.iter().map(|&code| format.decode(code)));
        }
        let power_of_two =
            |&code: &u8| if code == u8::MAX { f64::NAN } else { 2f64.powi(i32::from(code) - 127) };
        match self.dtype {
            DType::F64 => self.convert::<f64, _>(|x| x),
            DType::F32 => self.convert::<f32, _>(f64::from),
            DType::F16 => self.convert::<f16, _>(f64::from),
            DType::BF16 => self.convert::<bf16, _>(f64::from),
            DType::F8E8M0 => collected(self.as_bytes()?.iter().map(power_of_two)),
            DType::U64 => self.convert::<u64, _>(|x| x as f64),
            DType::String | DType::Complex64 | DType::Complex128 => {
                bail!("expected real numbers, but got {self}")
            }
            _ => collected(self.to_i64s()?.into_iter().map(|x| x as f64)),
        }
    }

    /// The only element of an integer or Boolean tensor.
    pub fn to_i64(&self) -> Result<i64> {
        ensure!(self.len() == 1, "expected a single value, but got {self}");
        Ok(self.to_i64s()?[0])
    }

    /// The only element of a tensor of real numbers.
    pub fn to_f64(&self) -> Result<f64> {
        ensure!(self.len() == 1, "expected a single value, but got {self}");
        Ok(self.to_f64s()?[0])
    }

    fn from_codes(dtype: DType, shape: &[usize], codes: Vec<u8>) -> Result<Self> {
        Ok(Self { dtype, ..Self::new(shape, codes)? })
    }

    /// A tensor of any real type with these values; those outside an integer type's range wrap.
    pub fn from_i64s(dtype: DType, shape: &[usize], values: &[i64]) -> Result<Self> {
        let each = values.iter().copied();
        let spare_bits = 8usize.saturating_sub(dtype.bits());
        match dtype {
            DType::I64 => Self::new(shape, collected(each)?),
            DType::I32 => Self::new(shape, collected(each.map(|x| x as i32))?),
            DType::I16 => Self::new(shape, collected(each.map(|x| x as i16))?),
            DType::U64 => Self::new(shape, collected(each.map(|x| x as u64))?),
            DType::U32 => Self::new(shape, collected(each.map(|x| x as u32))?),
            DType::U16 => Self::new(shape, collected(each.map(|x| x as u16))?),
            DType::I8 | DType::I4 | DType::I2 => Self::from_codes(
                dtype,
                shape,
                collected(each.map(|x| ((x as i8) << spare_bits >> spare_bits) as u8))?,
            ),
            DType::U8 | DType::U4 | DType::U2 => Self::from_codes(
                dtype,
                shape,
                collected(each.map(|x| (x as u8) << spare_bits >> spare_bits))?,
            ),
            _ => Self::from_f64s(dtype, shape, &collected(each.map(|x| x as f64))?),
        }
    }

    /// A tensor of any real type with these values, rounded for floats and truncated for integers.
    pub fn from_f64s(dtype: DType, shape: &[usize], values: &[f64]) -> Result<Self> {
        let each = values.iter().copied();
        if let Some(format) = Minifloat::of(dtype) {
            return Self::from_codes(dtype, shape, collected(each.map(|x| format.encode(x, false)))?);
        }
        let exponent =
            |x: f64| if x.is_nan() { u8::MAX } else { (x.log2().round() + 127.0).clamp(0.0, 254.0) as u8 };
        match dtype {
            DType::F64 => Self::new(shape, collected(each)?),
            DType::F32 => Self::new(shape, collected(each.map(|x| x as f32))?),
            DType::F16 => Self::new(shape, collected(each.map(f16::from_f64))?),
            DType::BF16 => Self::new(shape, collected(each.map(bf16::from_f64))?),
            DType::F8E8M0 => Self::from_codes(dtype, shape, collected(each.map(exponent))?),
            DType::Bool => Self::new(shape, collected(each.map(|x| x != 0.0))?),
            DType::U64 => Self::new(shape, collected(each.map(|x| x as u64))?),
            DType::String | DType::Complex64 | DType::Complex128 => {
                bail!("{dtype} is not a type of real numbers")
            }
            _ => Self::from_i64s(dtype, shape, &collected(each.map(|x| x as i64))?),
        }
    }
}
