//! Quantization, and exact products of bytes.

mod blocks;
mod convolution;
mod linear;
mod pack;
mod product;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::QuantizeLinear>().takes_halves();
    table.direct::<ops::DequantizeLinear>();
    table.direct::<ops::DynamicQuantizeLinear>();
    table.compiled(product::compile);
    table.direct::<ops::ConvInteger>();
    table.direct::<ops::Pack>();
    table.direct::<ops::Unpack>();
    table.direct::<ops::DequantizePacked>();
}
