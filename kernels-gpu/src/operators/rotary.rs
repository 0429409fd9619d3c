//! `RotaryEmbedding`.

use super::types::{holds_indices, is_real, stored, widened};
use super::walk::{self, Divisor, Walk, broadcast};
use super::{kernel, way};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    table.add(rotate).only_if(|node, _| node.dtype(0).is_some_and(is_real) && holds_indices(node, 3));
}

fn rotate(op: &ops::RotaryEmbedding, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (dtype, heads) = (setup.input_type(0)?, op.num_heads);
    let source = Source::new("rotate", 128)
        .define("Stored", stored(dtype)?)
        .define("Wide", stored(widened(dtype))?)
        .define("Index", stored(setup.node.dtype(3).unwrap_or(DType::I64))?)
        .define("INTERLEAVED", op.interleaved);
    let function = setup.function(source.text(walk::HEADER).text(kernel!("rotary.cu")));
    way("rotate", move |call| {
        let (x, cosines, sines, positions, y) =
            (call.input(0)?, call.input(1)?, call.input(2)?, call.optional(3)?, call.output(0)?);
        let (tokens, shape) = (&positions.as_ref().unwrap_or(&cosines).shape, &x.shape);
        let (axes, head_size) = match shape.len() {
            3 => (broadcast(&[tokens[0], tokens[1], 1], &[shape[0], shape[1], heads]), shape[2] / heads),
            _ => (broadcast(&[tokens[0], 1, tokens[1]], &shape[..3]), shape[3]),
        };
        let pairs = cosines.shape[cosines.shape.len() - 1];
        let rows = cosines.len() / pairs;
        let fault = call.fault(move |row| {
            error!("position {row} is outside the {rows} that the cosines and sines cover")
        });
        let (sizes, token) = ([y.len(), pairs, rows], Walk::new(axes)?);
        let fields: [&dyn Argument; _] =
            [&x, &cosines, &sines, &positions, &y, &fault, &sizes, &Divisor(head_size), &token];
        call.launch_over(&function, y.len(), &fields)
    })
}
