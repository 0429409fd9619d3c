//! The inputs and outputs of a module.

use sardonyx_ir::Graph;
use serde_json::json;

use crate::program::Bounds;
use crate::{Dim, Fact, Shape, Tensor, Type};

/// An input or output of a model.
#[derive(Clone, Debug)]
pub struct Port {
    name: String,
    fact: Fact,
    shape: Option<Shape>,
    default: Option<Tensor>,
}

impl Port {
    pub(crate) fn inputs_of(graph: &Graph, bounds: &Bounds) -> Vec<Self> {
        let port = |input: &sardonyx_ir::Input| Self {
            name: input.name.clone(),
            fact: graph.fact(input.value).without_contents(),
            shape: bounds.shape_of(graph.fact(input.value)),
            default: input.default.as_ref().map(Tensor::detached),
        };
        graph.inputs().iter().map(port).collect()
    }

    /// A declared dimension serves only where inference found no number or name.
    pub(crate) fn outputs_of(graph: &Graph, bounds: &Bounds) -> Vec<Self> {
        let port = |output: &sardonyx_ir::Output| {
            let mut fact = graph.fact(output.value).without_contents();
            match (&mut fact.shape, output.declared.as_ref().and_then(Fact::dims)) {
                (None, declared) => fact.shape = declared.map(Into::into),
                (Some(dims), Some(declared)) if dims.len() == declared.len() => {
                    let is_plain = |dim: &Dim| dim.as_i64().is_some() || dim.name().is_some();
                    let vague = dims.iter_mut().zip(declared).filter(|(dim, _)| !is_plain(dim));
                    vague.for_each(|(dim, declared)| *dim = declared.clone());
                }
                _ => {}
            }
            Self { name: output.name.clone(), shape: bounds.shape_of(&fact), fact, default: None }
        };
        graph.outputs().iter().map(port).collect()
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type and shape. An input must have them; an output's shape is a hint.
    pub fn fact(&self) -> &Fact {
        &self.fact
    }

    /// The shape with its ranges, if this is a tensor of known rank.
    pub fn shape(&self) -> Option<&Shape> {
        self.shape.as_ref()
    }

    /// What an input is when the caller leaves it out.
    pub fn default_value(&self) -> Option<&Tensor> {
        self.default.as_ref()
    }

    /// Whether a caller must give this input.
    pub fn is_required(&self) -> bool {
        self.default.is_none() && !matches!(self.fact.ty, Type::Optional(_))
    }
}

/// Ports as JSON, with -1 for a dimension that is not fixed and `null` for the dimensions of an unknown rank.
pub(crate) fn signature<'a>(ports: impl Iterator<Item = &'a Port>) -> String {
    let entry = |port: &Port| {
        let dims = port
            .fact
            .dims()
            .map(|dims| dims.iter().map(|dim| dim.as_i64().unwrap_or(-1)).collect::<Vec<_>>());
        format!(r#"{{"name":{},"type":"{}","dims":{}}}"#, json!(port.name), port.fact.ty, json!(dims))
    };
    format!("[{}]", ports.map(entry).collect::<Vec<_>>().join(","))
}
