//! A graph as plain data, for the pictures of it.

use sardonyx::ir::{Definition, Graph, NodeRef, ValueId};
use sardonyx::{Attribute, Tensor};
use serde::Serialize;

use crate::graphs::{node_name, value_name};

/// How many elements of a constant or a list are shown.
const SHOWN: usize = 8;

/// The main graph, then the subgraphs.
#[derive(Serialize)]
pub(super) struct Drawing(pub(super) Vec<Sheet>);

#[derive(Default, Serialize)]
pub(super) struct Sheet {
    pub(super) name: String,
    pub(super) nodes: Vec<Node>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    #[default]
    Operator,
    Input,
    Output,
    Unsupported,
}

#[derive(Default, Serialize)]
pub(super) struct Node {
    pub(super) role: Role,
    pub(super) operator: String,
    pub(super) name: String,
    pub(super) inputs: Vec<Wire>,
    pub(super) outputs: Vec<Wire>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) attributes: Vec<(String, String)>,
    /// The positions of its subgraphs in the drawing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) subgraphs: Vec<usize>,
}

#[derive(Clone, Default, Serialize)]
pub(super) struct Wire {
    pub(super) name: String,
    pub(super) r#type: String,
    /// The position of the node that gives it, unless it is a constant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) from: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) elements: Option<String>,
}

impl Node {
    pub(super) fn input(wire: Wire) -> Self {
        Self {
            role: Role::Input,
            operator: "input".into(),
            name: wire.name.clone(),
            outputs: vec![wire],
            ..Self::default()
        }
    }

    pub(super) fn output(name: &str, wire: Wire) -> Self {
        Self {
            role: Role::Output,
            operator: "output".into(),
            name: name.to_owned(),
            inputs: vec![wire],
            ..Self::default()
        }
    }
}

impl Drawing {
    pub(super) fn of(graph: &Graph) -> Self {
        let mut drawing = Self(Vec::new());
        drawing.add("main graph".into(), graph);
        drawing
    }

    fn add(&mut self, name: String, graph: &Graph) -> usize {
        let position = self.0.len();
        self.0.push(Sheet { name, nodes: Vec::new() });
        let mut wires = Wires { graph, givers: vec![None; graph.value_table_len()] };
        let mut nodes = Vec::new();
        for input in graph.inputs().iter().filter(|input| input.default.is_none()) {
            nodes.push(Node::input(wires.of(input.value)));
            wires.givers[input.value.index()] = Some(nodes.len() - 1);
        }
        for node in graph.order().into_iter().map(|id| graph.node(id)) {
            nodes.push(self.node(node, &wires));
            node.outputs.iter().for_each(|value| wires.givers[value.index()] = Some(nodes.len() - 1));
        }
        nodes.extend(graph.outputs().iter().map(|output| Node::output(&output.name, wires.of(output.value))));
        self.0[position].nodes = nodes;
        position
    }

    fn node(&mut self, node: NodeRef<'_>, wires: &Wires<'_>) -> Node {
        let regions = node.op.rules().region_names().iter().zip(&node.regions);
        Node {
            role: Role::Operator,
            operator: node.op.kind().name().to_owned(),
            name: node.origin.name.to_string(),
            inputs: node.inputs.iter().flatten().map(|&value| wires.of(value)).collect(),
            outputs: node.outputs.iter().map(|&value| wires.of(value)).collect(),
            attributes: node
                .op
                .attributes()
                .into_iter()
                .map(|(name, value)| (name, attribute(&value)))
                .collect(),
            subgraphs: regions
                .map(|(name, region)| self.add(format!("{name} of {}", node_name(&node.origin)), region))
                .collect(),
        }
    }
}

struct Wires<'a> {
    graph: &'a Graph,
    /// By value, the position of the node that gives it.
    givers: Vec<Option<usize>>,
}

impl Wires<'_> {
    fn of(&self, value: ValueId) -> Wire {
        let fact = self.graph.fact(value);
        let constant = fact.constant().filter(|_| self.graph.definition(value) == Definition::Constant);
        let name = value_name(self.graph, value);
        Wire {
            name,
            r#type: fact.to_string(),
            from: self.givers[value.index()],
            elements: constant.map(elements),
        }
    }
}

fn elements(tensor: &Tensor) -> String {
    let head = tensor.part(0, &[tensor.len().min(SHOWN)]).map(|head| format!("{head:?}")).unwrap_or_default();
    let listed = head.split_once('{').and_then(|(_, rest)| rest.strip_suffix('}')).unwrap_or_default();
    format!("{listed}{}", if tensor.len() > SHOWN { ", ..." } else { "" })
}

pub(super) fn list(items: &[impl std::fmt::Debug]) -> String {
    match items.len() {
        0..=SHOWN => format!("{items:?}"),
        count => format!("{:?} and {} more", &items[..SHOWN], count - SHOWN),
    }
}

fn attribute(value: &Attribute) -> String {
    match value {
        Attribute::Int(value) => value.to_string(),
        Attribute::Float(value) => format!("{value:?}"),
        Attribute::String(value) => value.clone(),
        Attribute::Tensor(value) => format!("{value} {}", elements(value)),
        Attribute::Type(value) => value.to_string(),
        Attribute::Ints(values) => list(values),
        Attribute::Floats(values) => list(values),
        Attribute::Strings(values) => list(values),
        other => format!("{other:?}"),
    }
}
