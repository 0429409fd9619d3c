//! Which nodes run where, in as few turns between the CPU and the device as their dependencies allow.

use std::collections::BTreeMap;

use sardonyx_ir::backend::Backend;
use sardonyx_ir::{CONTENTS_LIMIT, DType, Graph, NodeId, NodeRef, Op, Use, ValueId};

use crate::Gpu;
use crate::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The device has no kernel for it.
    Cpu,
    /// It launches kernels, and reads these inputs on the host.
    Device(&'static [usize]),
    /// It is arithmetic on shapes, which the host does once for each schedule.
    Shapes,
}

/// A part of a graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A node that the device cannot run.
    Cpu(NodeId),
    /// The nodes of a [`Segment`](crate::Segment), in an order in which they can run.
    Device(Vec<NodeId>),
}

/// A graph's parts.
pub struct Partition {
    /// In an order in which they can run.
    pub units: Vec<Unit>,
    /// By node.
    roles: Vec<Role>,
}

pub(crate) fn reads_only_shape(op: &Op) -> bool {
    matches!(op, Op::ShapeOf(_) | Op::Size(_))
}

fn is_small(graph: &Graph, value: ValueId) -> bool {
    let fact = graph.fact(value);
    is_plain(graph, value) && fact.element_count().as_usize().is_some_and(|count| count <= CONTENTS_LIMIT)
}

fn is_plain(graph: &Graph, value: ValueId) -> bool {
    graph.fact(value).dtype().is_some_and(|dtype| dtype != DType::String)
}

impl Partition {
    pub(crate) fn role(&self, node: NodeId) -> Role {
        self.roles[node.index()]
    }

    /// Whether a node in a segment needs an input's elements on the host before anything is launched.
    pub(crate) fn reads_on_host(&self, node: NodeRef<'_>, input: usize) -> bool {
        match self.role(node.id()) {
            Role::Cpu => false,
            Role::Device(inputs) => inputs.contains(&input),
            Role::Shapes => !reads_only_shape(&node.op),
        }
    }

    /// Marks the small nodes that follow from shapes alone, and those that only feed shapes.
    fn find_shape_arithmetic(&mut self, graph: &Graph, order: &[NodeId], cpu: &dyn Backend) {
        let is_arithmetic = |node: NodeRef<'_>| {
            let mut values = node.inputs.iter().flatten().chain(&node.outputs);
            let is_pure = node.regions.is_empty() && !node.is_random() && !matches!(node.op, Op::Custom(_));
            is_pure && values.all(|&value| is_small(graph, value)) && cpu.supports(node)
        };
        for node in order.iter().map(|&id| graph.node(id)) {
            let is_known = |&value: &ValueId| {
                graph.fact(value).constant().is_some()
                    || graph.producer(value).is_some_and(|from| self.role(from.id()) == Role::Shapes)
            };
            let measures =
                reads_only_shape(&node.op) && node.input(0).is_some_and(|value| is_plain(graph, value));
            if measures || (node.inputs.iter().flatten().all(is_known) && is_arithmetic(node)) {
                self.roles[node.id().index()] = Role::Shapes;
            }
        }
        for node in order.iter().rev().map(|&id| graph.node(id)) {
            let is_host_read =
                |at: &Use| matches!(*at, Use::Node(id, input) if self.reads_on_host(graph.node(id), input));
            if node.outputs.iter().flat_map(|&value| graph.uses(value)).all(is_host_read)
                && is_arithmetic(node)
            {
                self.roles[node.id().index()] = Role::Shapes;
            }
        }
    }

    /// Gives each node the earliest turn that it can have: the CPU has the even ones.
    fn take_turns(&mut self, graph: &Graph, order: &[NodeId]) {
        let (mut turns, mut by_turn) = (vec![0; graph.node_table_len()], BTreeMap::<usize, Vec<_>>::new());
        for node in order.iter().map(|&id| graph.node(id)) {
            let after = |(input, value): (usize, &Option<ValueId>)| {
                let from = graph.producer((*value)?)?.id();
                let must_wait = matches!(self.role(from), Role::Device(_)) && self.reads_on_host(node, input);
                Some(turns[from.index()] + usize::from(must_wait))
            };
            let earliest: usize = node.inputs.iter().enumerate().filter_map(after).max().unwrap_or(0);
            let turn =
                if self.role(node.id()) == Role::Cpu { earliest.next_multiple_of(2) } else { earliest | 1 };
            turns[node.id().index()] = turn;
            by_turn.entry(turn).or_default().push(node.id());
        }
        for (turn, nodes) in by_turn {
            match turn % 2 {
                0 => self.units.extend(nodes.into_iter().map(Unit::Cpu)),
                _ => self.units.push(Unit::Device(nodes)),
            }
        }
    }
}

impl Gpu {
    /// Splits a graph, but not its regions. `cpu` does the arithmetic on shapes.
    pub fn partition(&self, graph: &Graph, cpu: &dyn Backend) -> Partition {
        let mut partition = Partition { units: Vec::new(), roles: vec![Role::Cpu; graph.node_table_len()] };
        for node in graph.nodes() {
            let entry = Table::find(node, self.info());
            partition.roles[node.id().index()] =
                entry.map_or(Role::Cpu, |entry| Role::Device(entry.host_inputs));
        }
        let order = graph.order();
        partition.find_shape_arithmetic(graph, &order, cpu);
        partition.take_turns(graph, &order);
        partition
    }
}
