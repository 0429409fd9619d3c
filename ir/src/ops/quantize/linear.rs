//! Conversion between real numbers and multiples of a scale.

use super::one_of;
use crate::ops::prelude::*;

/// An attribute that names an element type, or is 0 to leave it to the operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OptionalType(pub Option<DType>);

impl Field for OptionalType {
    fn take(name: &str, attributes: &mut Attributes) -> Result<Option<Self>> {
        if attributes.get(name) == Some(&Attribute::Int(0)) {
            attributes.remove(name);
        }
        Ok(Some(Self(DType::take(name, attributes)?)))
    }

    fn put(&self, name: &str, attributes: &mut Attributes) {
        self.0.put(name, attributes);
    }
}

operator! {
    /// `x / scale + zero_point`, rounded and saturated. The two parameters hold for the whole tensor, for each
    /// position along `axis`, or for each `block_size` positions along it.
    QuantizeLinear(since 10, inputs 2..=3) {
        axis: i64 = 1,
        block_size: usize = 0,
        output_dtype: OptionalType = OptionalType(None),
        precision: OptionalType = OptionalType(None),
        saturate: bool = true,
    }
}

impl Operator for QuantizeLinear {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        use DType::*;
        one_of(operands, 0, &[F32, F16, BF16, I32])?;
        one_of(operands, 1, &[F32, F16, BF16, I32, F8E8M0])?;
        let of_zero_point = operands.has(2).then(|| operands.dtype(2)).transpose()?;
        let dtype = self.output_dtype.0.or(of_zero_point).unwrap_or(U8);
        if let Some(other) = of_zero_point {
            ensure!(other == dtype, "`output_dtype` is {dtype}, but the zero point is of type {other}");
        }
        ensure!(is_quantized(dtype), "cannot quantize to {dtype}");
        if let Some(precision) = self.precision.0 {
            ensure!(
                matches!(precision, F64 | F32 | F16 | BF16),
                "cannot divide with the precision of {precision}"
            );
        }
        Ok([dtype.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        scaled_shape(operands, self.axis, self.block_size)
    }
}

operator! {
    /// `(x - zero_point) * scale`, with parameters as in [`QuantizeLinear`].
    DequantizeLinear(since 10, inputs 2..=3) {
        axis: i64 = 1,
        block_size: usize = 0,
        output_dtype: OptionalType = OptionalType(None),
    }
}

impl Operator for DequantizeLinear {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        use DType::*;
        let (from, scale) = (operands.common_dtype([0, 2])?, one_of(operands, 1, &[F32, F16, BF16, F8E8M0])?);
        ensure!(is_quantized(from), "cannot dequantize {from}");
        let to = self.output_dtype.0.unwrap_or(scale);
        ensure!(
            to == F32 || to.is_half(),
            "cannot dequantize to {to}: `output_dtype` must be f32, f16 or bf16"
        );
        Ok([to.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        scaled_shape(operands, self.axis, self.block_size)
    }
}

fn is_quantized(dtype: DType) -> bool {
    crate::Minifloat::of(dtype).is_some() || (dtype.is_integer() && dtype.bits() <= 16) || dtype == DType::I32
}

/// The first operand's shape, which the scale and the zero point must fit.
pub(super) fn scaled_shape(operands: &Operands<'_>, axis: i64, block_size: usize) -> Inferred {
    let (dims, scale) = (operands.shape(0)?, operands.fact(1)?);
    let count = scale.element_count();
    if let Ok(zero_point) = operands.fact(2) {
        let fits = !zero_point.element_count().differs_from(&count);
        ensure!(fits, "the scale {scale} and the zero point {zero_point} must have one shape");
    }
    if let Some(actual) = scale.dims().filter(|_| count.differs_from(&Dim::ONE)) {
        let at = resolve_axis(axis, dims.len())?;
        let blocks =
            |(other, dim): (usize, &Dim)| if other == at { dim.div_ceil(block_size) } else { dim.clone() };
        let expected: Shape = if block_size == 0 {
            smallvec![dims[at].clone()]
        } else {
            dims.iter().enumerate().map(blocks).collect()
        };
        let fits =
            actual.len() == expected.len() && !actual.iter().zip(&expected).any(|(a, b)| a.differs_from(b));
        ensure!(
            fits,
            "the scale is {scale}, but must have shape {expected:?} for axis {axis} of {}",
            operands.fact(0)?
        );
    }
    Ok(dims.into())
}

operator! {
    /// Quantizes to `u8` over the range of the values and zero, and also gives the scale and the zero point.
    DynamicQuantizeLinear(since 11, inputs 1..=1)
}

impl Operator for DynamicQuantizeLinear {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![DType::U8.into(), one_of(operands, 0, &[DType::F32])?.into(), DType::U8.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok([operands.fact(0)?.shape.clone(), Some(Shape::new()), Some(Shape::new())].into_iter().collect())
    }
}
