//! From an optimized graph to a plan.

use sardonyx_ir::backend::Backend;
use sardonyx_ir::{CONTENTS_LIMIT, Fact, Graph, NodeId, Result, ValueId};

use super::memory::{self, estimated_bytes};
use super::{Operand, Plan, Source, Step, Target, Work};

impl Plan {
    /// Compiles each node. The graph is consumed so that a weight is freed as soon as it has been packed.
    pub(crate) fn build(mut graph: Graph, backend: &dyn Backend) -> Result<Self> {
        graph.remove_dead();
        let mut builder = Builder {
            registers: vec![None; graph.value_table_len()],
            reads: vec![0; graph.value_table_len()],
            sizes: Vec::new(),
            graph,
        };
        let inputs: Vec<_> = builder.graph.inputs().iter().map(|input| input.value).collect();
        let inputs = inputs.into_iter().map(|value| builder.input(value)).collect();
        let steps = builder.graph.order().into_iter().map(|id| builder.step(id, backend));
        let steps = steps.collect::<Result<_>>()?;
        let outputs = builder.graph.outputs().iter().map(|output| builder.operand(output.value)).collect();

        let mut plan = Self { steps, inputs, outputs, registers: builder.sizes.len(), slots: 0 };
        memory::assign(&mut plan, &builder.sizes);
        Ok(plan)
    }
}

struct Builder {
    graph: Graph,
    /// By value.
    registers: Vec<Option<usize>>,
    /// By value, how many of its uses have been compiled.
    reads: Vec<usize>,
    /// By register.
    sizes: Vec<u64>,
}

impl Builder {
    fn define(&mut self, value: ValueId) -> usize {
        self.sizes.push(estimated_bytes(self.graph.fact(value)));
        *self.registers[value.index()].insert(self.sizes.len() - 1)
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

    fn step(&mut self, id: NodeId, backend: &dyn Backend) -> Result<Step> {
        let origin = self.graph.node(id).origin.clone();
        let work = self.work(id, backend).map_err(|error| origin.blame(error))?;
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
        let target = |&value: &ValueId| Target {
            register: self.define(value),
            slot: None,
            dtype: self.graph.fact(value).dtype(),
            wanted: !self.graph.uses(value).is_empty(),
        };
        let outputs = node.outputs.iter().map(target).collect();
        Ok(Step {
            op: node.op,
            origin,
            work,
            inputs,
            captures: node.captures,
            outputs,
            last_reads: Vec::new(),
        })
    }

    fn work(&mut self, id: NodeId, backend: &dyn Backend) -> Result<Work> {
        let node = self.graph.node(id);
        if node.regions.is_empty() || backend.supports(node) {
            return backend.compile(node).map(Work::Kernel);
        }
        let regions = self.graph.regions_mut(id).iter_mut().map(std::mem::take);
        regions.map(|region| Plan::build(region, backend)).collect::<Result<_>>().map(Work::Control)
    }
}

/// A shape rule may read a small constant that its kernel has absorbed, so that is kept.
fn without_weights(fact: &Fact) -> Fact {
    let is_small = fact.constant().is_some_and(|tensor| tensor.len() <= CONTENTS_LIMIT);
    if is_small { fact.clone() } else { fact.without_contents() }
}
