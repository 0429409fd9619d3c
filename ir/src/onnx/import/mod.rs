//! From an ONNX model to a graph.
//!
//! Only the declarations of a model's inputs are believed. Every other type and shape is inferred, since
//! `value_info` is often stale.

mod node;

use std::cell::Cell;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use sardonyx_onnx_proto::{GraphProto, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto};

use self::node::Frame;
use super::canonical_domain;
use super::order::sorted;
use super::survey::Functions;
use super::tensor::{decode_sparse, decode_tensor, sparse_name};
use super::types::decode_fact;
use crate::limits::Depth;
use crate::ops::CustomOperators;
use crate::{Fact, Graph, Limits, Model, Result, Tensor, ValueId, ensure, error};

/// From this IR version on, an initializer that is also an input is that input's default.
const OVERRIDABLE_INITIALIZERS: i64 = 4;

pub(crate) fn import(proto: &ModelProto, custom: &CustomOperators) -> Result<Model> {
    let source = proto.graph.as_ref().ok_or_else(|| error!(Model, "the model has no graph"))?;
    let functions = Functions::of(proto, custom);
    functions.survey(&source.node)?;
    let imported = Cell::new(0);
    let frame = Frame::main(proto, &functions, &imported);
    let mut graph = Graph::default();
    let mut scope = Scope::new(&mut graph, &frame, Depth::default());

    let mut initializers = Initializers::of(source)?;
    for input in &source.input {
        if proto.ir_version >= OVERRIDABLE_INITIALIZERS || !initializers.has(&input.name) {
            let default = initializers.take(&input.name);
            let fact = input_fact(input, default.as_ref())?;
            let value = scope.graph.add_optional_input(&input.name, &fact, default);
            scope.define(&input.name, value)?;
        }
    }
    scope.body(source, initializers)?;

    let mut opsets = BTreeMap::new();
    let imports =
        proto.functions.iter().flat_map(|function| &function.opset_import).chain(&proto.opset_import);
    for OperatorSetIdProto { domain, version } in imports {
        let newest = opsets.entry(canonical_domain(domain).to_owned()).or_insert(*version);
        *newest = *version.max(newest);
    }
    let descriptions = GraphProto {
        doc_string: source.doc_string.clone(),
        metadata_props: source.metadata_props.clone(),
        input: source.input.clone(),
        output: source.output.clone(),
        ..Default::default()
    };
    Ok(Model { opsets, descriptions, ..Model::with_header(graph, proto) })
}

fn declared(info: &ValueInfoProto) -> Result<Fact> {
    decode_fact(info.r#type.as_ref().unwrap_or(&Default::default()))
}

/// The declaration, unless the default contradicts it.
fn input_fact(input: &ValueInfoProto, default: Option<&Tensor>) -> Result<Fact> {
    let Some(default) = default else {
        return declared(input).map_err(|error| error.note(format!("for input {:?}", input.name)));
    };
    let admits = |fact: &Fact| {
        let fits = |(dim, &length): (&crate::Dim, &usize)| dim.as_usize().is_none_or(|fixed| fixed == length);
        let shaped = |dims: &[_]| dims.len() == default.rank() && dims.iter().zip(default.shape()).all(fits);
        fact.dtype() == Some(default.dtype()) && fact.dims().is_none_or(shaped)
    };
    Ok(declared(input).ok().filter(admits).unwrap_or_else(|| default.clone().into()))
}

/// A graph's initializers, in the file's order. Of two with one name, the later counts.
struct Initializers<'a> {
    names: Vec<&'a str>,
    tensors: FxHashMap<&'a str, Tensor>,
}

impl<'a> Initializers<'a> {
    fn of(graph: &'a GraphProto) -> Result<Self> {
        let dense = graph.initializer.iter().map(|tensor| Ok((tensor.name.as_str(), decode_tensor(tensor)?)));
        let sparse =
            graph.sparse_initializer.iter().map(|tensor| Ok((sparse_name(tensor), decode_sparse(tensor)?)));
        let all: Vec<_> = dense.chain(sparse).collect::<Result<_>>()?;
        Ok(Self { names: all.iter().map(|(name, _)| *name).collect(), tensors: all.into_iter().collect() })
    }

    fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn take(&mut self, name: &str) -> Option<Tensor> {
        self.tensors.remove(name)
    }
}

/// The names of one graph or function body, and the graph that receives its nodes.
struct Scope<'a, 'g> {
    graph: &'g mut Graph,
    frame: &'a Frame<'a>,
    depth: Depth,
    /// `None` for a function's parameter that the call leaves out.
    names: FxHashMap<&'a str, Option<ValueId>>,
}

impl<'a, 'g> Scope<'a, 'g> {
    fn new(graph: &'g mut Graph, frame: &'a Frame<'a>, depth: Depth) -> Self {
        Self { graph, frame, depth, names: FxHashMap::default() }
    }

    fn define(&mut self, name: &'a str, value: ValueId) -> Result<()> {
        if name.is_empty() {
            return Ok(());
        }
        ensure!(self.names.insert(name, Some(value)).is_none(), Model, "value {name:?} is defined twice");
        if self.graph.value_name(value).is_none() {
            self.graph.set_value_name(value, &self.frame.qualified(name));
        }
        Ok(())
    }

    /// The value of a name, or `None` for an optional one that is left out.
    fn lookup(&self, name: &str) -> Result<Option<ValueId>> {
        match self.names.get(name) {
            Some(&value) => Ok(value),
            None if name.is_empty() => Ok(None),
            None => Err(error!(Model, "value {name:?} is not an input, an initializer or a node's output")),
        }
    }

    fn result(&self, name: &str) -> Result<ValueId> {
        let value = self.lookup(name).map_err(|error| error.note("it is listed as an output"))?;
        value.ok_or_else(|| error!(Model, "output {name:?} has no value"))
    }

    fn nodes(&mut self, nodes: &'a [NodeProto]) -> Result<()> {
        // The survey cannot tell how often a graph that is passed to a function is used.
        self.frame.imported.update(|count| count + nodes.len() as u64);
        Limits::current().admit_nodes(self.frame.imported.get())?;
        self.names.reserve(nodes.len());
        sorted(nodes)?.into_iter().try_for_each(|node| self.node(node))
    }

    /// Imports all of a graph but its inputs.
    fn body(&mut self, source: &'a GraphProto, mut initializers: Initializers<'a>) -> Result<()> {
        self.graph.name.clone_from(&source.name);
        for name in std::mem::take(&mut initializers.names) {
            if let Some(tensor) = initializers.take(name) {
                let value = self.graph.constant(tensor);
                self.define(name, value)?;
            }
        }
        self.nodes(&source.node)?;
        // Callers read a model's outputs by name, and a region's by position.
        let mut listed = FxHashSet::default();
        for output in &source.output {
            if self.graph.is_region() || listed.insert(&output.name) {
                let value = self.result(&output.name)?;
                self.graph.add_output(&output.name, value, declared(output).ok());
            }
        }
        Ok(())
    }
}
