//! From nodes to a segment.

use std::collections::{HashMap, HashSet};

use sardonyx_ir::backend::Backend;
use sardonyx_ir::{CONTENTS_LIMIT, Graph, NodeId, NodeRef, Result, Use, ValueId, error};

use super::{Input, Output, Segment, Source, Step, Work};
use crate::call::Given;
use crate::partition::Role;
use crate::setup::{Setup, Weights};
use crate::table::Table;
use crate::tuner::Candidates;
use crate::{Gpu, Partition};

impl Segment {
    /// Prepares the nodes of a [`Unit::Device`](crate::Unit::Device) and uploads their weights.
    ///
    /// It can run once [`Gpu::compile_kernels`] has been called.
    pub fn new(
        gpu: &Gpu,
        graph: &Graph,
        partition: &Partition,
        nodes: &[NodeId],
        cpu: &dyn Backend,
    ) -> Result<Self> {
        let members: HashSet<_> = nodes.iter().copied().collect();
        let (inputs, mut registers) = inputs_of(graph, partition, nodes, &members);
        let mut facts: Vec<_> =
            inputs.iter().map(|input| graph.fact(input.value).without_contents()).collect();
        let mut builder = Builder { gpu, partition, cpu, weights: Weights::default() };
        let (mut steps, mut outputs) = (Vec::new(), Vec::new());
        for node in nodes.iter().map(|&id| graph.node(id)) {
            for &value in &node.outputs {
                registers.insert(value, facts.len());
                let outside = || {
                    graph
                        .uses(value)
                        .iter()
                        .filter(|at| !matches!(at, Use::Node(id, _) if members.contains(id)))
                };
                if outside().next().is_some() {
                    let on_host = outside().any(|&at| is_read_by_host(graph, partition, at));
                    outputs.push(Output { value, register: facts.len(), on_host });
                }
                facts.push(graph.fact(value).without_contents());
            }
            steps.push(builder.step(node, &registers).map_err(|error| node.origin.blame(error))?);
        }
        Ok(Self { gpu: gpu.clone(), inputs, outputs, steps, facts, _weights: builder.weights.allocations })
    }
}

impl Gpu {
    /// Compiles, or reads from the cache, the kernels of all the segments so far.
    pub fn compile_kernels(&self) -> Result<()> {
        self.0.functions.compile(&self.0.cache)
    }
}

/// Control flow hands its operands on, perhaps to other segments, so it does not count.
fn is_read_by_host(graph: &Graph, partition: &Partition, at: Use) -> bool {
    let Use::Node(id, input) = at else { return false };
    let node = graph.node(id);
    (partition.role(id) == Role::Cpu && node.regions.is_empty()) || partition.reads_on_host(node, input)
}

/// The values that come from outside, with their registers.
fn inputs_of(
    graph: &Graph,
    partition: &Partition,
    nodes: &[NodeId],
    members: &HashSet<NodeId>,
) -> (Vec<Input>, HashMap<ValueId, usize>) {
    let (mut inputs, mut registers) = (Vec::new(), HashMap::new());
    for node in nodes.iter().map(|&id| graph.node(id)) {
        for (index, value) in
            node.inputs.iter().enumerate().filter_map(|(index, value)| Some((index, (*value)?)))
        {
            let is_inside = graph.producer(value).is_some_and(|from| members.contains(&from.id()));
            if is_inside || graph.fact(value).constant().is_some() {
                continue;
            }
            let register = *registers.entry(value).or_insert_with(|| {
                inputs.push(Input { value, on_device: false, on_host: false });
                inputs.len() - 1
            });
            let on_host = partition.reads_on_host(node, index);
            inputs[register].on_host |= on_host;
            inputs[register].on_device |= !on_host && partition.role(node.id()) != Role::Shapes;
        }
    }
    (inputs, registers)
}

struct Builder<'a> {
    gpu: &'a Gpu,
    partition: &'a Partition,
    cpu: &'a dyn Backend,
    weights: Weights,
}

impl Builder<'_> {
    fn step(&mut self, node: NodeRef<'_>, registers: &HashMap<ValueId, usize>) -> Result<Step> {
        let (work, absorbed) = match self.partition.role(node.id()) {
            Role::Shapes => (Work::Shapes(self.cpu.compile(node)?), Vec::new()),
            _ => self.prepare(node)?,
        };
        let mut source = |(index, value): (usize, &Option<ValueId>)| {
            let Some(value) = *value else { return Ok(Source::Absent) };
            let Some(tensor) = node.constant(index) else { return Ok(Source::Register(registers[&value])) };
            let on_host = matches!(work, Work::Shapes(_)) || self.partition.reads_on_host(node, index);
            let is_plain = !on_host && !absorbed.contains(&index);
            let device = is_plain.then(|| self.weights.plain(self.gpu, value, tensor)).transpose()?;
            let host = (on_host || tensor.len() <= CONTENTS_LIMIT).then(|| tensor.clone());
            if host.is_none() {
                tensor.release_pages();
            }
            Ok(Source::Constant(Box::new(Given {
                dtype: tensor.dtype(),
                shape: tensor.shape().into(),
                device,
                host,
            })))
        };
        let inputs = node.inputs.iter().enumerate().map(&mut source).collect::<Result<_>>()?;
        let outputs = node
            .outputs
            .iter()
            .enumerate()
            .map(|(index, value)| (registers[value], node.is_used(index)))
            .collect();
        Ok(Step { op: node.op.clone(), origin: node.origin.clone(), work, inputs, outputs })
    }

    /// The node's candidates, and the inputs that they absorb.
    fn prepare(&mut self, node: NodeRef<'_>) -> Result<(Work, Vec<usize>)> {
        let entry =
            Table::find(node, self.gpu.info()).ok_or_else(|| error!(Internal, "the device has no kernel"))?;
        let mut setup = Setup {
            node,
            gpu: self.gpu,
            weights: &mut self.weights,
            absorbed: Vec::new(),
            offers: Vec::new(),
            code_hash: 0,
        };
        let portable = (entry.prepare)(&mut setup)?;
        let ways = [portable].into_iter().chain(setup.offers).collect();
        let identity = format!("{:?} {}", node.op, setup.code_hash);
        Ok((Work::Device(Candidates { ways, identity }), setup.absorbed))
    }
}
