//! The operators that ONNX Runtime's quantizer writes, in terms of the standard ones.

use super::linear::scaled_shape;
use super::product::{factor_scales, scaled_product_shape};
use super::{byte_type, check_single, decomposition, dequantize, one_of, quantize, requantize, rescale};
use crate::ops::prelude::*;

macro_rules! standardized {
    ($($name:ident $onnx_name:literal $standard:ident),*) => {$(
        operator! {
            #[doc = concat!("[`", $onnx_name, "`] as it was before the standard took 16-bit and 4-bit integers.")]
            $name(MICROSOFT $onnx_name, since 1, inputs 2..=3) { axis: i64 = 1 }
        }

        impl Operator for $name {
            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                $standard::default().types(operands)
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                scaled_shape(operands, self.axis, 0)
            }

            decomposition!(|self, graph, node| {
                graph.apply($standard { axis: self.axis, ..Default::default() }, node.inputs.clone())
            });
        }
    )*};
}

standardized!(MsQuantizeLinear "QuantizeLinear" QuantizeLinear, MsDequantizeLinear "DequantizeLinear" DequantizeLinear);

/// Where the operands of a quantized form of an operator are.
struct Layout {
    /// The first tensor. Each is followed by its scale and its zero point, and then by the next.
    first: usize,
    count: usize,
    /// The result's scale, which its zero point follows.
    result: usize,
}

