//! `Product`, `MatMul` and `Gemm`.

use super::epilogue::Epilogue;
use super::form::{Form, Loader, Matrices, Sizes, least_count};
use super::layout::{Factor, Layout};
use super::terms::chunk_terms;
use super::{gemm, known_length, takes_floats};
use crate::prelude::*;
use crate::{Matrix, Problem};

pub(super) fn register(table: &mut Table) {
    table.add(lowered).only_if(|node, _| takes_floats(node));
    table
        .add(|_: &ops::MatMul, setup| lowered(&ops::Product::default(), setup))
        .only_if(|node, _| takes_floats(node));
    table
        .add(|op: &ops::Gemm, setup| {
            let form = MatMul::of_floats(setup, [op.transA, op.transB])?;
            let epilogue = Epilogue::of_gemm(setup, form.known_columns(setup.node), op)?;
            gemm::prepare(setup, form, epilogue)
        })
        .only_if(|node, _| takes_floats(node));
}

fn lowered(op: &ops::Product, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let form = MatMul::of_floats(setup, [op.transpose_a, op.transpose_b])?;
    let epilogue = Epilogue::new(setup, form.known_columns(setup.node), 2, &op.epilogue)?;
    gemm::prepare(setup, form, epilogue)
}

/// The matrices of an operand, as `[1, matrices, kept axis, summed axis]`.
pub(super) fn matrices(shape: &[usize], sums_last: bool, dtype: DType) -> Option<Layout> {
    let layout = match *shape {
        [] => return None,
        [depth] => Layout::permuted([1, 1, 1, depth], [0, 1, 2, 3]),
        [ref batch @ .., rows, columns] => {
            let order = if sums_last { [0, 1, 2, 3] } else { [0, 1, 3, 2] };
            Layout::permuted([1, batch.iter().product(), rows, columns], order)
        }
    };
    Some(layout.in_chunks(dtype))
}

/// The layout of the matrices of an input, at the shapes of a call.
pub(super) fn matrices_of(call: &Call<'_>, input: usize, sums_last: bool, dtype: DType) -> Result<Layout> {
    matrices(call.shape(input)?, sums_last, dtype).ok_or_else(|| error!("a factor is a scalar"))
}

/// The rows of a left factor that is one tall matrix, counting a length that is not yet known as one.
pub(super) fn fewest_tall_rows(node: NodeRef<'_>) -> usize {
    node.fact(0).and_then(|left| left.dims()?.split_last()).map_or(1, |(_, rows)| least_count(rows))
}

pub(super) struct MatMul {
    dtype: DType,
    /// For each factor, whether the axis that is summed over is its last.
    sums_last: [bool; 2],
    factors: [Factor; 2],
}

impl MatMul {
    pub(super) fn new(
        setup: &mut Setup<'_>,
        [transpose_a, transpose_b]: [bool; 2],
        right: Factor,
    ) -> Result<Self> {
        let dtype = setup.input_type(0)?;
        let left = Factor::new(setup, 0, |shape| matrices(shape, !transpose_a, dtype))?;
        Ok(Self { dtype, sums_last: [!transpose_a, transpose_b], factors: [left, right] })
    }

    fn of_floats(setup: &mut Setup<'_>, transposes: [bool; 2]) -> Result<Self> {
        let dtype = setup.input_type(1)?;
        let right = Factor::new(setup, 1, |shape| matrices(shape, transposes[1], dtype))?;
        Self::new(setup, transposes, right)
    }

    fn known_columns(&self, node: NodeRef<'_>) -> Option<usize> {
        known_length(node, 1, usize::from(self.sums_last[1]))
            .filter(|_| node.fact(1).and_then(|b| b.rank()) > Some(1))
    }

    fn layouts(&self, call: &Call<'_>) -> Result<[Layout; 2]> {
        let layout = |input: usize| matrices_of(call, input, self.sums_last[input], self.dtype);
        Ok([layout(0)?, layout(1)?])
    }
}

/// For each product, which matrix it takes of a factor of the first shape, beside one of the second.
fn order(shapes: [&[usize]; 2]) -> Result<Vec<i32>> {
    let (mut order, mut count) = (vec![0], 1);
    for back in 2..shapes[0].len().max(shapes[1].len()) {
        let [own, other] = shapes.map(|shape| shape.iter().nth_back(back).copied().unwrap_or(1));
        let starts = (0..own.max(other)).map(|position| position % own * count);
        order = starts.flat_map(|start| order.iter().map(move |inner| start + inner)).collect();
        count *= own;
    }
    order.into_iter().map(int).collect()
}

impl Form for MatMul {
    fn declare(&self, source: Source) -> Source {
        source.define("LEFT", "Matrices").define("RIGHT", "Matrices")
    }

    fn fewest_rows(&self, node: NodeRef<'_>) -> usize {
        known_length(node, 0, usize::from(self.sums_last[0]))
            .filter(|_| node.fact(0).and_then(|a| a.rank()) > Some(1))
            .unwrap_or(1)
    }

    fn sizes(&self, call: &Call<'_>) -> Result<Sizes> {
        let ([left, right], length) = (self.layouts(call)?, call.inferred(0)?.1.iter().product::<usize>());
        let columns = right.lengths[2];
        // Matrices that share their right factor are one tall matrix.
        let rows = if right.lengths[1] == 1 { length / columns } else { left.lengths[2] };
        let chunks = left.padded / chunk_terms(self.dtype);
        Ok(Sizes { products: length / (rows * columns), rows, columns, chunks, are_beside: false })
    }

    fn factors(&self, call: &mut Call<'_>) -> Result<[Box<dyn Loader>; 2]> {
        let (layouts, sizes) = (self.layouts(call)?, self.sizes(call)?);
        let mut factor = |input: usize| -> Result<Box<dyn Loader>> {
            let [_, count, rows, _] = layouts[input].lengths;
            let start = self.factors[input].get(call, &layouts[input])?;
            let mut matrices = Matrices::dense(start, if count == 1 { 0 } else { rows }, sizes.chunks);
            if 1 < count && count < sizes.products {
                let order = Tensor::vector(order([call.shape(input)?, call.shape(1 - input)?])?);
                matrices.order = Some(call.table(&order)?);
            }
            Ok(Box::new(matrices))
        };
        Ok([factor(0)?, factor(1)?])
    }

    fn suits_libraries(&self) -> [bool; 2] {
        [true, false]
    }

    fn problem(&self, call: &Call<'_>, _: bool, fast_math: bool) -> Option<Problem> {
        let (layouts, sizes) = (self.layouts(call).ok()?, self.sizes(call).ok()?);
        let matrix = |input: usize| {
            let [_, count, rows, stride] = layouts[input].shape();
            let batch_stride = if count == 1 || sizes.products == 1 { 0 } else { rows * stride };
            (batch_stride == 0 || count == sizes.products).then_some(Matrix {
                is_transposed: input == 1,
                stride,
                batch_stride,
            })
        };
        Some(Problem::Product(crate::Product {
            dtype: self.dtype,
            batch: sizes.products,
            mnk: [sizes.rows, sizes.columns, layouts[0].padded],
            a: matrix(0)?,
            b: matrix(1)?,
            fast_math,
        }))
    }
}
