//! A model with unsupported operators, which cannot be imported, and so is described from its file.

use std::collections::HashMap;

use sardonyx::ir::onnx::proto::{
    AttributeProto, GraphProto, ModelProto, NodeProto, ValueInfoProto, map_file,
};
use sardonyx::{DType, Model};

use super::drawing::{Drawing, Node, Role, Sheet, Wire, list};
use super::summary::{Signature, Summary, domain_name};
use crate::engine::Engine;

/// `None` unless it is an ONNX file with unsupported operators.
pub(super) fn describe(engine: &Engine) -> Option<(Summary, Drawing)> {
    let unsupported_operators = engine.parse_options().unsupported_operators(&engine.model).ok()?;
    let model = ModelProto::from_bytes(map_file(&engine.model).ok()?).ok()?;
    let graph = model.graph.as_ref().filter(|_| !unsupported_operators.is_empty())?;
    let signature =
        |info: &ValueInfoProto| Signature { name: info.name.clone(), r#type: type_of(info, &model) };
    let summary = Summary {
        producer: format!("{} {}", model.producer_name, model.producer_version).trim().to_owned(),
        description: model.doc_string.clone(),
        ir_version: model.ir_version,
        opsets: model.opset_import.iter().map(|opset| (domain_name(&opset.domain), opset.version)).collect(),
        metadata: model.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone())).collect(),
        inputs: inputs(graph).map(signature).collect(),
        outputs: graph.output.iter().map(signature).collect(),
        unsupported_operators,
        ..Summary::default()
    };
    let mut survey = Survey { model: &model, summary, drawing: Drawing(Vec::new()) };
    survey.add("main graph".into(), graph);
    Some((survey.summary, survey.drawing))
}

fn inputs(graph: &GraphProto) -> impl Iterator<Item = &ValueInfoProto> {
    graph.input.iter().filter(|info| graph.initializer.iter().all(|tensor| tensor.name != info.name))
}

/// The importer reads a declaration, as the input of a model that does nothing.
fn type_of(info: &ValueInfoProto, model: &ModelProto) -> String {
    let graph =
        Some(GraphProto { input: vec![info.clone()], output: vec![info.clone()], ..GraphProto::default() });
    let (ir_version, opset_import) = (model.ir_version, model.opset_import.clone());
    let graph = Model::from_proto(&ModelProto { graph, ir_version, opset_import, ..ModelProto::default() })
        .map(|model| model.graph);
    let fact = graph.ok().and_then(|graph| Some(graph.fact(graph.inputs().first()?.value).to_string()));
    fact.unwrap_or_default()
}

struct Survey<'a> {
    model: &'a ModelProto,
    summary: Summary,
    drawing: Drawing,
}

impl Survey<'_> {
    /// Counts and draws a graph, and gives its position in the drawing.
    fn add(&mut self, name: String, graph: &GraphProto) -> usize {
        let position = self.drawing.0.len();
        self.drawing.0.push(Sheet { name, nodes: Vec::new() });
        let mut wires = HashMap::<&str, Wire>::new();
        for info in graph.input.iter().chain(&graph.output).chain(&graph.value_info) {
            wires.entry(&info.name).or_default().r#type = type_of(info, self.model);
        }
        for tensor in &graph.initializer {
            let Ok(dtype) = DType::from_onnx(tensor.data_type.into()) else { continue };
            let count =
                tensor.dims.iter().fold(1u64, |count, &length| count.saturating_mul(length.max(0) as u64));
            self.summary.add_parameters(count, dtype);
            wires.entry(&tensor.name).or_default().r#type = format!("{dtype}{:?}", tensor.dims);
        }
        let wire = |wires: &HashMap<&str, Wire>, name: &str| Wire {
            name: name.to_owned(),
            ..wires.get(name).cloned().unwrap_or_default()
        };
        let mut nodes = Vec::new();
        for info in inputs(graph) {
            nodes.push(Node::input(wire(&wires, &info.name)));
            wires.entry(&info.name).or_default().from = Some(nodes.len() - 1);
        }
        for node in &graph.node {
            let named = |names: &[String]| {
                names.iter().filter(|name| !name.is_empty()).map(|name| wire(&wires, name)).collect()
            };
            nodes.push(Node { inputs: named(&node.input), outputs: named(&node.output), ..self.node(node) });
            node.output.iter().for_each(|name| wires.entry(name).or_default().from = Some(nodes.len() - 1));
        }
        nodes.extend(graph.output.iter().map(|info| Node::output(&info.name, wire(&wires, &info.name))));
        self.drawing.0[position].nodes = nodes;
        position
    }

    fn node(&mut self, node: &NodeProto) -> Node {
        let operator = match &*node.domain {
            "" | "ai.onnx" => node.op_type.clone(),
            domain => format!("{domain}.{}", node.op_type),
        };
        *self.summary.operators.entry(operator.clone()).or_default() += 1;
        let role = if self.summary.unsupported_operators.contains_key(&operator) {
            Role::Unsupported
        } else {
            Role::Operator
        };
        let regions =
            node.attribute.iter().filter_map(|attribute| Some((&attribute.name, attribute.g.as_ref()?)));
        let subgraphs = regions
            .map(|(name, graph)| self.add(format!("{name} of {operator} {:?}", node.name), graph))
            .collect();
        let attributes =
            node.attribute.iter().filter_map(|each| Some((each.name.clone(), attribute(each)?))).collect();
        Node { role, operator, name: node.name.clone(), attributes, subgraphs, ..Node::default() }
    }
}

/// An attribute that is a number, a string or a list of numbers.
fn attribute(proto: &AttributeProto) -> Option<String> {
    let text = proto.s.as_ref().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    (proto.i.map(|value| value.to_string()).or(proto.f.map(|value| format!("{value:?}"))).or(text))
        .or((!proto.ints.is_empty()).then(|| list(&proto.ints)))
        .or((!proto.floats.is_empty()).then(|| list(&proto.floats)))
}
