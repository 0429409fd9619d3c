//! How much arithmetic an operator is, for profiles and summaries.

use super::Op;
use crate::Lengths;

impl Op {
    /// The multiply-adds of a product, convolution or attention computed directly; none for other operators.
    ///
    /// The shapes are those of the operands, empty for one that is left out, and of the first result.
    pub fn multiply_adds(&self, operands: &[Lengths], result: &[usize]) -> u64 {
        let shape = |operand: usize| operands.get(operand).map_or(&[][..], |shape| shape);
        let count =
            |shape: &[usize]| shape.iter().fold(1u64, |count, &length| count.saturating_mul(length as u64));
        let from_end =
            |operand, axis| shape(operand).iter().nth_back(axis).map_or(0, |&length| length as u64);
        let filter = |operand| count(shape(operand).get(1..).unwrap_or_default());
        let (elements, depth) = match self {
            Self::MatMul(_)
            | Self::MatMulInteger(_)
            | Self::QLinearMatMul(_)
            | Self::IntegerProduct(_)
            | Self::BlockwiseProduct(_)
            | Self::MatMulNBits(_)
            | Self::MatMulIntegerToFloat(_)
            | Self::DynamicQuantizeMatMul(_) => (result, from_end(0, 0)),
            Self::QGemm(op) => (result, from_end(0, op.transA.into())),
            Self::Gemm(op) => (result, from_end(0, op.transA.into())),
            Self::Product(op) => (result, from_end(0, op.transpose_a.into())),
            Self::Conv(_) | Self::ChannelsLastConv(_) | Self::ConvInteger(_) | Self::IntegerConv(_) => {
                (result, filter(1))
            }
            Self::ConvChain(chain) => return chain.multiply_adds(operands).unwrap_or(0),
            Self::QLinearConv(_) => (result, filter(3)),
            Self::ConvTranspose(_) | Self::ChannelsLastConvTranspose(_) => (shape(0), filter(1)),
            // For each element of the result, one for the score and one for the value of each key.
            Self::FusedAttention(_) | Self::Attention(_) => (result, 2 * (from_end(1, 1) + from_end(4, 1))),
            _ => return 0,
        };
        count(elements).saturating_mul(depth)
    }
}
