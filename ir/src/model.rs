//! A graph together with what a file says about it.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use sardonyx_onnx_proto::{GraphProto, ModelProto, StringStringEntryProto};

use crate::ops::CustomOperators;
use crate::{Graph, Limits, Result, onnx};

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
    /// What the source says for people of the graph and of its inputs and outputs.
    pub(crate) descriptions: GraphProto,
}

/// How [`Model::save`] writes a model.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct SaveOptions {
    /// The opset of the standard domain, from 13 on. By default, [`Model::opset`].
    pub opset: Option<i64>,
    /// Whether large weights go to a data file beside the model even if it is under 2 GiB.
    pub external_data: bool,
}

impl Model {
    /// A model of this graph, with no metadata.
    pub fn new(graph: Graph) -> Self {
        Self {
            graph,
            opsets: BTreeMap::new(),
            ir_version: onnx::export::OLDEST_IR_VERSION,
            producer_name: "sardonyx".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            domain: String::new(),
            model_version: 0,
            doc_string: String::new(),
            metadata: Vec::new(),
            descriptions: GraphProto::default(),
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
        Self::from_proto_with(proto, &CustomOperators::default())
    }

    /// As [`from_proto`](Self::from_proto). A custom operator takes the place of any other of its name.
    pub fn from_proto_with(proto: &ModelProto, custom: &CustomOperators) -> Result<Self> {
        // Each model has the whole allowance for sparse tensors.
        Limits::current().apply(|| onnx::import(proto, custom))
    }

    /// A model of this graph, with what `proto` says of its author.
    pub(crate) fn with_header(graph: Graph, proto: &ModelProto) -> Self {
        Self {
            ir_version: proto.ir_version,
            producer_name: proto.producer_name.clone(),
            producer_version: proto.producer_version.clone(),
            domain: proto.domain.clone(),
            model_version: proto.model_version,
            doc_string: proto.doc_string.clone(),
            metadata: proto
                .metadata_props
                .iter()
                .map(|entry| (entry.key.clone(), entry.value.clone()))
                .collect(),
            ..Self::new(graph)
        }
    }

    /// The inverse of [`with_header`](Self::with_header).
    pub(crate) fn header(&self) -> ModelProto {
        let entry = |(key, value)| StringStringEntryProto { key, value };
        ModelProto {
            ir_version: self.ir_version,
            producer_name: self.producer_name.clone(),
            producer_version: self.producer_version.clone(),
            domain: self.domain.clone(),
            model_version: self.model_version,
            doc_string: self.doc_string.clone(),
            metadata_props: self.metadata.iter().cloned().map(entry).collect(),
            ..ModelProto::default()
        }
    }

    /// The opset at which the model is written unless another is asked for: the source's, but 13 at the least. For a
    /// model without a source, the oldest that has all its operators.
    pub fn opset(&self) -> i64 {
        onnx::export::default_opset(self)
    }

    /// Exports the model at an opset from 13 on, or else at [its own](Self::opset), sharing its weights.
    ///
    /// A node that the opset cannot hold is written with simpler operators if it can be, and is otherwise an error.
    pub fn to_proto(&self, opset: impl Into<Option<i64>>) -> Result<ModelProto> {
        onnx::export::export(self, opset.into())
    }

    /// Writes an ONNX file. The write is atomic, and may replace the file that the model was read from.
    pub fn save(&self, path: impl AsRef<Path>, options: SaveOptions) -> Result<()> {
        let layout = sardonyx_onnx_proto::SaveOptions::default().external_data(options.external_data);
        Ok(self.to_proto(options.opset)?.save(path.as_ref(), layout)?)
    }
}