impl Layout {
    fn tensors(&self) -> impl Iterator<Item = usize> + use<> {
        (self.first..).step_by(3).take(self.count)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        for tensor in self.tensors() {
            byte_type(operands, tensor, tensor + 2)?;
        }
        Ok([byte_type(operands, self.first, self.result + 1)?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>, real: &Op) -> Inferred {
        let scales = self.tensors().map(|tensor| tensor + 1).chain([self.result]);
        check_single(operands, scales.flat_map(|scale| [scale, scale + 1]))?;
        let facts: Vec<_> = self.tensors().map(|tensor| operands.fact(tensor).ok()).collect();
        real.rules().shapes(&Operands::new(&facts, 1))
    }

    fn build(
        &self,
        graph: &mut Graph,
        node: &Node,
        real: impl FnOnce(&mut Graph, Vec<ValueId>) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let tensors = self.tensors().map(|tensor| dequantize(graph, node, tensor)).collect::<Result<_>>()?;
        let result = real(graph, tensors)?;
        quantize(graph, node, result, self.result)
    }
}

const UNARY: Layout = Layout { first: 0, count: 1, result: 3 };
const BINARY: Layout = Layout { first: 0, count: 2, result: 6 };

/// Each entry gives the layout for a number of operands, and the operator on real numbers.
macro_rules! quantized {
    ($(
        $(#[$doc:meta])* $name:ident($($inputs:tt)+) $({ $($fields:tt)+ })?: |$op:pat_param, $count:pat_param| $layout:expr, $real:expr;
    )*) => {$(
        operator! { $(#[$doc])* $name(MICROSOFT, since 1, inputs $($inputs)+) $({ $($fields)+ })? }

        impl $name {
            fn parts(&self, $count: usize) -> (Layout, Op) {
                let $op = self;
                ($layout, $real.into())
            }
        }

        impl Operator for $name {
            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                self.parts(operands.count()).0.types(operands)
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                let (layout, real) = self.parts(operands.count());
                layout.shapes(operands, &real)
            }

            decomposition!(|self, graph, node| {
                let (layout, real) = self.parts(node.inputs.len());
                layout.build(graph, node, |graph, tensors| graph.apply(real, tensors))
            });
        }
    )*};
}

quantized! {
    /// [`Add`] on quantized tensors.
    QLinearAdd(2..=8): |_, _| BINARY, Add;
    /// [`Mul`] on quantized tensors.
    QLinearMul(2..=8): |_, _| BINARY, Mul;
    /// [`Sigmoid`] on a quantized tensor.
    QLinearSigmoid(2..=5): |_, _| UNARY, Sigmoid;
    /// [`LeakyRelu`] on a quantized tensor.
    QLinearLeakyRelu(2..=5) { alpha: f32 = 0.01 }: |op, _| UNARY, LeakyRelu { alpha: op.alpha };
    /// [`Concat`] on quantized tensors, which come after the result's parameters.
    QLinearConcat(4..) { axis: i64 }: |op, count| Layout { first: 2, count: count / 3, result: 0 }, Concat { axis: op.axis };
}

/// Each entry gives the pooling on real numbers with the channels first.
macro_rules! poolings {
    ($($(#[$doc:meta])* $name:ident { $($fields:tt)* }: |$op:pat_param| $real:expr;)*) => {$(
        operator! { $(#[$doc])* $name(MICROSOFT, since 1, inputs 2..=5) { channels_last: bool = false, $($fields)* } }

        impl Operator for $name {
            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                UNARY.types(operands)
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                let $op = self;
                pooled_shape(operands, &$real, self.channels_last)
            }

            decomposition!(|self, graph, node| {
                let $op = self;
                UNARY.build(graph, node, |graph, x| pool(graph, $real.into(), x[0], self.channels_last))
            });
        }
    )*};
}

poolings! {
    /// [`GlobalAveragePool`] on a quantized tensor.
    QLinearGlobalAveragePool {}: |_| GlobalAveragePool;
    /// [`AveragePool`] on a quantized tensor.
    QLinearAveragePool { window: Window, ceil_mode: bool = false, count_include_pad: bool = false }:
        |op| AveragePool { window: op.window.clone(), ceil_mode: op.ceil_mode, count_include_pad: op.count_include_pad };
}

fn pooled_shape(operands: &Operands<'_>, real: &dyn Operator, channels_last: bool) -> Inferred {
    check_single(operands, 1..5)?;
    let mut dims = Shape::from(operands.shape(0)?);
    ensure!(dims.len() > 2, "the input {} has no spatial axis", operands.fact(0)?);
    dims[1..].rotate_right(channels_last.into());
    let mut shapes = real.shapes(&Operands::new(&[Some(&Fact::new(DType::F32, dims))], 1))?;
    shapes.0.iter_mut().flatten().for_each(|shape| shape[1..].rotate_left(channels_last.into()));
    Ok(shapes)
}

fn pool(graph: &mut Graph, real: Op, x: ValueId, channels_last: bool) -> Result<ValueId> {
    if !channels_last {
        return graph.apply(real, [x]);
    }
    let last = graph.dims(x)?.len() as i64 - 1;
    let x = graph.apply(Transpose { perm: Some([0, last].into_iter().chain(1..last).collect()) }, [x])?;
    let pooled = graph.apply(real, [x])?;
    graph.apply(Transpose { perm: Some([0].into_iter().chain(2..=last).chain([1]).collect()) }, [pooled])
}

operator! {
    /// [`MatMulInteger`] times both scales, plus a bias. The operands are the factors, their scales, their zero
    /// points and the bias.
    MatMulIntegerToFloat(MICROSOFT, since 1, inputs 4..=7)
}

impl Operator for MatMulIntegerToFloat {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        byte_type(operands, 0, 4)?;
        byte_type(operands, 1, 5)?;
        one_of(operands, 2, &[DType::F32, DType::F16])?;
        Ok([operands.common_dtype([2, 3, 6])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        scaled_product_shape(operands, &[0, 2, 4], &[1, 3, 5])
    }

    decomposition!(|self, graph, node| {
        let sums = graph.apply(MatMulInteger, [0, 1, 4, 5].map(|index| node.input(index)))?;
        real_product(graph, node, sums, [node.required(2)?, node.required(3)?], node.input(6))
    });
}

fn real_product(
    graph: &mut Graph,
    node: &Node,
    sums: ValueId,
    [rows, columns]: [ValueId; 2],
    bias: Option<ValueId>,
) -> Result<ValueId> {
    let scales = factor_scales(graph, rows, columns)?;
    let mut product = rescale(graph, sums, scales, None)?;
    if let Some(bias) = bias {
        let bias = graph.cast(bias, DType::F32)?;
        product = graph.apply(Add, [product, bias])?;
    }
    graph.cast(product, graph.dtype(node.output())?)
}

operator! {
    /// [`MatMulIntegerToFloat`] after [`DynamicQuantizeLinear`] of the first factor. The second is followed by its
    /// scale, its zero point and a bias.
    DynamicQuantizeMatMul(MICROSOFT, since 1, inputs 3..=5)
}

impl Operator for DynamicQuantizeMatMul {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        byte_type(operands, 1, 3)?;
        one_of(operands, 0, &[DType::F32])?;
        Ok([operands.common_dtype([0, 2, 4])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        scaled_product_shape(operands, &[0], &[1, 2, 3])
    }

    decomposition!(|self, graph, node| {
        let quantized = graph.add(DynamicQuantizeLinear, [node.input(0)], 3)?;
        let [a, scale, zero_point] = [0, 1, 2].map(|index| graph.node(quantized).outputs[index]);
        let sums = graph.apply(MatMulInteger, [Some(a), node.input(1), Some(zero_point), node.input(3)])?;
        real_product(graph, node, sums, [scale, node.required(2)?], node.input(4))
    });
}

operator! {
    /// `alpha * (A * B + C)` for quantized matrices and a bias in `i32`; quantized if the result has parameters.
    #[allow(non_snake_case, reason = "the names are the specification's")]
    QGemm(MICROSOFT, since 1, inputs 6..=9) { alpha: f32 = 1.0, transA: bool = false, transB: bool = false }
}

impl Operator for QGemm {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        byte_type(operands, 0, 2)?;
        byte_type(operands, 3, 5)?;
        ensure!(
            operands.has(7) == operands.has(8),
            "the result's scale and zero point must be given together"
        );
        Ok([if operands.has(8) { byte_type(operands, 8, 8)? } else { DType::F32 }.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        check_single(operands, [1, 2, 7, 8])?;
        let gemm = Gemm { transA: self.transA, transB: self.transB, ..Gemm::default() };
        gemm.shapes(&Operands::new(&[0, 3, 6].map(|index| operands.fact(index).ok()), 1))
    }

    decomposition!(|self, graph, node| {
        let [a, b] = [(0, self.transA), (3, self.transB)].map(|(index, transposed)| {
            if transposed {
                graph.apply(Transpose::default(), [node.input(index)])
            } else {
                node.required(index)
            }
        });
        let mut sums = graph.apply(MatMulInteger, [a?, b?, node.required(2)?, node.required(5)?])?;
        if let Some(bias) = node.input(6) {
            sums = graph.apply(Add, [sums, bias])?;
        }
        let alpha = graph.scalar(DType::F32, self.alpha.into())?;
        let rows = graph.apply(Mul, [alpha, node.required(1)?])?;
        let scales = factor_scales(graph, rows, node.required(4)?)?;
        if node.input(7).is_some() {
            requantize(graph, node, sums, scales, 7)
        } else {
            rescale(graph, sums, scales, None)
        }
    });
}
