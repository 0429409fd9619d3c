//! Lowering of quantized models, so that bytes stay bytes and narrow weights stay narrow.
//!
//! [`rules`] makes products with real results. Once no transposition is in the way, [`result_rules`] lets them, and
//! other operators, take in the quantization that follows.

mod integer;
mod results;
mod weight_only;

use sardonyx_ir::Minifloat;

use crate::prelude::*;

pub(crate) fn rules() -> Vec<Rule> {
    integer::rules().into_iter().chain(weight_only::rules()).chain([results::moved_bytes()]).collect()
}

pub(crate) use results::rules as result_rules;

fn is_wanted(found: &Match<'_, '_>) -> Option<()> {
    found.context.backend?.capabilities().quantized_forms.then_some(())
}

fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::U8 | DType::I8)
}

/// Bytes and the `f32` values that they stand for, through one scale and one zero point.
#[derive(Clone, Copy)]
struct Conversion {
    /// What is converted.
    input: ValueId,
    scale: ValueId,
    zero_point: Option<ValueId>,
    dtype: DType,
}

impl Conversion {
    /// The `QuantizeLinear` or `DequantizeLinear`, as `kind` says, that computes `value`.
    fn of(found: &Match<'_, '_>, kind: OpKind, value: impl Into<Option<ValueId>>) -> Option<Self> {
        let node = found.node(value.into()).filter(|node| node.op.kind() == kind)?;
        let (input, scale) = (node.input(0)?, node.input(1)?);
        let (real, bytes) = match &node.op {
            Op::QuantizeLinear(op) if op.precision.0.is_some_and(|precision| precision != DType::F32) => {
                return None;
            }
            Op::QuantizeLinear(_) => (input, node.output()),
            _ => (node.output(), input),
        };
        let dtype = found.dtype(bytes).filter(|&dtype| is_byte(dtype))?;
        let is_plain = [real, scale].iter().all(|&value| found.dtype(value) == Some(DType::F32))
            && found.fact(scale)?.element_count() == 1
            && found.rank(scale)? <= 1;
        is_plain.then_some(Self { input, scale, zero_point: node.input(2), dtype })
    }

    /// The type, the scale and the zero point, if they are constant and rounding to them keeps the order of numbers.
    fn grid(&self, found: &Match<'_, '_>) -> Option<(DType, f64, f64)> {
        let scale = found.number(self.scale).filter(|scale| (1e-18..1e18).contains(scale))?;
        Some((self.dtype, scale, self.zero_point.map_or(Some(0.0), |zero| found.number(zero))?))
    }

    /// The scale and the zero point of a [`grid`](Self::grid), as operands.
    fn parameters(&self, found: &mut Match<'_, '_>) -> Option<[Option<ValueId>; 2]> {
        self.grid(found)?;
        let zero_point = self.zero_point.or_else(|| found.build(|graph| graph.scalar(self.dtype, 0.0)))?;
        Some([Some(self.scale), Some(zero_point)])
    }
}

/// The `DequantizeLinear` of constant integers of at most 8 bits or, if the back end wants them, floats of 8.
struct Weights {
    levels: ValueId,
    scales: ValueId,
    zero_points: Option<ValueId>,
    /// The axis along which the parameters differ, if they do.
    axis: Option<usize>,
    /// Zero if each position along the axis has its own.
    block_size: usize,
}

impl Weights {
    fn of(found: &Match<'_, '_>, value: ValueId) -> Option<Self> {
        let (op, node) = (found.op::<ops::DequantizeLinear>(value)?, found.node(value)?);
        node.inputs.iter().flatten().try_for_each(|&input| found.tensor(input).map(drop))?;
        let (levels, scales) = (node.constant(0)?, node.constant(1)?);
        let axis =
            if scales.len() == 1 { None } else { Some(ops::resolve_axis(op.axis, levels.rank()).ok()?) };
        let dtype = levels.dtype();
        let is_centred =
            |zeros: &Tensor| zeros.to_f64s().is_ok_and(|zeros| zeros.iter().all(|&zero| zero == 0.0));
        let is_kept = match Minifloat::of(dtype) {
            Some(_) => {
                found.context.backend?.capabilities().minifloat_weights
                    && dtype.bits() == 8
                    && node.constant(2).is_none_or(is_centred)
            }
            None => dtype.is_integer() && dtype.bits() <= 8,
        };
        (is_kept && !levels.is_empty()).then_some(Self {
            levels: node.input(0)?,
            scales: node.input(1)?,
            zero_points: node.input(2).filter(|_| dtype.is_integer()),
            axis,
            block_size: axis.map_or(0, |_| op.block_size),
        })
    }

    /// The right operand of the root, a `MatMul` or a `Gemm`, with the axis of its columns.
    fn of_product(found: &Match<'_, '_>) -> Option<(Self, usize)> {
        let gemm = found.op::<ops::Gemm>(found.output()).cloned().unwrap_or_default();
        let (mut matrix, mut is_transposed) = (found.input(1)?, gemm.transB);
        (found.rank(matrix)? == 2 && found.rank(found.input(0))? > 0).then_some(())?;
        if let Some(transpose) = found.op::<ops::Transpose>(matrix) {
            is_transposed ^= transpose.permutation(2).ok()?[0] == 1;
            matrix = found.node(matrix)?.input(0)?;
        }
        let weights = Self::of(found, matrix)?;
        found.require(!gemm.transA, "its left operand is transposed")?;
        Some((weights, usize::from(!is_transposed)))
    }
}
