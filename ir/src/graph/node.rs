//! Nodes.

use std::ops::Deref;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Graph, NodeId, ValueId};
use crate::{DType, Error, Fact, Op, Result, Tensor, error};

/// The node of the source model that a node stands for, so that messages name something the user knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Its operator.
    pub operator: &'static str,
    /// Its name, which may be empty.
    pub name: Arc<str>,
}

impl Origin {
    /// Records that an error happened in this node.
    #[doc(hidden)]
    pub fn blame(&self, error: Error) -> Error {
        error.in_node(self.operator, &self.name)
    }
}

/// An operator applied to values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// The operator and its attributes.
    pub op: Op,
    /// The operands, with `None` for an optional one that is left out, then the captures.
    pub inputs: SmallVec<[Option<ValueId>; 4]>,
    /// The results.
    pub outputs: SmallVec<[ValueId; 2]>,
    /// The bodies or branches.
    pub regions: Vec<Graph>,
    /// How many of the inputs, at the end, are there for the regions to read.
    pub captures: usize,
    /// What the node stands for.
    pub origin: Origin,
    /// Each input's position in its value's use list, which makes unlinking take constant time.
    pub(super) use_positions: SmallVec<[u32; 4]>,
}

impl Node {
    /// The inputs that are not captures.
    pub fn operands(&self) -> &[Option<ValueId>] {
        &self.inputs[..self.inputs.len() - self.captures]
    }

    /// An operand, unless it is left out.
    pub fn input(&self, index: usize) -> Option<ValueId> {
        *self.operands().get(index)?
    }

    /// An operand that must be there.
    #[doc(hidden)]
    pub fn required(&self, index: usize) -> Result<ValueId> {
        self.input(index).ok_or_else(|| error!(Model, "input {index} is missing"))
    }

    /// The first result.
    pub fn output(&self) -> ValueId {
        self.outputs[0]
    }
}

/// A node together with its graph.
#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    graph: &'a Graph,
    id: NodeId,
    node: &'a Node,
}

impl<'a> NodeRef<'a> {
    pub(super) fn new(graph: &'a Graph, id: NodeId, node: &'a Node) -> Self {
        Self { graph, id, node }
    }

    /// The node's id.
    pub fn id(self) -> NodeId {
        self.id
    }

    /// The graph that holds it.
    pub fn graph(self) -> &'a Graph {
        self.graph
    }

    /// The node, borrowed for as long as the graph is.
    pub fn get(self) -> &'a Node {
        self.node
    }

    /// What is known about an operand, unless it is left out.
    pub fn fact(self, input: usize) -> Option<&'a Fact> {
        Some(self.graph.fact(self.input(input)?))
    }

    /// The element type of a tensor operand.
    pub fn dtype(self, input: usize) -> Option<DType> {
        self.fact(input)?.dtype()
    }

    /// An operand's value, if it is a constant.
    pub fn constant(self, input: usize) -> Option<&'a Tensor> {
        self.fact(input)?.constant()
    }

    /// Whether the node has this output and something uses it.
    pub fn is_used(self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(|&value| !self.graph.uses(value).is_empty())
    }

    /// Whether nothing uses any output.
    #[doc(hidden)]
    pub fn is_dead(self) -> bool {
        !(0..self.outputs.len()).any(|output| self.is_used(output))
    }

    /// Whether two runs on the same operands may differ.
    pub fn is_random(self) -> bool {
        self.op.rules().is_random(self)
            || self.regions.iter().any(|region| region.nodes().any(NodeRef::is_random))
    }
}

impl Deref for NodeRef<'_> {
    type Target = Node;
    fn deref(&self) -> &Node {
        self.node
    }
}
