//! Lowered forms on quantized tensors.
//!
//! The inputs of an integer product or convolution are the bytes, the weights, a bias in `f32`, the zero point of the
//! bytes, those of the weights, the scales of the sums, the result's scale and zero point, and then the epilogue's.
//! It gives `epilogue(sums * scales + bias)`, quantized if the result has parameters.

use super::{check_epilogue, shape_with_epilogue, with_channels_last};
use crate::ops::prelude::*;
use crate::ops::quantize::{byte_type, check_single, one_of};

/// Where the inputs of [`IntegerProduct`] and [`IntegerConv`] are.
pub mod integer_inputs {
    /// One value for each channel.
    pub const BIAS: usize = 2;
    /// The zero point of the first input.
    pub const ZERO_POINT: usize = 3;
    /// One value, or one for each channel.
    pub const WEIGHT_ZERO_POINTS: usize = 4;
    /// One value, or one for each channel.
    pub const SCALES: usize = 5;
    /// The scale of a quantized result, which its zero point follows.
    pub const RESULT: usize = 6;
    /// The first input that the epilogue may read.
    pub const EPILOGUE: usize = 8;
}
use integer_inputs::*;

operator! {
    /// A [`MatMulInteger`] with one matrix, whose axes may be exchanged, scaled and followed by an epilogue.
    IntegerProduct(LOWERED, since 1, inputs 2..) { transpose_b: bool = false, epilogue: Formula = Formula::default() }
}

operator! {
    /// A [`ConvInteger`] from and to `[batch, ..., channels]`, scaled and followed by an epilogue.
    IntegerConv(LOWERED, since 1, inputs 2..) { conv: Conv, epilogue: Formula = Formula::default() }
}

fn integer_types(operands: &Operands<'_>, epilogue: &Formula) -> Result<Types> {
    check_epilogue(operands, epilogue, EPILOGUE)?;
    byte_type(operands, 0, ZERO_POINT)?;
    byte_type(operands, 1, WEIGHT_ZERO_POINTS)?;
    one_of(operands, SCALES, &[DType::F32])?;
    operands.common_dtype([SCALES, BIAS].into_iter().chain(EPILOGUE..operands.count()))?;
    let is_quantized = operands.has(RESULT) || operands.has(RESULT + 1);
    Ok([if is_quantized { quantized_type(operands, RESULT)? } else { DType::F32 }.into()].into())
}

fn integer_shape(operands: &Operands<'_>, shape: Shape) -> Inferred {
    check_single(operands, [ZERO_POINT, RESULT, RESULT + 1])?;
    for index in [WEIGHT_ZERO_POINTS, SCALES].into_iter().filter(|&index| operands.has(index)) {
        check_broadcasts_to(
            "a parameter of the channels",
            operands.shape(index)?,
            &shape[shape.len() - 1..],
        )?;
    }
    shape_with_epilogue(operands, shape, EPILOGUE)
}

/// The type of the bytes that the scale at this position, and the zero point after it, are for.
fn quantized_type(operands: &Operands<'_>, scale: usize) -> Result<DType> {
    one_of(operands, scale, &[DType::F32])?;
    byte_type(operands, scale + 1, scale + 1)
}

impl Operator for IntegerProduct {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        integer_types(operands, &self.epilogue)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let b = operands.dims::<2>(1)?;
        integer_shape(operands, product_shape(operands.shape(0)?, &b, [false, self.transpose_b])?)
    }
}

impl Operator for IntegerConv {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        integer_types(operands, &self.epilogue)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let weights = operands.shape(1)?;
        integer_shape(operands, with_channels_last(operands, |dims| self.conv.result_shape(dims, weights))?)
    }
}

operator! {
    /// A [`MatMulNBits`], then an epilogue that reads the inputs after those of the product.
    BlockwiseProduct(LOWERED, since 1, inputs 3..) {
        product: MatMulNBits,
        /// The float of 8 bits that each byte of the weights is, unless they are integers.
        codes: OptionalType = OptionalType(None),
        epilogue: Formula = Formula::default(),
    }
}

impl BlockwiseProduct {
    /// The position of the bias, which the inputs of the epilogue follow.
    pub const BIAS: usize = 5;

    /// The product alone.
    pub fn plain(product: MatMulNBits) -> Self {
        Self { product, codes: OptionalType(None), epilogue: Formula::default() }
    }
}

impl Operator for BlockwiseProduct {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        check_epilogue(operands, &self.epilogue, Self::BIAS + 1)?;
        operands.common_dtype([0].into_iter().chain(Self::BIAS..operands.count()))?;
        if let Some(codes) = self.codes.0 {
            let is_byte =
                crate::Minifloat::of(codes).is_some() && [codes.bits(), self.product.bits] == [8; 2];
            ensure!(is_byte, Model, "weights of {} bits cannot be {codes}", self.product.bits);
            ensure!(!operands.has(3), Model, "weights of type {codes} take no zero points");
        }
        self.product.types(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let shape = self.product.shapes(operands)?.0.pop().flatten().ok_or(Stop::Unknown)?;
        super::check_epilogue_shapes(operands, &shape, Self::BIAS + 1)?;
        Ok(shape.into())
    }
}

operator! {
    /// A [`QLinearAdd`] of two tensors of one shape, whose real sum is clipped.
    QuantizedAdd(LOWERED, since 1, inputs 8..=8) { min: f32 = f32::NEG_INFINITY, max: f32 = f32::INFINITY }
}

/// The result's type, for `count` tensors of bytes that are each followed by their parameters, and then the result's.
fn requantized_type(operands: &Operands<'_>, count: usize) -> Result<Types> {
    for tensor in (0..3 * count).step_by(3) {
        quantized_type(operands, tensor + 1)?;
        operands.common_dtype([tensor, tensor + 2])?;
    }
    Ok([quantized_type(operands, 3 * count)?.into()].into())
}

impl Operator for QuantizedAdd {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        requantized_type(operands, 2)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        check_single(operands, [1, 2, 4, 5, 6, 7])?;
        let shape = operands.shape(0)?;
        operands.expect_shape("the second term", 3, shape)?;
        Ok(shape.into())
    }
}

operator! {
    /// A [`ChannelsLastPool`] of bytes, which their scale and zero point follow, and then the result's.
    QuantizedPool(LOWERED, since 1, inputs 5..=5) { pool: ChannelsLastPool }
}

impl Operator for QuantizedPool {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        requantized_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        check_single(operands, 1..5)?;
        self.pool.shapes(operands)
    }
}
