//! Building and changing a module.

use std::collections::HashSet;

use sardonyx_ir::{Definition, Graph, NodeId, OpKind, Use, ValueId, bail, ensure};

use super::{Instruction, Module, Operation};
use crate::{Fact, Result, Shape, Tensor};

impl Module {
    /// Adds a parameter after the others. Its strides do not matter: each run's tensor has its own.
    pub fn add_parameter(&mut self, name: &str, shape: &Shape) -> Result<Instruction> {
        let is_new = self.graph().inputs().iter().all(|input| input.name != name);
        ensure!(
            is_new && !name.is_empty(),
            Options,
            "a parameter needs a name of its own, and {name:?} is not one"
        );
        let mut bounds = self.bounds.clone();
        let dims = shape
            .dimensions()
            .iter()
            .enumerate()
            .map(|(axis, dimension)| bounds.declare(dimension, name, axis));
        let fact = Fact::new(shape.dtype(), dims.collect::<Result<Vec<_>>>()?);
        self.bounds = bounds;
        let value = self.model.graph.add_input(name, &fact);
        Ok(self.handle(value))
    }

    /// Adds a constant.
    pub fn add_literal(&mut self, tensor: impl Into<Tensor>) -> Instruction {
        let value = self.model.graph.constant(tensor.into());
        self.handle(value)
    }

    /// Adds a tensor of zeros that takes no room in the program, for an operator to fill.
    pub fn add_allocation(&mut self, shape: &Shape) -> Result<Instruction> {
        shape.byte_count()?;
        let lengths: Vec<_> = shape.lengths()?.into_iter().map(|length| length as i64).collect();
        let zeros = Operation::new("ConstantOfShape").with("value", Tensor::zeros(shape.dtype(), &[1])?);
        let lengths = self.add_literal(Tensor::vector(lengths));
        self.add_instruction(zeros, [lengths]).or_else(|error| self.erase(lengths).and(Err(error)))
    }

    /// Adds an operation and returns its first result; see [`results`](Self::results). `None` leaves an argument out.
    pub fn add_instruction(
        &mut self,
        operation: impl Into<Operation>,
        arguments: impl IntoIterator<Item = impl Into<Option<Instruction>>>,
    ) -> Result<Instruction> {
        self.add_instruction_with_modules(operation, arguments, &[], &[])
    }

    /// Adds an operation that runs modules, such as `If` or `Loop`. The modules are copied as they are now.
    ///
    /// A module sees nothing outside itself: its last parameters receive the `captures`.
    pub fn add_instruction_with_modules(
        &mut self,
        operation: impl Into<Operation>,
        arguments: impl IntoIterator<Item = impl Into<Option<Instruction>>>,
        modules: &[&Module],
        captures: &[Instruction],
    ) -> Result<Instruction> {
        let arguments =
            arguments.into_iter().map(|argument| argument.into().map(|given| self.value(given)).transpose());
        let arguments: Vec<_> = arguments.collect::<Result<_>>()?;
        self.add_node(operation.into(), &arguments, modules, captures)
    }

    fn add_node(
        &mut self,
        operation: Operation,
        arguments: &[Option<ValueId>],
        modules: &[&Module],
        captures: &[Instruction],
    ) -> Result<Instruction> {
        let captures: Vec<_> = captures.iter().map(|&capture| self.value(capture)).collect::<Result<_>>()?;
        let (results, op) = (operation.results, operation.into_op()?);
        // A loop's body gives its condition first.
        let given = modules
            .first()
            .map(|body| body.graph().outputs().len().saturating_sub((op.kind() == OpKind::Loop).into()));
        let results = results.or(given).unwrap_or(1);
        let regions = modules.iter().map(|module| module.graph().clone().into_region()).collect();
        let id = self.model.graph.add_with_regions(op, arguments, results, regions, &captures)?;
        Ok(self.handle(self.graph().node(id).output()))
    }

    /// Returns an instruction's value under a name, after what is returned already.
    pub fn add_return(&mut self, name: &str, instruction: Instruction) -> Result<()> {
        let is_new = self.graph().outputs().iter().all(|output| output.name != name);
        ensure!(
            is_new && !name.is_empty(),
            Options,
            "an output needs a name of its own, and {name:?} is not one"
        );
        let value = self.value(instruction)?;
        self.model.graph.add_output(name, value, None);
        Ok(())
    }

    /// Makes what reads `old` read `new`, apart from what `new` itself is computed from. `old` stays until it is erased.
    pub fn replace(&mut self, old: Instruction, new: Instruction) -> Result<()> {
        let (old, new) = (self.value(old)?, self.value(new)?);
        let graph = &mut self.model.graph;
        let spared = ancestors(graph, new);
        let is_moved = |at: &Use| !matches!(at, Use::Node(id, _) if spared.contains(id));
        let uses: Vec<_> = graph.uses(old).iter().copied().filter(is_moved).collect();
        let changes_facts = graph.fact(old) != graph.fact(new);
        let mut point_to = |value| {
            uses.iter().for_each(|&at| graph.redirect(at, value));
            if changes_facts { graph.infer_all() } else { Ok(()) }
        };
        point_to(new).or_else(|error| point_to(old).and(Err(error)))
    }

    /// Removes a parameter, a literal or an operation, none of whose results may be in use, and the literals that only
    /// it read.
    pub fn erase(&mut self, instruction: Instruction) -> Result<()> {
        for result in self.results(instruction)? {
            match self.graph().uses(self.value(result)?).first() {
                Some(&Use::Node(id, _)) => {
                    bail!(Options, "the instruction is read by a {}", self.graph().node(id).op.kind())
                }
                Some(&Use::Output(at)) => {
                    bail!(Options, "the instruction is returned as {:?}", self.graph().outputs()[at].name)
                }
                None => {}
            }
        }
        let (value, graph) = (self.value(instruction)?, &mut self.model.graph);
        if let Definition::Node(id, _) = graph.definition(value) {
            graph.remove(id);
        } else if let Some(position) = graph.inputs().iter().position(|input| input.value == value) {
            graph.remove_input(position);
        } else {
            graph.remove_if_unused_constant(value);
        }
        Ok(())
    }
}

/// The nodes that a value is computed from.
fn ancestors(graph: &Graph, value: ValueId) -> HashSet<NodeId> {
    let (mut found, mut pending) = (HashSet::new(), vec![value]);
    while let Some(value) = pending.pop() {
        if let Some(node) = graph.producer(value).filter(|node| found.insert(node.id())) {
            pending.extend(node.inputs.iter().flatten());
        }
    }
    found
}
