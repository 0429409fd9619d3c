use std::sync::LazyLock;

use sardonyx::ir::backend::Evaluator;
use sardonyx::ir::onnx::proto::ModelProto;
use sardonyx::ir::ops::CustomOperators;
use sardonyx::optimizer::{self, cpu_evaluator};
use sardonyx::{Model, Result};

use crate::mutate::{model, wire};
use crate::seeds::{Sources, donor, onnx_donor};
use crate::{Dice, Target};

/// An ONNX file is read, printed, optimized and written again.
pub const ONNX: Target = Target { seeds: Sources::onnx_files, mutate, exercise };

fn mutate(input: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    match dice.below(8) {
        0 => None,
        1..=3 => model::mutate(input, onnx_donor, dice),
        _ => wire::mutate(input, &donor("", dice), dice),
    }
}

fn exercise(input: &[u8]) -> Result<()> {
    static EVALUATOR: LazyLock<Box<dyn Evaluator + Send + Sync>> =
        LazyLock::new(|| Box::new(cpu_evaluator().unwrap()));
    let proto = ModelProto::from_bytes(input.to_vec().into())?;
    let mut model = Model::from_proto(&proto).inspect_err(|_| {
        drop(sardonyx::ir::onnx::unsupported_operators(&proto, &CustomOperators::default()));
    })?;
    drop(model.graph.to_string());
    // The length chooses between the model's own opset and another, which takes rewriting.
    let opset = if input.len().is_multiple_of(2) { model.opset() } else { 7 + input.len() as i64 % 19 };
    let mut options = optimizer::Options::default();
    options.opset = Some(opset);
    optimizer::optimize(&mut model.graph, &options, Some(&**EVALUATOR))?;
    model.to_proto(opset).map(drop)
}
