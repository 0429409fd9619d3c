//! Quantization, and exact products of bytes.

mod blocks;
mod blockwise;
mod bytes;
mod convolution;
mod gather;
mod levels;
mod linear;
mod pack;
mod product;
mod requantized;
mod scaled;

use blockwise::BlockwiseProduct;
use scaled::{Form, Scaled};

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::QuantizeLinear>().takes_halves();
    table.direct::<ops::DequantizeLinear>();
    table.direct::<ops::DynamicQuantizeLinear>();
    table.compiled(product::compile);
    table.compiled(convolution::compile).only_if(convolution::supports);
    table.compiled(|op: &ops::MatMulNBits, node, cpu| {
        BlockwiseProduct::compile(op, &ops::Formula::default(), node, cpu)
    });
    table.compiled(gather::compile);
    table
        .compiled(|op: &ops::BlockwiseProduct, node, cpu| {
            BlockwiseProduct::compile(&op.product, &op.epilogue, node, cpu)
        })
        .only_if(|node| matches!(&node.op, ops::Op::BlockwiseProduct(op) if op.codes.0.is_none()));
    table.compiled(|op: &ops::IntegerProduct, node, cpu| {
        Scaled::compile(Form::Product { is_transposed: op.transpose_b }, &op.epilogue, node, cpu)
    });
    table
        .compiled(|op: &ops::IntegerConv, node, cpu| {
            let form = Form::Convolution { window: op.conv.window.clone(), groups: op.conv.group };
            Scaled::compile(form, &op.epilogue, node, cpu)
        })
        .only_if(crate::window::has_few_axes);
    table.direct::<ops::QuantizedAdd>();
    table.direct::<ops::QuantizedPool>();
    table.direct::<ops::Pack>();
    table.direct::<ops::Unpack>();
    table.direct::<ops::DequantizePacked>();
}

/// Whether these operands are constants or left out, and the shape rule knew enough to have checked them.
fn are_fixed(node: NodeRef<'_>, operands: impl IntoIterator<Item = usize>) -> bool {
    node.graph().fact(node.output()).rank().is_some()
        && operands.into_iter().all(|index| node.input(index).is_none() || node.constant(index).is_some())
}
