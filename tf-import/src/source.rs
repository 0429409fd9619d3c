//! The structure of a `GraphDef`: its edges, its outputs, and the nodes that they need.

use rustc_hash::{FxHashMap, FxHashSet};
use sardonyx_ir::{Result, Shape, bail, ensure, error};

use crate::Options;
use crate::schema::{GraphDef, NodeDef};
use crate::tensor::RESOURCE;

/// How many names an error lists.
const EXCERPT: usize = 8;

/// A result of a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Edge {
    pub(crate) node: usize,
    /// `None` for a control input, or for all the results of a node that is an output by default.
    pub(crate) port: Option<usize>,
}

pub(crate) struct Source<'a> {
    pub(crate) nodes: &'a [NodeDef],
    pub(crate) options: &'a Options,
    /// The version of the format.
    pub(crate) version: i32,
    pub(crate) outputs: Vec<Edge>,
    /// The nodes that the outputs need, each after its inputs.
    pub(crate) order: Vec<usize>,
    /// For each of those nodes, the inputs that bear on its results.
    pub(crate) inputs: Vec<Vec<Edge>>,
    positions: FxHashMap<&'a str, usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Waiting,
    Open,
    Placed,
}

/// The node and the port in `node`, `node:port` or `^node`.
fn split(reference: &str) -> (&str, Option<usize>) {
    if let Some(name) = reference.strip_prefix('^') {
        return (name, None);
    }
    let numbered = reference.rsplit_once(':').and_then(|(name, port)| Some((name, Some(port.parse().ok()?))));
    numbered.unwrap_or((reference, Some(0)))
}

