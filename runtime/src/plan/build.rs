//! From an optimized graph to a plan.

use std::ops::Range;

use sardonyx_ir::backend::Backend;
use sardonyx_ir::{CONTENTS_LIMIT, Fact, Graph, NodeId, Result, Use, ValueId};

use super::{Operand, Plan, Source, Step, Target, Wanted, Work, memory, twins};
use crate::Options;
use crate::accelerator::{Accelerator, Part, Segment};

/// What compiles a plan's nodes: the GPU if there is one, and the CPU for the rest.
#[derive(Clone, Copy)]
pub(crate) struct Backends<'a> {
    pub(crate) cpu: &'a dyn Backend,
    pub(crate) gpu: Option<&'a dyn Accelerator>,
}

impl Plan {
    /// Compiles each node. The graph is consumed so that a weight is freed as soon as it has been packed.
    pub(crate) fn build(mut graph: Graph, backends: Backends<'_>, options: &Options) -> Result<Self> {
        graph.remove_dead();
        let mut order = graph.order();
        let waves = options.parallel.then(|| sort_into_waves(&graph, &mut order));
        let parts = match backends.gpu {
            Some(gpu) => gpu.offload(&graph, backends.cpu)?,
            None => order.into_iter().map(|id| Part { nodes: vec![id], segment: None }).collect(),
        };
        let inputs: Vec<_> = graph.inputs().iter().map(|input| input.value).collect();
        let values = graph.value_table_len();
        let mut builder = Builder {
            graph,
            backends,
            options,
            registers: vec![None; values],
            reads: vec![0; values],
            defined: 0,
        };

        let inputs = inputs.into_iter().map(|value| builder.input(value)).collect();
        let step = |Part { nodes, segment }| match segment {
            Some(segment) => Ok(builder.offloaded(nodes[nodes.len() - 1], segment)),
            None => builder.step(nodes[0]),
        };
        let mut steps: Vec<_> = parts.into_iter().map(step).collect::<Result<_>>()?;
        twins::find(&steps).into_iter().zip(&mut steps).for_each(|(twin, step)| step.twin = twin);
        let outputs = builder.graph.outputs().iter().map(|output| builder.operand(output.value)).collect();
        let mut plan = Self { steps, inputs, outputs, waves, registers: builder.defined, slots: 0 };
        memory::assign(&mut plan, options.memory_pattern);
        Ok(plan)
    }
}

/// Sorts nodes by their distance from the inputs, and returns the runs of equal distance.
fn sort_into_waves(graph: &Graph, order: &mut [NodeId]) -> Vec<Range<usize>> {
    let mut depths = vec![0; graph.node_table_len()];
    for &id in &*order {
        let producers = graph.node(id).get().inputs.iter().filter_map(|&input| graph.producer(input?));
        depths[id.index()] = producers.map(|producer| depths[producer.id().index()] + 1).max().unwrap_or(0);
    }
    order.sort_by_key(|id| depths[id.index()]);
    let waves = order.chunk_by(|a, b| depths[a.index()] == depths[b.index()]);
    waves.scan(0, |end, wave| Some(std::mem::replace(end, *end + wave.len())..*end)).collect()
}

struct Builder<'a> {
    graph: Graph,
    backends: Backends<'a>,
    options: &'a Options,
    /// By value.
    registers: Vec<Option<usize>>,
    /// By value, how many of its uses have been compiled.
    reads: Vec<usize>,
    /// The number of registers.
    defined: usize,
}

impl Builder<'_> {
    fn define(&mut self, value: ValueId) -> usize {
        self.defined += 1;
        *self.registers[value.index()].insert(self.defined - 1)
    }

    fn input(&mut self, value: ValueId) -> Operand {
        if !self.graph.uses(value).is_empty() {
            self.define(value);
        }
        self.operand(value)
    }

    fn operand(&self, value: ValueId) -> Operand {
        let fact = self.graph.fact(value);
        let source = match (fact.constant(), self.registers[value.index()]) {
            (Some(tensor), _) => Source::Constant(tensor.clone().into()),
            (None, register) => register.map_or(Source::Nowhere, Source::Register),
        };
        Operand { source, fact: Some(without_weights(fact)) }
    }

    fn target(&mut self, value: ValueId) -> Target {
        Target {
            register: self.define(value),
            slot: None,
            fact: self.graph.fact(value).without_contents(),
            wanted: !self.graph.uses(value).is_empty(),
        }
    }

    fn offloaded(&mut self, last: NodeId, segment: Box<dyn Segment>) -> Step {
        let wanted = |(value, on_host): (ValueId, bool)| {
            let output = self
                .graph
                .uses(value)
                .iter()
                .find_map(|at| if let Use::Output(at) = at { Some(*at) } else { None });
            match output {
                _ if on_host => Wanted::OnHost,
                Some(output) if !self.graph.is_region() => Wanted::ByCaller(output),
                _ => Wanted::OnDevice,
            }
        };
        let wanted = segment.outputs().into_iter().map(wanted).collect();
        Step {
            op: self.graph.node(last).op.clone(),
            origin: self.graph.node(last).origin.clone(),
            inputs: segment.inputs().into_iter().map(|value| self.operand(value)).collect(),
            captures: 0,
            outputs: segment.outputs().into_iter().map(|(value, _)| self.target(value)).collect(),
            last_reads: Vec::new(),
            twin: None,
            work: Work::Offloaded(segment, wanted),
        }
    }

    fn step(&mut self, id: NodeId) -> Result<Step> {
        let origin = self.graph.node(id).origin.clone();
        let work = self.work(id).map_err(|error| origin.blame(error))?;
        let node = self.graph.node(id).get().clone();

        let mut inputs = Vec::with_capacity(node.inputs.len());
        for (index, &input) in node.inputs.iter().enumerate() {
            let Some(value) = input else {
                inputs.push(Operand { source: Source::Nowhere, fact: None });
                continue;
            };
            let mut operand = self.operand(value);
            if let (Work::Kernel(kernel), Some(weight)) = (&work, self.graph.fact(value).constant())
                && kernel.absorbs(index)
            {
                weight.release_pages();
                operand.source = Source::Nowhere;
            }
            inputs.push(operand);
            self.reads[value.index()] += 1;
            if self.reads[value.index()] == self.graph.uses(value).len() {
                self.graph.discard_constant(value);
            }
        }
        let outputs = node.outputs.iter().map(|&value| self.target(value)).collect();
        Ok(Step {
            op: node.op,
            origin,
            work,
            inputs,
            captures: node.captures,
            outputs,
            last_reads: Vec::new(),
            twin: None,
        })
    }

    fn work(&mut self, id: NodeId) -> Result<Work> {
        let node = self.graph.node(id);
        if node.regions.is_empty() || self.backends.cpu.supports(node) {
            return self.backends.cpu.compile(node).map(Work::Kernel);
        }
        let regions = self.graph.regions_mut(id).iter_mut().map(std::mem::take);
        regions
            .map(|region| Plan::build(region, self.backends, self.options))
            .collect::<Result<_>>()
            .map(Work::Control)
    }
}

/// A shape rule may read a small constant that its kernel has absorbed, so that is kept.
fn without_weights(fact: &Fact) -> Fact {
    let is_small = fact.constant().is_some_and(|tensor| tensor.len() <= CONTENTS_LIMIT);
    if is_small { fact.clone() } else { fact.without_contents() }
}
