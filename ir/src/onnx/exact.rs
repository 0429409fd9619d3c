//! A model in ONNX's messages, node for node, so that it is read back as it was. `docs/format.md` describes the form.
//!
//! Export rewrites a graph until other tools can run it. This keeps what they could not: lowered and custom
//! operators, closed regions, and values that are returned under several names.

use rustc_hash::{FxHashMap, FxHashSet};
use sardonyx_onnx_proto::{GraphProto, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto};

use super::attribute::{decode_attribute, encode_attribute, encode_graph};
use super::types::{decode_fact, encode_type};
use super::{decode_tensor, encode_tensor, schema};
use crate::ops::{Attributes, Custom, CustomOperators, Field, domain};
use crate::{Definition, Fact, Graph, Model, NodeRef, Op, OpKind, Origin, Result, ValueId, ensure, error};

const RETURN: &str = "Return";
const CAPTURES: &str = "sardonyx.captures";
const DESCRIPTIONS: &str = "descriptions";
/// Starts the label of a value that has no name of its own.
const NAMELESS: char = '#';

fn opsets() -> [(&'static str, i64); 5] {
    [domain::ONNX, domain::ML, domain::PREVIEW, domain::MICROSOFT, domain::LOWERED]
        .map(|domain| (domain, schema::newest_opset(domain).unwrap_or(1)))
}

/// Writes a model, less its source's opsets. `with_facts` adds the shapes, of which the optimizer may know more than
/// inference finds again. The custom operators are added to `custom`.
pub fn encode(model: &Model, with_facts: bool, custom: &mut CustomOperators) -> Result<ModelProto> {
    let mut graph = Writer::graph(&model.graph, with_facts, custom)?;
    if let Some(last) = graph.node.last_mut() {
        last.attribute.push(encode_graph(DESCRIPTIONS, model.descriptions.clone()));
    }
    let opset_import =
        opsets().map(|(domain, version)| OperatorSetIdProto { domain: domain.into(), version }).into();
    Ok(ModelProto { graph: Some(graph), opset_import, ..model.header() })
}

/// Reads what [`encode`] wrote.
pub fn decode(proto: &ModelProto, custom: &CustomOperators) -> Result<Model> {
    for OperatorSetIdProto { domain, version } in &proto.opset_import {
        let is_newer = opsets().iter().any(|(known, newest)| known == domain && version > newest);
        ensure!(
            !is_newer,
            Unsupported,
            "the file uses opset {version} of domain {domain:?}, from a newer release"
        );
    }
    let source = proto.graph.as_ref().ok_or_else(|| error!(Model, "the model has no graph"))?;
    let descriptions =
        source.node.last().and_then(|last| last.attribute.first()?.g.clone()).unwrap_or_default();
    Ok(Model { descriptions, ..Model::with_header(read(source, Graph::default(), custom)?, proto) })
}

/// What a type cannot say, such as the dimension `n + 1`, goes in the description.
fn declaration(name: &str, fact: Option<&Fact>) -> ValueInfoProto {
    let r#type = fact.map(|fact| encode_type(&fact.ty, fact.dims()));
    let said = r#type.as_ref().and_then(|ty| decode_fact(ty).ok()).map(|fact| fact.to_string());
    let doc_string = fact.map(Fact::to_string).filter(|text| Some(text) != said.as_ref()).unwrap_or_default();
    ValueInfoProto { name: name.into(), r#type, doc_string, ..Default::default() }
}

fn declared(info: &ValueInfoProto) -> Result<Option<Fact>> {
    match info.doc_string.as_str() {
        "" => info.r#type.as_ref().map(decode_fact).transpose(),
        text => crate::text::parse_fact(text).map(Some),
    }
}

struct Writer<'a> {
    /// By value.
    labels: Vec<String>,
    with_facts: bool,
    custom: &'a mut CustomOperators,
}

impl<'a> Writer<'a> {
    fn graph(graph: &Graph, with_facts: bool, custom: &'a mut CustomOperators) -> Result<GraphProto> {
        let mut writer = Self { labels: labels(graph), with_facts, custom };
        let mut proto = GraphProto { name: graph.name.clone(), ..Default::default() };
        for input in graph.inputs() {
            let label = &writer.labels[input.value.index()];
            proto.input.push(declaration(label, Some(graph.fact(input.value))));
            proto
                .initializer
                .extend(input.default.as_ref().map(|tensor| encode_tensor(tensor, label)).transpose()?);
        }
        for value in graph.values() {
            let (label, fact) = (&writer.labels[value.index()], graph.fact(value));
            match (graph.definition(value), fact.constant()) {
                (Definition::Constant, Some(tensor)) => proto.initializer.push(encode_tensor(tensor, label)?),
                (Definition::Node(..), _) if with_facts => {
                    proto.value_info.push(declaration(label, Some(fact)))
                }
                _ => {}
            }
        }
        proto.node =
            graph.order().into_iter().map(|id| writer.node(graph.node(id))).collect::<Result<_>>()?;
        proto.node.push(NodeProto {
            domain: domain::LOWERED.into(),
            op_type: RETURN.into(),
            input: graph.outputs().iter().map(|output| writer.label(output.value)).collect(),
            ..Default::default()
        });
        proto.output = graph
            .outputs()
            .iter()
            .map(|output| declaration(&output.name, output.declared.as_ref()))
            .collect();
        Ok(proto)
    }

    fn label(&self, value: ValueId) -> String {
        self.labels[value.index()].clone()
    }

    fn node(&mut self, node: NodeRef<'_>) -> Result<NodeProto> {
        let (kind, mut attributes) = (node.op.kind(), node.op.attributes());
        if let Op::Custom(call) = &node.op {
            let is_ambiguous = self.custom.insert(call.definition.clone());
            ensure!(!is_ambiguous, Options, "two custom operators are named {}", call.definition.name());
        }
        if node.captures > 0 {
            node.captures.put(CAPTURES, &mut attributes);
        }
        let mut attribute: Vec<_> =
            attributes.iter().map(|(name, value)| encode_attribute(name, value)).collect::<Result<_>>()?;
        for (name, region) in node.op.rules().region_names().iter().zip(&node.regions) {
            attribute.push(encode_graph(name, Writer::graph(region, self.with_facts, self.custom)?));
        }
        Ok(NodeProto {
            domain: kind.signature().domain.into(),
            op_type: kind.name().into(),
            name: node.origin.name.to_string(),
            doc_string: if node.origin.operator == kind.name() { "" } else { node.origin.operator }.into(),
            input: node
                .inputs
                .iter()
                .map(|input| input.map(|value| self.label(value)).unwrap_or_default())
                .collect(),
            output: node.outputs.iter().map(|&value| self.label(value)).collect(),
            attribute,
            ..Default::default()
        })
    }
}

/// By value, its name if that is its own, else its number.
fn labels(graph: &Graph) -> Vec<String> {
    let (mut labels, mut taken) = (vec![String::new(); graph.value_table_len()], FxHashSet::default());
    let inputs = graph.inputs().iter().map(|input| (input.value, input.name.as_str()));
    let others = graph.values().filter(|&value| graph.definition(value) != Definition::Input);
    for (value, name) in
        inputs.chain(others.map(|value| (value, graph.value_name(value).unwrap_or_default())))
    {
        let mut label = name.to_owned();
        while label.is_empty() || !taken.insert(label.clone()) {
            label = format!("{NAMELESS}{}{label}", value.index());
        }
        labels[value.index()] = label;
    }
    labels
}

fn read(source: &GraphProto, mut graph: Graph, custom: &CustomOperators) -> Result<Graph> {
    graph.name.clone_from(&source.name);
    let mut defaults: FxHashMap<_, _> =
        source.initializer.iter().map(|tensor| (&tensor.name, tensor)).collect();
    let facts: FxHashMap<_, _> = source.value_info.iter().map(|info| (&info.name, info)).collect();
    let mut values = FxHashMap::default();
    for input in &source.input {
        let fact = declared(input)?.ok_or_else(|| error!(Model, "input {:?} has no type", input.name))?;
        let default = defaults.remove(&input.name).map(decode_tensor).transpose()?;
        values.insert(&input.name, graph.add_optional_input(&input.name, &fact, default));
    }
    for tensor in source.initializer.iter().filter(|tensor| defaults.contains_key(&tensor.name)) {
        values.insert(&tensor.name, graph.constant(decode_tensor(tensor)?));
    }
    for node in &source.node {
        let find = |label: &String| {
            let value = values.get(label).copied();
            ensure!(value.is_some() || label.is_empty(), Model, "value {label:?} is not defined");
            Ok(value)
        };
        let inputs: Vec<_> = node.input.iter().map(find).collect::<Result<_>>()?;
        if (node.domain.as_str(), node.op_type.as_str()) == (domain::LOWERED, RETURN) {
            for (output, value) in source.output.iter().zip(inputs.into_iter().flatten()) {
                graph.add_output(&output.name, value, declared(output)?);
            }
            continue;
        }
        for (label, value) in node.output.iter().zip(add_node(node, &inputs, &mut graph, custom)?) {
            values.insert(label, value);
            if let Some(fact) = facts.get(label).map_or(Ok(None), |info| declared(info))? {
                graph.assume(value, &fact);
            }
        }
    }
    for (label, value) in values.into_iter().filter(|(label, _)| !label.starts_with(NAMELESS)) {
        graph.set_value_name(value, label);
    }
    Ok(graph)
}

fn add_node(
    node: &NodeProto,
    inputs: &[Option<ValueId>],
    graph: &mut Graph,
    custom: &CustomOperators,
) -> Result<Vec<ValueId>> {
    let unknown = || {
        error!(Unsupported, "operator {} of domain {:?} is from a newer release", node.op_type, node.domain)
    };
    let kind = OpKind::find(&node.domain, &node.op_type).ok_or_else(unknown)?;
    let (mut attributes, mut regions) = (Attributes::new(), Vec::new());
    for attribute in &node.attribute {
        match &attribute.g {
            Some(region) => regions.push(read(region, Graph::region(), custom)?),
            None => {
                drop(attributes.insert(attribute.name.clone(), decode_attribute(&attribute.name, attribute)?))
            }
        }
    }
    let captures = usize::take(CAPTURES, &mut attributes)?.unwrap_or(0);
    let (operands, captures) = inputs.split_at(inputs.len().saturating_sub(captures));
    let op = match String::take(Custom::NAME, &mut attributes)? {
        Some(name) => {
            let missing = || {
                error!(Unsupported, "the program uses the custom operator {name}, which is not registered")
            };
            Custom { definition: custom.get(&name).ok_or_else(missing)?.clone(), attributes }.into()
        }
        None => kind.with(attributes)?,
    };
    let source = Some(&node.doc_string).filter(|name| !name.is_empty());
    let source = source.and_then(|name| OpKind::ALL.iter().find(|kind| kind.name() == name));
    graph.set_origin(Some(Origin {
        operator: source.unwrap_or(&kind).name(),
        name: node.name.as_str().into(),
    }));
    let captures: Vec<_> = captures.iter().flatten().copied().collect();
    let id = graph.add_with_regions(op, operands, node.output.len(), regions, &captures)?;
    graph.set_origin(None);
    Ok(graph.node(id).outputs.to_vec())
}