fn is_variable(node: &NodeDef) -> bool {
    matches!(&*node.op, "Variable" | "VariableV2" | "VarHandleOp")
        || (node.op == "Placeholder" && node.attr.get("dtype").is_some_and(|ty| ty.r#type == Some(RESOURCE)))
}

impl<'a> Source<'a> {
    pub(crate) fn new(proto: &'a GraphDef, options: &'a Options) -> Result<Self> {
        let (nodes, mut positions) = (&proto.node[..], FxHashMap::default());
        for (index, node) in nodes.iter().enumerate() {
            ensure!(!node.name.is_empty(), Model, "node {index} has no name");
            ensure!(
                positions.insert(&*node.name, index).is_none(),
                Model,
                "two nodes are named {:?}",
                node.name
            );
        }
        let version = proto.versions.as_ref().map_or(0, |versions| versions.producer);
        let inputs = vec![Vec::new(); nodes.len()];
        let mut source = Self { nodes, options, version, outputs: vec![], order: vec![], inputs, positions };
        source.outputs = source.find_outputs()?;
        source.sort()?;
        if let Some(variable) = source.order.iter().map(|&index| &nodes[index]).find(|node| is_variable(node))
        {
            bail!(
                Model,
                "the TensorFlow graph is not frozen: {:?} is a variable, whose value is not in the file; freeze the \
                 graph with `convert_variables_to_constants_v2`, or `convert_variables_to_constants` in TensorFlow 1",
                variable.name
            );
        }
        Ok(source)
    }

    /// The name of a result, without `:0`.
    pub(crate) fn name(&self, node: usize, port: usize) -> String {
        let name = &self.nodes[node].name;
        if port == 0 { name.clone() } else { format!("{name}:{port}") }
    }

    /// The shape that the options give to a placeholder.
    pub(crate) fn given_shape(&self, node: &NodeDef) -> Option<&'a Shape> {
        let shapes = &self.options.input_shapes;
        shapes.get(&format!("{}:0", node.name)).or_else(|| shapes.get(&node.name))
    }

    /// Whether the caller must give a node's value.
    pub(crate) fn is_fed(&self, node: &NodeDef) -> bool {
        node.op == "Placeholder" || (node.op == "PlaceholderWithDefault" && self.given_shape(node).is_some())
    }

    fn edge(&self, reference: &str) -> Option<Edge> {
        let (name, port) = split(reference);
        Some(Edge { node: *self.positions.get(name)?, port })
    }

    fn find_outputs(&self) -> Result<Vec<Edge>> {
        if self.options.outputs.is_empty() {
            let unread = self.unread();
            ensure!(!unread.is_empty(), Model, "the graph has no node that nothing reads; name its outputs");
            return Ok(unread);
        }
        let named = |name: &String| {
            self.edge(name).filter(|edge| edge.port.is_some()).ok_or_else(|| {
                let unread = self.unread().into_iter().take(EXCERPT);
                let names: Vec<_> = unread.map(|edge| &self.nodes[edge.node].name).collect();
                error!(Options, "the graph has no node {name:?} to be an output")
                    .note(format!("it ends in {names:?}"))
            })
        };
        let (mut outputs, mut seen) =
            (self.options.outputs.iter().map(named).collect::<Result<Vec<_>>>()?, FxHashSet::default());
        outputs.retain(|&edge| seen.insert(edge));
        Ok(outputs)
    }

    /// The nodes that have results and no reader. A `NoOp` that nothing waits for is not a reader.
    fn unread(&self) -> Vec<Edge> {
        let read_by = |is_reader: &dyn Fn(&NodeDef) -> bool| -> FxHashSet<&str> {
            let readers = self.nodes.iter().filter(|node| is_reader(node));
            readers.flat_map(|node| &node.input).map(|input| split(input).0).collect()
        };
        let mentioned = read_by(&|_| true);
        let read = read_by(&|node| node.op != "NoOp" || mentioned.contains(&*node.name));
        let is_output =
            |node: &NodeDef| !read.contains(&*node.name) && !matches!(&*node.op, "NoOp" | "Assert");
        let outputs = (0..self.nodes.len()).filter(|&index| is_output(&self.nodes[index]));
        outputs.map(|node| Edge { node, port: None }).collect()
    }

    /// For each node, whether it stands for a branch: a `Switch`, an `Identity` of one, or a `NoOp` or a constant that
    /// waits for such a node, as those of an inlined function do.
    fn branch_markers(&self) -> Vec<bool> {
        let is_switch = |index: usize| self.nodes[index].op == "Switch";
        let mut followers = vec![Vec::new(); self.nodes.len()];
        for (index, NodeDef { op, input, .. }) in self.nodes.iter().enumerate() {
            let follows =
                |edge: &Edge| op == "NoOp" || op == "Const" || (op == "Identity" && is_switch(edge.node));
            let edges = input.iter().filter_map(|input| self.edge(input));
            edges.filter(follows).for_each(|edge| followers[edge.node].push(index));
        }
        let mut markers = vec![false; self.nodes.len()];
        let mut pending: Vec<_> = (0..self.nodes.len()).filter(|&index| is_switch(index)).collect();
        while let Some(index) = pending.pop() {
            markers[index] = true;
            pending.append(&mut followers[index]);
        }
        markers
    }

    /// A frozen graph has no effects to order, so a control input matters only if it ties its node to a branch.
    fn relevant_inputs(&self, node: &NodeDef, branch_markers: &[bool]) -> Result<Vec<Edge>> {
        // A loop is refused for its operators, which says more than its cycle would.
        if self.is_fed(node) || node.op == "NextIteration" {
            return Ok(Vec::new());
        }
        let resolve = |input: &String| {
            let missing = || error!(Model, "node {:?} reads {input:?}, which is not in the graph", node.name);
            self.edge(input).ok_or_else(missing)
        };
        let mut edges = node.input.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        edges.retain(|edge| edge.port.is_some() || branch_markers[edge.node]);
        Ok(edges)
    }

    fn sort(&mut self) -> Result<()> {
        let (mut marks, branch_markers) = (vec![Mark::Waiting; self.nodes.len()], self.branch_markers());
        // A node is opened when it is first on top, and placed when it is there again.
        let mut stack: Vec<_> = self.outputs.iter().rev().map(|edge| edge.node).collect();
        while let Some(&index) = stack.last() {
            if marks[index] != Mark::Waiting {
                self.order.extend((marks[index] == Mark::Open).then_some(index));
                marks[index] = Mark::Placed;
                stack.pop();
                continue;
            }
            marks[index] = Mark::Open;
            self.inputs[index] = self.relevant_inputs(&self.nodes[index], &branch_markers)?;
            for edge in self.inputs[index].iter().rev() {
                let [reader, read] = [index, edge.node].map(|index| &self.nodes[index].name);
                let is_ancestor = marks[edge.node] == Mark::Open;
                ensure!(
                    !is_ancestor,
                    Model,
                    "the graph has a cycle: {reader:?} reads {read:?}, which needs it"
                );
                stack.push(edge.node);
            }
        }
        // The model's inputs keep the order of the file.
        let (mut inputs, others): (Vec<_>, Vec<_>) =
            self.order.iter().copied().partition(|&index| self.is_fed(&self.nodes[index]));
        inputs.sort_unstable();
        self.order = [inputs, others].concat();
        Ok(())
    }
}
