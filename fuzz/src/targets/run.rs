use sardonyx::ir::onnx::decode_tensor;
use sardonyx::ir::onnx::proto::ModelProto;
use sardonyx::{Model, Result, Session};

use crate::Target;
use crate::exercise::{options_for, run};
use crate::mutate::model;
use crate::seeds::{Sources, onnx_donor};

/// A well-formed ONNX model is compiled and run. The initializer of an input is taken out, and fed to the run.
pub const RUN: Target = Target {
    seeds: Sources::onnx_files,
    mutate: |input, dice| model::mutate(input, onnx_donor, dice),
    exercise,
};

fn exercise(input: &[u8]) -> Result<()> {
    let (mut proto, mut given) = (ModelProto::from_bytes(input.to_vec().into())?, Vec::new());
    if let Some(graph) = &mut proto.graph {
        let inputs = &graph.input;
        for tensor in
            graph.initializer.extract_if(.., |tensor| inputs.iter().any(|input| input.name == tensor.name))
        {
            given.push((tensor.name.clone(), decode_tensor(&tensor)?));
        }
    }
    run(&Session::new(Model::from_proto(&proto)?, &options_for(input))?, &given)
}
