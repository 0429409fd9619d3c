//! `RNN`, `GRU` and `LSTM`: one product for all the inputs, then one for each step.

mod cell;
mod layer;
mod quantized;
mod real;

use cell::Kind;
use layer::Layer;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.compiled(|op: &ops::RNN, node, cpu| compile(&op.recurrence, Kind::Simple, node, cpu));
    table.compiled(|op: &ops::GRU, node, cpu| {
        compile(&op.recurrence, Kind::Gru { linear_before_reset: op.linear_before_reset }, node, cpu)
    });
    table.compiled(|op: &ops::LSTM, node, cpu| {
        compile(&op.recurrence, Kind::Lstm { input_forget: op.input_forget, quantized: false }, node, cpu)
    });
    table.compiled(|op: &ops::DynamicQuantizeLSTM, node, cpu| {
        compile(&op.recurrence, Kind::Lstm { input_forget: op.input_forget, quantized: true }, node, cpu)
    });
}

fn compile(
    recurrence: &ops::Recurrence,
    kind: Kind,
    node: NodeRef<'_>,
    cpu: &Cpu,
) -> Result<Box<dyn Compute>> {
    Ok(match node.dtype(0) {
        Some(DType::F64) => Box::new(Layer::<f64>::new(recurrence, kind, node, cpu)?),
        _ => Box::new(Layer::<f32>::new(recurrence, kind, node, cpu)?),
    })
}
