//! ONNX messages, written briefly, for files that the exporter would never write.

use sardonyx_ir::onnx::encode_tensor;
use sardonyx_ir::onnx::proto::attribute_proto::AttributeType;
use sardonyx_ir::onnx::proto::*;
use sardonyx_ir::{Graph, Model, Tensor};

pub(crate) fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(|name| if name == "_" { String::new() } else { name.into() }).collect()
}

/// `a b = domain.Operator c _ d`, where `_` is an empty name.
pub(crate) fn node(line: &str) -> NodeProto {
    let (outputs, call) = line.split_once(" = ").unwrap();
    let (operator, inputs) = call.split_once(' ').unwrap_or((call, ""));
    let (domain, op_type) = operator.rsplit_once('.').unwrap_or(("", operator));
    let (input, output) = (names(inputs), names(outputs));
    NodeProto { input, output, op_type: op_type.into(), domain: domain.into(), ..Default::default() }
}

pub(crate) fn node_with<const N: usize>(line: &str, attributes: [AttributeProto; N]) -> NodeProto {
    NodeProto { attribute: attributes.into(), ..node(line) }
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: kind as i32, ..Default::default() }
}

pub(crate) fn float(name: &str, value: f32) -> AttributeProto {
    AttributeProto { f: Some(value), ..attribute(name, AttributeType::Float) }
}

pub(crate) fn ints(name: &str, values: &[i64]) -> AttributeProto {
    AttributeProto { ints: values.into(), ..attribute(name, AttributeType::Ints) }
}

pub(crate) fn reference(name: &str, argument: &str) -> AttributeProto {
    AttributeProto { ref_attr_name: argument.into(), ..attribute(name, AttributeType::Float) }
}

pub(crate) fn subgraph(name: &str, graph: GraphProto) -> AttributeProto {
    AttributeProto { g: Some(graph), ..attribute(name, AttributeType::Graph) }
}

pub(crate) fn weight(name: &str, values: &[f32]) -> TensorProto {
    encode_tensor(&Tensor::vector(values), name).unwrap()
}

/// Declarations as the text form writes them: `%x: f32[2], %y: bool[]`.
pub(crate) fn declarations(text: &str) -> Vec<ValueInfoProto> {
    let graph = Graph::parse(&format!("graph({text}) {{ return }}")).unwrap();
    Model::new(graph).to_proto(None).unwrap().graph.unwrap().input
}

/// A graph whose inputs and outputs have no declared types.
pub(crate) fn body(inputs: &str, nodes: impl Into<Vec<NodeProto>>, outputs: &str) -> GraphProto {
    let bare =
        |list| names(list).into_iter().map(|name| ValueInfoProto { name, ..Default::default() }).collect();
    GraphProto { input: bare(inputs), node: nodes.into(), output: bare(outputs), ..Default::default() }
}

pub(crate) fn opset(version: i64) -> Vec<OperatorSetIdProto> {
    vec![OperatorSetIdProto { domain: String::new(), version }]
}

/// A model from `x: f32[2]` and `c: bool[]` to `y`.
pub(crate) fn model(nodes: impl Into<Vec<NodeProto>>) -> ModelProto {
    let graph = GraphProto { input: declarations("%x: f32[2], %c: bool[]"), ..body("", nodes, "y") };
    ModelProto { ir_version: 10, opset_import: opset(21), graph: Some(graph), ..Default::default() }
}

pub(crate) fn edited(mut model: ModelProto, edit: impl FnOnce(&mut GraphProto)) -> ModelProto {
    edit(model.graph.as_mut().unwrap());
    model
}

/// Checks the statements that a [`model`] is imported as.
#[track_caller]
pub(crate) fn assert_imports(model: &ModelProto, statements: &str) {
    let expected = format!("graph(%x: f32[2], %c: bool[]) {{ {statements} }}");
    crate::assert_graph(&Model::from_proto(model).unwrap().graph, &expected);
}
