//! Products and convolutions of bytes, whose sums are exact until they wrap in 32 bits.

use super::{
    along_axis, as_scalar, byte_type, check_single, decomposition, dequantize, one_of, quantize, requantize,
};
use crate::ops::prelude::*;

operator! {
    /// The [`MatMul`] of two operands less their zero points, which may differ by row of the first and by column of
    /// the second.
    MatMulInteger(since 10, inputs 2..=4)
}

fn integer_sums(operands: &Operands<'_>) -> Result<Types> {
    byte_type(operands, 0, 2)?;
    byte_type(operands, 1, 3)?;
    Ok([DType::I32.into()].into())
}

impl Operator for MatMulInteger {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        integer_sums(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        scaled_product_shape(operands, &[0, 2], &[1, 3])
    }
}

/// The shape of a matrix product. Each list has the index of a factor, and then those of its parameters.
pub(super) fn scaled_product_shape(operands: &Operands<'_>, left: &[usize], right: &[usize]) -> Inferred {
    for (indices, from_end) in [(left, 1), (right, 2)] {
        // A parameter is the same all along the axis that is summed over.
        let mut widest = Shape::from(operands.shape(indices[0])?);
        let summed = widest.len().saturating_sub(from_end);
        widest.iter_mut().skip(summed).take(1).for_each(|dim| *dim = Dim::ONE);
        for dims in indices[1..].iter().filter_map(|&index| operands.shape(index).ok()) {
            let is_by_row = from_end == 1 && dims.len() == 1 && widest.len() > 1;
            check_broadcasts_to(
                "a scale or zero point",
                dims,
                &widest[..widest.len() - usize::from(is_by_row)],
            )?;
        }
    }
    Ok(product_shape(operands.shape(left[0])?, operands.shape(right[0])?, [false; 2])?.into())
}

operator! {
    /// The matrix product of two quantized operands, quantized. Each comes with its scale and its zero point.
    QLinearMatMul(since 10, inputs 8..=8)
}

impl Operator for QLinearMatMul {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        for factor in [[0, 2], [3, 5]] {
            operands.common_dtype(factor)?;
        }
        Ok([operands.dtype(7)?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        check_single(operands, [6, 7])?;
        scaled_product_shape(operands, &[0, 1, 2], &[3, 4, 5])
    }

    decomposition!(|self, graph, node| {
        let (a, b) = (node.required(0)?, node.required(3)?);
        if graph.dtype(a)?.is_integer() && graph.dtype(b)?.is_integer() {
            let sums = graph.apply(MatMulInteger, [0, 3, 2, 5].map(|index| node.input(index)))?;
            let scales = factor_scales(graph, node.required(1)?, node.required(4)?)?;
            requantize(graph, node, sums, scales, 6)
        } else {
            let factors = [dequantize_factor(graph, node, 0, 1)?, dequantize_factor(graph, node, 3, 0)?];
            let product = graph.apply(MatMul, factors)?;
            quantize(graph, node, product, 6)
        }
    });
}

/// The scales of the rows and of the columns, shaped to broadcast to the product.
pub(super) fn factor_scales(graph: &mut Graph, rows: ValueId, columns: ValueId) -> Result<[ValueId; 2]> {
    Ok([along_axis(graph, rows, 1)?, along_axis(graph, columns, 0)?])
}

/// The `f32` values of a factor whose parameters, if they are vectors, run along the axis that `ones` others follow.
fn dequantize_factor(graph: &mut Graph, node: &Node, first: usize, ones: usize) -> Result<ValueId> {
    if graph.fact(node.required(first + 1)?).element_count() == 1 {
        return dequantize(graph, node, first);
    }
    let [x, scale, zero_point] = [0, 1, 2].map(|offset| {
        let value = graph.cast(node.required(first + offset)?, DType::F32)?;
        if offset == 0 { Ok(value) } else { along_axis(graph, value, ones) }
    });
    let centred = graph.apply(Sub, [x?, zero_point?])?;
    graph.apply(Mul, [centred, scale?])
}

operator! {
    /// The [`Conv`] of an input and weights less their zero points; the latter's may differ by filter.
    ConvInteger(since 10, inputs 2..=4) { window: Window = Window::default(), group: usize = 1 }
}

impl Operator for ConvInteger {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        integer_sums(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        check_single(operands, [2])?;
        filtered_shape(operands, &Conv { window: self.window.clone(), group: self.group }, 1, &[3])
    }

    // Doubles hold every sum exactly.
    decomposition!(|self, graph, node| {
        let ones = graph.dims(node.required(1)?)?.len().saturating_sub(1);
        let [x, weights] = [0, 1].map(|index| {
            let value = graph.cast(node.required(index)?, DType::F64)?;
            let Some(zero_point) = node.input(index + 2) else { return Ok(value) };
            let zero_point = graph.cast(zero_point, DType::F64)?;
            let zero_point =
                if index == 0 { as_scalar(graph, zero_point) } else { along_axis(graph, zero_point, ones) }?;
            graph.apply(Sub, [value, zero_point])
        });
        let sums = graph.apply(Conv { window: self.window.clone(), group: self.group }, [x?, weights?])?;
        let sums = graph.cast(sums, DType::I64)?;
        graph.cast(sums, DType::I32)
    });
}

/// The shape of a convolution, whose operands at `by_filter` have one value, or one for each filter.
fn filtered_shape(operands: &Operands<'_>, conv: &Conv, weights: usize, by_filter: &[usize]) -> Inferred {
    let shape = conv.result_shape(operands.shape(0)?, operands.shape(weights)?)?;
    for &index in by_filter.iter().filter(|&&index| operands.has(index)) {
        if let Ok(dims) = operands.shape(index) {
            check_broadcasts_to("a parameter of the filters", dims, &shape[1..2])?;
        }
    }
    Ok(shape.into())
}

operator! {
    /// The convolution of a quantized input with quantized weights, plus a bias in `i32`, quantized.
    QLinearConv(since 10, inputs 8..=9) { window: Window = Window::default(), group: usize = 1 }
}

impl Operator for QLinearConv {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        byte_type(operands, 0, 2)?;
        byte_type(operands, 3, 5)?;
        operands.has(8).then(|| one_of(operands, 8, &[DType::I32])).transpose()?;
        Ok([byte_type(operands, 7, 7)?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        check_single(operands, [1, 2, 6, 7])?;
        filtered_shape(operands, &Conv { window: self.window.clone(), group: self.group }, 3, &[4, 5, 8])
    }

    decomposition!(|self, graph, node| {
        let conv = ConvInteger { window: self.window.clone(), group: self.group };
        let mut sums = graph.apply(conv, [0, 3, 2, 5].map(|index| node.input(index)))?;
        let spatial_rank = graph.dims(node.required(3)?)?.len().saturating_sub(2);
        if let Some(bias) = node.input(8) {
            let bias = along_axis(graph, bias, spatial_rank)?;
            sums = graph.apply(Add, [sums, bias])?;
        }
        let scales =
            [as_scalar(graph, node.required(1)?)?, along_axis(graph, node.required(4)?, spatial_rank)?];
        requantize(graph, node, sums, scales, 6)
    });
}
