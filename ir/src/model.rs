//! A graph together with what a file says about it.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use sardonyx_onnx_proto::{IR_VERSION, ModelProto};

use crate::{Graph, Result, onnx};

/// A model: its main graph, with functions inlined and every operator in its newest form.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model {
    /// What it computes.
    pub graph: Graph,
    /// The version of each domain in the source. The standard domain is `""`.
    pub opsets: BTreeMap<String, i64>,
    /// The version of the source's file format.
    pub ir_version: i64,
    /// The tool that wrote the source.
    pub producer_name: String,
    /// The version of that tool.
    pub producer_version: String,
    /// The author's namespace.
    pub domain: String,
    /// The author's version number.
    pub model_version: i64,
    /// The author's description.
    pub doc_string: String,
    /// The author's keys and values, in the file's order.
    pub metadata: Vec<(String, String)>,
}

impl Model {
    /// A model of this graph, with no metadata.
    pub fn new(graph: Graph) -> Self {
        Self {
            graph,
            opsets: BTreeMap::new(),
            ir_version: IR_VERSION,
            producer_name: "sardonyx".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            domain: String::new(),
            model_version: 0,
            doc_string: String::new(),
            metadata: Vec::new(),
        }
    }

    /// Reads an ONNX file and its external data. The weights are mapped, not copied, so the files must not be
    /// rewritten in place while the model or its tensors live.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_proto(&ModelProto::open(path.as_ref())?)
    }

    /// Reads the bytes of an ONNX file that has no external data. The weights borrow from them.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        Self::from_proto(&ModelProto::from_bytes(bytes.into())?)
    }

    /// Imports a decoded ONNX model, sharing its weights.
    pub fn from_proto(proto: &ModelProto) -> Result<Self> {
        onnx::import(proto)
    }
}
