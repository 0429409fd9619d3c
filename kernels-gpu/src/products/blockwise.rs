//! Products with weights of a few bits, which stay packed on the device.

use sardonyx_ir::ops::{BlockwiseProduct, MatMulNBits};

use super::epilogue::Epilogue;
use super::form::{Form, Loader, Matrices, Sizes};
use super::gemm;
use super::layout::Factor;
use super::matmul::{fewest_tall_rows, matrices, matrices_of};
use super::terms::chunk_terms;
use crate::formula::{MINIFLOATS, minifloat_type};
use crate::prelude::*;

const ZERO_POINTS: usize = 3;
const BLOCK_OF_ROW: usize = 4;

pub(super) fn register(table: &mut Table) {
    table.add(prepare).only_if(|node, _| match &node.op {
        ops::Op::BlockwiseProduct(op) => supports(&op.product, node),
        _ => false,
    });
    table.add(|op: &MatMulNBits, setup| prepare(&BlockwiseProduct::plain(op.clone()), setup)).only_if(
        |node, _| match &node.op {
            ops::Op::MatMulNBits(op) => supports(op, node),
            _ => false,
        },
    );
}

/// Whether the weights are sure to be there, and each of their blocks is a run of rows.
fn supports(op: &MatMulNBits, node: NodeRef<'_>) -> bool {
    let is_in_order = |blocks: Vec<i64>| {
        blocks.iter().take(op.K).enumerate().all(|(row, &block)| block == (row / op.block_size) as i64)
    };
    node.fact(1).and_then(|codes| codes.element_count().as_usize()) > Some(0)
        && op.block_size <= 1 << 30
        && (node.input(BLOCK_OF_ROW).is_none()
            || node.constant(BLOCK_OF_ROW).is_some_and(|blocks| blocks.to_i64s().is_ok_and(is_in_order)))
}

fn prepare(op: &BlockwiseProduct, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    setup.absorb(BLOCK_OF_ROW);
    let (dtype, minifloat) = (setup.input_type(0)?, op.codes.0.and_then(minifloat_type));
    let zero_points = match setup.node.dtype(ZERO_POINTS) {
        Some(DType::U8) => "PACKED",
        Some(_) => "REAL",
        None if minifloat.is_some() => "NO_ZERO_POINTS",
        None => "CENTRED",
    };
    let left = Factor::new(setup, 0, |shape| matrices(shape, true, dtype))?;
    let epilogue = Epilogue::new(setup, Some(op.product.N), BlockwiseProduct::BIAS, &op.epilogue)?;
    gemm::prepare(setup, Blockwise { op: op.product.clone(), dtype, minifloat, zero_points, left }, epilogue)
}

struct Blockwise {
    op: MatMulNBits,
    dtype: DType,
    /// The type of the codes, unless they are integers.
    minifloat: Option<&'static str>,
    zero_points: &'static str,
    left: Factor,
}

/// The fields of `Blocks`.
struct Blocks {
    codes: Operand,
    scales: Operand,
    zero_points: Option<Operand>,
    blocks: usize,
}

impl Argument for Blocks {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.codes).push(&self.scales).push(&self.zero_points).push(&self.blocks);
    }
}

impl Loader for Blocks {
    fn operand(&self) -> &Operand {
        &self.codes
    }
}

impl Form for Blockwise {
    fn declare(&self, source: Source) -> Source {
        let source = match self.minifloat {
            Some(name) => source.text(MINIFLOATS).define("Code", name),
            None => source.define("Code", "u8"),
        };
        source
            .define("BITS", self.op.bits)
            .define("BLOCK", self.op.block_size)
            .define("ZERO_POINTS", self.zero_points)
            .define("LEFT", "Matrices")
            .define("RIGHT", "Blocks")
            .text(header!("products/blocks.h"))
    }

    fn fewest_rows(&self, node: NodeRef<'_>) -> usize {
        fewest_tall_rows(node)
    }

    fn sizes(&self, call: &Call<'_>) -> Result<Sizes> {
        let [_, matrices, rows, depth] = matrices_of(call, 0, true, self.dtype)?.shape();
        let chunks = depth / chunk_terms(self.dtype);
        Ok(Sizes { products: 1, rows: matrices * rows, columns: self.op.N, chunks, are_beside: false })
    }

    fn factors(&self, call: &mut Call<'_>) -> Result<[Box<dyn Loader>; 2]> {
        let (layout, sizes) = (matrices_of(call, 0, true, self.dtype)?, self.sizes(call)?);
        let left = Matrices::dense(self.left.get(call, &layout)?, sizes.rows, sizes.chunks);
        let (codes, scales, zero_points) = (call.input(1)?, call.input(2)?, call.optional(ZERO_POINTS)?);
        Ok([Box::new(left), Box::new(Blocks { codes, scales, zero_points, blocks: self.op.blocks() })])
    }
}
