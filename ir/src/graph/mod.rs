//! The graph, and reading it.

mod build;
mod compare;
mod edit;
mod infer;
mod node;
mod order;
mod verify;

use std::sync::Arc;

pub use node::{Node, NodeRef, Origin};

use crate::{Fact, Tensor};

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(u32);

        impl $id {
            /// The position in a side table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A node of one graph. Ids grow and are never reused.
    NodeId,
    /// A value of one graph. Ids grow and are never reused.
    ValueId
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// It is one of the graph's inputs.
    Input,
    /// It is the tensor in its fact.
    Constant,
    /// It is this output of this node.
    Node(NodeId, usize),
    /// It has been removed.
    Removed,
}

/// Where a value goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// To this input of this node.
    Node(NodeId, usize),
    /// To this output of the graph.
    Output(usize),
}

/// A parameter of a graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// The name by which callers give it.
    pub name: String,
    /// Its value within the graph.
    pub value: ValueId,
    /// What it is when the caller leaves it out.
    pub default: Option<Tensor>,
}

/// A result of a graph. Its name is its own, so any value can be returned, and more than once.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The name by which callers read it.
    pub name: String,
    /// Its value within the graph.
    pub value: ValueId,
    /// What the model says of it. A hint for people, and often wrong.
    pub declared: Option<Fact>,
    /// The position in the value's use list.
    use_position: usize,
}

#[derive(Clone, Debug)]
struct ValueEntry {
    definition: Definition,
    fact: Fact,
    name: Option<Arc<str>>,
    uses: Vec<Use>,
}

/// Nodes and values in single-assignment form.
///
/// A graph that belongs to a node is a *region*. Regions are closed: the outer values that they read are the node's
/// last [`captures`](Node::captures) inputs, and arrive as the last inputs of each of its regions.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// The name in the model.
    pub name: String,
    nodes: Vec<Option<Node>>,
    values: Vec<ValueEntry>,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
    live_nodes: usize,
    /// What new nodes are attributed to.
    origin: Option<Origin>,
    is_region: bool,
}

impl Graph {
    /// An empty region. A region may never run, so operands of impossible shapes are an error only when it does.
    pub fn region() -> Self {
        Self { is_region: true, ..Self::default() }
    }

    /// This graph as a [region](Self::region).
    pub fn into_region(self) -> Self {
        Self { is_region: true, ..self }
    }

    /// Whether this graph belongs to a node.
    pub fn is_region(&self) -> bool {
        self.is_region
    }

    /// The parameters.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The results.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// The node, unless it has been removed.
    pub fn get(&self, id: NodeId) -> Option<NodeRef<'_>> {
        Some(NodeRef::new(self, id, self.nodes.get(id.index())?.as_ref()?))
    }

    /// The node.
    ///
    /// # Panics
    /// If it has been removed.
    pub fn node(&self, id: NodeId) -> NodeRef<'_> {
        self.get(id).expect("the node has been removed")
    }

    /// The nodes, oldest first. See [`order`](Self::order) for an order in which they can run.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeRef<'_>> {
        self.nodes_since(0)
    }

    /// The nodes added since [`node_table_len`](Self::node_table_len) was `mark`.
    #[doc(hidden)]
    pub fn nodes_since(&self, mark: usize) -> impl DoubleEndedIterator<Item = NodeRef<'_>> {
        (mark..self.nodes.len()).filter_map(|index| self.get(NodeId(index as u32)))
    }

    /// The number of nodes, not counting those in regions.
    pub fn node_count(&self) -> usize {
        self.live_nodes
    }

    /// The length of a side table indexed by [`NodeId`].
    #[doc(hidden)]
    pub fn node_table_len(&self) -> usize {
        self.nodes.len()
    }

    /// The length of a side table indexed by [`ValueId`].
    #[doc(hidden)]
    pub fn value_table_len(&self) -> usize {
        self.values.len()
    }

    /// The values, oldest first.
    pub fn values(&self) -> impl Iterator<Item = ValueId> {
        self.values_since(0)
    }

    /// The values added since [`value_table_len`](Self::value_table_len) was `mark`.
    #[doc(hidden)]
    pub fn values_since(&self, mark: usize) -> impl Iterator<Item = ValueId> {
        (mark as u32..self.values.len() as u32)
            .map(ValueId)
            .filter(|&value| self.definition(value) != Definition::Removed)
    }

    /// What is known about a value.
    pub fn fact(&self, value: ValueId) -> &Fact {
        &self.values[value.index()].fact
    }

    /// Where a value comes from.
    pub fn definition(&self, value: ValueId) -> Definition {
        self.values[value.index()].definition
    }

    /// The node that computes a value, if one does.
    pub fn producer(&self, value: ValueId) -> Option<NodeRef<'_>> {
        if let Definition::Node(id, _) = self.definition(value) { self.get(id) } else { None }
    }

    /// Where a value goes, in no particular order.
    pub fn uses(&self, value: ValueId) -> &[Use] {
        &self.values[value.index()].uses
    }

    /// The nodes that read a value, once for each use.
    pub fn consumers(&self, value: ValueId) -> impl Iterator<Item = NodeRef<'_>> {
        self.uses(value).iter().filter_map(|&at| if let Use::Node(id, _) = at { self.get(id) } else { None })
    }

    /// The node that is a value's only use.
    #[doc(hidden)]
    pub fn sole_consumer(&self, value: ValueId) -> Option<NodeRef<'_>> {
        if let [Use::Node(id, _)] = self.uses(value) { self.get(*id) } else { None }
    }

    /// The name that a value had in the model.
    pub fn value_name(&self, value: ValueId) -> Option<&str> {
        self.values[value.index()].name.as_deref()
    }

    /// How many levels of regions lie below this graph.
    #[doc(hidden)]
    pub fn height(&self) -> usize {
        self.nodes
            .iter()
            .flatten()
            .flat_map(|node| &node.regions)
            .map(|region| region.height() + 1)
            .max()
            .unwrap_or(0)
    }

    fn entry_mut(&mut self, value: ValueId) -> &mut ValueEntry {
        &mut self.values[value.index()]
    }

    fn node_mut(&mut self, id: NodeId) -> &mut Node {
        self.nodes[id.index()].as_mut().expect("the node has been removed")
    }
}
