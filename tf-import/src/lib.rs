//! Reads a TensorFlow frozen graph, a binary `GraphDef` whose variables have become constants, as a [`Model`].
//!
//! Each node becomes operators of ONNX. Values keep TensorFlow's layout, so a convolution of channels-last images
//! stands between two transpositions, which the optimizer removes. Weights borrow from the bytes of the file.

mod import;
mod interface;
mod node;
mod ops;
mod schema;
mod source;
mod tensor;

use std::collections::BTreeMap;

use prost::Message;
use prost::bytes::Bytes;
use sardonyx_ir::ops::domain;
use sardonyx_ir::{Error, Model, Result, Shape, error};

use crate::import::Importer;
use crate::schema::GraphDef;
use crate::source::Source;

/// The opset at which a converted model is written by default: the first in which `Pad` takes axes.
const OPSET: i64 = 18;

/// How a graph is read. A name may end in `:0` or not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Whether the caller's inputs and outputs of rank 4 are NCHW. Otherwise they are as the graph has them.
    pub channels_first: bool,
    /// Shapes, in the caller's layout, that replace those of placeholders.
    pub input_shapes: BTreeMap<String, Shape>,
    /// The length of the other placeholders' unknown dimensions. Without it, axis 0 of `x` is the symbol `x_0`.
    pub default_length: Option<usize>,
    /// The outputs. Without any, they are the results of the nodes that nothing reads.
    pub outputs: Vec<String>,
}

/// Converts the part of a graph that the outputs need.
pub fn import(bytes: Bytes, options: &Options) -> Result<Model> {
    let proto = decode(bytes)?;
    let source = Source::new(&proto, options)?;
    let importer = Importer::run(&source)?;
    if !importer.unsupported.is_empty() {
        return Err(refusal(&importer.unsupported));
    }
    let mut model = Model::new(importer.finish()?);
    model.opsets.insert(domain::ONNX.to_owned(), OPSET);
    model.producer_name = "tensorflow".to_owned();
    model.producer_version = format!("GraphDef {}", source.version);
    Ok(model)
}

/// The operators that the outputs need and that cannot be converted, each with its number of nodes.
pub fn unsupported_operators(bytes: Bytes, options: &Options) -> Result<BTreeMap<String, usize>> {
    let proto = decode(bytes)?;
    let source = Source::new(&proto, options)?;
    let unsupported = Importer::run(&source)?.unsupported;
    Ok(unsupported.into_iter().map(|(operator, nodes)| (operator.to_owned(), nodes.len())).collect())
}

/// The names of the operators that can be converted.
pub fn operators() -> impl Iterator<Item = &'static str> {
    ops::rules().map(|(name, _)| name).chain(import::STRUCTURAL)
}

fn decode(bytes: Bytes) -> Result<GraphDef> {
    GraphDef::decode(bytes).map_err(|cause| {
        error!(Model, "the TensorFlow graph is truncated or damaged ({cause}); download or copy it again")
    })
}

fn refusal(unsupported: &BTreeMap<&str, Vec<&str>>) -> Error {
    let describe = |(operator, nodes): (&&str, &Vec<&str>)| match &nodes[..] {
        [node] => format!("{} (node {node:?})", operator.escape_debug()),
        _ => format!("{} ({} nodes, such as {:?})", operator.escape_debug(), nodes.len(), nodes[0]),
    };
    let list: Vec<_> = unsupported.iter().map(describe).collect();
    let mut error = error!(Unsupported, "these TensorFlow operators are not supported: {}", list.join(", "));
    let has = |names: &str| names.split(' ').any(|name| unsupported.contains_key(name));
    if has("Switch If StatelessIf Enter While StatelessWhile") {
        error = error.note("a graph may have no loops, and only Switch nodes whose conditions are constants");
    }
    if has("PartitionedCall StatefulPartitionedCall") {
        error = error
            .note("freeze with `convert_variables_to_constants_v2`, which inlines the calls of functions");
    }
    error.note("name outputs that come before these nodes, export the model without them, or convert it with tf2onnx")
}
