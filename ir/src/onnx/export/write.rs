//! Naming the values of a legal graph and making its messages.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sardonyx_onnx_proto::{GraphProto, NodeProto, TensorProto};

use super::Target;
use super::form::Form;
use super::interface::{declaration, output_fact, region_output_fact};
use crate::onnx::attribute::{encode_attribute, encode_graph};
use crate::onnx::encode_tensor;
use crate::ops::domain;
use crate::{Definition, Graph, NodeRef, Result, ValueId, ensure, error};

/// Constants of this size go in the main graph, once, however many regions read them.
const SHARED_BYTES: usize = 1024;

/// The main graph and the opsets that it uses.
pub(super) fn write(graph: &Graph, target: &Target<'_>) -> Result<(GraphProto, BTreeMap<&'static str, i64>)> {
    let mut file = File {
        target,
        opsets: [(domain::ONNX, target.opsets[domain::ONNX])].into(),
        value_names: Names::default(),
        node_names: Names::default(),
        initializers: Vec::new(),
        shared: FxHashMap::default(),
    };
    let mut writer = Writer::new(graph, &mut file);
    let inputs = graph.inputs().iter().map(|input| (&input.name, input.value));
    for (name, value) in inputs.chain(graph.outputs().iter().map(|output| (&output.name, output.value))) {
        if writer.names[value.index()].as_ref() != Some(name) {
            ensure!(
                writer.file.value_names.fresh(name) == *name,
                Model,
                "the name {name:?} of an input or output is empty or taken"
            );
            writer.names[value.index()] = Some(name.clone());
        }
    }
    for input in graph.inputs() {
        writer
            .proto
            .initializer
            .extend(input.default.as_ref().map(|tensor| encode_tensor(tensor, &input.name)).transpose()?);
    }
    // The writer emits a constant when it names it, and these are named already.
    for output in graph.outputs() {
        let constant = graph.fact(output.value).constant();
        writer
            .proto
            .initializer
            .extend(constant.map(|tensor| encode_tensor(tensor, &output.name)).transpose()?);
    }
    let mut proto = writer.finish(graph.inputs().len(), "main")?;
    proto.initializer.append(&mut file.initializers);
    Ok((proto, file.opsets))
}

/// Hands out names, each only once.
#[derive(Default)]
struct Names(FxHashMap<String, usize>);

impl Names {
    fn fresh(&mut self, wanted: &str) -> String {
        let mut name = if wanted.is_empty() { "_".to_owned() } else { wanted.to_owned() };
        // Each name counts the suffixes that were tried on it.
        while let Some(tried) = self.0.get_mut(&name) {
            *tried += 1;
            name = format!("{name}_{tried}");
        }
        self.0.insert(name.clone(), 0);
        name
    }
}

/// What the graphs of one file share. Names are unique throughout, since subgraphs may not shadow them.
struct File<'a> {
    target: &'a Target<'a>,
    opsets: BTreeMap<&'static str, i64>,
    value_names: Names,
    node_names: Names,
    initializers: Vec<TensorProto>,
    /// The names of the shared constants, by address, type and shape.
    shared: FxHashMap<(*const u8, i32, Vec<i64>), String>,
}

struct Writer<'a, 'f> {
    graph: &'a Graph,
    file: &'f mut File<'a>,
    names: Vec<Option<String>>,
    proto: GraphProto,
}

impl<'a, 'f> Writer<'a, 'f> {
    fn new(graph: &'a Graph, file: &'f mut File<'a>) -> Self {
        Self { graph, file, names: vec![None; graph.value_table_len()], proto: GraphProto::default() }
    }

    /// A value's name. A constant is written when it is first asked for, so one that became an attribute is not.
    fn name(&mut self, value: ValueId) -> Result<String> {
        if let Some(name) = &self.names[value.index()] {
            return Ok(name.clone());
        }
        let graph = self.graph;
        let maker = || graph.producer(value).map_or("constant", |node| node.op.kind().name());
        let mut name = self.file.value_names.fresh(graph.value_name(value).unwrap_or_else(maker));
        if let Some(tensor) = graph.fact(value).constant() {
            let tensor = encode_tensor(tensor, &name)?;
            let key = (tensor.raw_data.as_ptr(), tensor.data_type, tensor.dims.clone());
            if tensor.raw_data.len() < SHARED_BYTES {
                self.proto.initializer.push(tensor);
            } else if let Some(shared) = self.file.shared.get(&key) {
                name.clone_from(shared);
            } else {
                self.file.shared.insert(key, name.clone());
                self.file.initializers.push(tensor);
            }
        }
        self.names[value.index()] = Some(name.clone());
        Ok(name)
    }

    /// Writes the graph, of whose inputs the first `parameters` are declared.
    fn finish(mut self, parameters: usize, role: &str) -> Result<GraphProto> {
        let graph = self.graph;
        self.proto.name = if graph.name.is_empty() { role.to_owned() } else { graph.name.clone() };
        for input in &graph.inputs()[..parameters] {
            let name = self.name(input.value)?;
            self.proto.input.push(declaration(&name, graph.fact(input.value)));
        }
        for value in graph.values().filter(|&value| graph.definition(value) == Definition::Constant) {
            if !graph.is_region() && graph.uses(value).is_empty() && graph.value_name(value).is_some() {
                self.name(value)?;
            }
        }
        for node in graph.order().into_iter().map(|id| graph.node(id)) {
            let written = self.node(node).map_err(|error| node.origin.blame(error))?;
            self.proto.node.push(written);
        }
        let output_fact = if graph.is_region() { region_output_fact } else { output_fact };
        for output in graph.outputs() {
            let name = self.name(output.value)?;
            self.proto
                .output
                .push(declaration(&name, &output_fact(graph.fact(output.value), output.declared.as_ref())));
        }
        Ok(self.proto)
    }

    fn node(&mut self, node: NodeRef<'a>) -> Result<NodeProto> {
        let (kind, target) = (node.op.kind(), self.file.target);
        let form = Form::at(node, target, target.opset(kind))?;
        self.file.opsets.insert(kind.signature().domain, target.opset(kind));
        let mut proto = NodeProto {
            op_type: kind.name().into(),
            domain: kind.signature().domain.into(),
            ..Default::default()
        };
        if !node.origin.name.is_empty() {
            proto.name = self.file.node_names.fresh(&node.origin.name);
        }
        for input in &form.inputs {
            proto.input.push(input.map_or(Ok(String::new()), |value| self.name(value))?);
        }
        for (name, attribute) in &form.attributes {
            proto.attribute.push(encode_attribute(name, attribute)?);
        }
        let captured = node.inputs[node.operands().len()..].iter().flatten();
        let captures: Vec<String> = captured.map(|&value| self.name(value)).collect::<Result<_>>()?;
        for (role, region) in node.op.rules().region_names().iter().zip(&node.get().regions) {
            let parameters = region.inputs().len().checked_sub(captures.len());
            let parameters =
                parameters.ok_or_else(|| error!(Internal, "a region does not take its captures"))?;
            let mut writer = Writer::new(region, self.file);
            for (input, name) in region.inputs()[parameters..].iter().zip(&captures) {
                writer.names[input.value.index()] = Some(name.clone());
            }
            proto.attribute.push(encode_graph(role, writer.finish(parameters, role)?));
        }
        let named = (0..node.outputs.len()).rfind(|&position| form.has_output(position)).unwrap_or(0);
        for (position, &value) in node.outputs[..=named].iter().enumerate() {
            proto.output.push(if position == named || form.has_output(position) {
                self.name(value)?
            } else {
                String::new()
            });
        }
        Ok(proto)
    }
}
