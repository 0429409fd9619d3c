//! A module, and reading it.

use std::fmt;

use sardonyx_ir::{Definition, Graph, NodeRef, ValueId, ensure, error};

use super::lineage::Lineage;
use super::{Bounds, Operation};
use crate::{Fact, Model, Port, Result, Shape, Tensor};

/// One graph of a [`Program`](crate::Program): parameters, literals, instructions and what is returned.
///
/// Each instruction's shape is inferred as it is added, so an error comes from the call that causes it, and a call that
/// fails changes nothing. A clone takes the handles that were made before it, and no later ones.
#[derive(Debug)]
pub struct Module {
    pub(crate) name: String,
    pub(crate) is_entry_point: bool,
    pub(crate) model: Model,
    pub(crate) bounds: Bounds,
    lineage: Lineage,
    /// The order of the values that existed at the last sort, and how many there were.
    sorted: (Vec<ValueId>, usize),
}

/// A handle to a parameter, a literal or one result of an operation. It is never reused for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    module: u64,
    value: ValueId,
}

/// What an [`Instruction`] is.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum InstructionKind {
    /// The parameter of this name.
    Parameter(String),
    /// This constant.
    Literal(Tensor),
    /// A result of this operation.
    Operation(Operation),
}

impl Module {
    /// An empty module, to be built and then added to a program or passed to an instruction.
    pub fn new() -> Self {
        Model::new(Graph::default()).into()
    }

    /// The name within its program.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The graph with its metadata, which can be saved as ONNX.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The graph with its metadata, for the [optimizer](crate::optimizer). Handles to what it removes become stale.
    pub fn model_mut(&mut self) -> &mut Model {
        &mut self.model
    }

    /// Takes another graph with the same parameters, such as a quantized copy. Every handle from before becomes stale.
    pub fn set_model(&mut self, model: Model) {
        let Self { model, lineage, .. } = Self::from(model);
        (self.model, self.lineage) = (model, lineage);
        self.sort();
    }

    /// The parameters' names and shapes.
    pub fn parameters(&self) -> Vec<Port> {
        Port::inputs_of(self.graph(), &self.bounds)
    }

    /// The names and shapes of what is returned.
    pub fn outputs(&self) -> Vec<Port> {
        Port::outputs_of(self.graph(), &self.bounds)
    }

    /// What is returned.
    pub fn returns(&self) -> Vec<Instruction> {
        self.graph().outputs().iter().map(|output| self.handle(output.value)).collect()
    }

    /// The parameters, literals and operations (by their first results), in the order they were added or last sorted.
    pub fn instructions(&self) -> Vec<Instruction> {
        let values = self.sorted.0.iter().copied().chain(self.graph().values_since(self.sorted.1));
        let is_listed = |instruction: &Instruction| {
            self.value(*instruction)
                .is_ok_and(|value| !matches!(self.graph().definition(value), Definition::Node(_, 1..)))
        };
        values.map(|value| self.handle(value)).filter(is_listed).collect()
    }

    /// Puts each instruction after its arguments, as a replacement may not have left it.
    pub fn sort(&mut self) {
        let graph = self.graph();
        let leaves = graph.values().filter(|&value| graph.producer(value).is_none());
        let order = leaves.chain(graph.order().into_iter().map(|id| graph.node(id).output())).collect();
        self.sorted = (order, graph.value_table_len());
    }

    /// Whether an instruction is of this module and has not been erased.
    pub fn contains(&self, instruction: Instruction) -> bool {
        self.value(instruction).is_ok()
    }

    /// What an instruction is.
    pub fn kind(&self, instruction: Instruction) -> Result<InstructionKind> {
        let (graph, value) = (self.graph(), self.value(instruction)?);
        Ok(if let Some(node) = graph.producer(value) {
            InstructionKind::Operation(Operation::of(&node.op).results(node.outputs.len()))
        } else if let Some(tensor) = graph.fact(value).constant() {
            InstructionKind::Literal(tensor.clone())
        } else {
            let input = graph.inputs().iter().find(|input| input.value == value);
            InstructionKind::Parameter(input.map(|input| input.name.clone()).unwrap_or_default())
        })
    }

    /// All that is known of an instruction's value, which need not be a tensor.
    pub fn fact(&self, instruction: Instruction) -> Result<&Fact> {
        Ok(self.graph().fact(self.value(instruction)?))
    }

    /// The shape of an instruction that gives a tensor of known rank.
    pub fn shape(&self, instruction: Instruction) -> Result<Shape> {
        let fact = self.fact(instruction)?;
        self.bounds
            .shape_of(fact)
            .ok_or_else(|| error!("the instruction gives {fact}, not a tensor of known rank"))
    }

    /// What an instruction reads, with `None` for an optional argument that is left out.
    pub fn arguments(&self, instruction: Instruction) -> Result<Vec<Option<Instruction>>> {
        let inputs = self.node(instruction)?.into_iter().flat_map(|node| &node.get().inputs);
        Ok(inputs.map(|input| input.map(|value| self.handle(value))).collect())
    }

    /// The last [arguments](Self::arguments) of an instruction, which the last parameters of its modules receive.
    pub fn captures(&self, instruction: Instruction) -> Result<Vec<Instruction>> {
        let captures = |node: NodeRef<'_>| {
            node.inputs[node.operands().len()..].iter().flatten().map(|&value| self.handle(value)).collect()
        };
        Ok(self.node(instruction)?.map(captures).unwrap_or_default())
    }

    /// Copies of the modules that an instruction runs, such as the branches of an `If`.
    pub fn modules(&self, instruction: Instruction) -> Result<Vec<Module>> {
        let regions = self.node(instruction)?.into_iter().flat_map(|node| &node.get().regions);
        Ok(regions.map(|region| Model::new(region.clone()).into()).collect())
    }

    /// The name that an instruction had in a model file, as a node or as a value.
    pub fn source_name(&self, instruction: Instruction) -> Result<Option<&str>> {
        let (node, value) = (self.node(instruction)?, self.value(instruction)?);
        let name = node.map_or_else(|| self.graph().value_name(value), |node| Some(&node.get().origin.name));
        Ok(name.filter(|name| !name.is_empty()))
    }

    /// All the results of the operation that an instruction is one of.
    pub fn results(&self, instruction: Instruction) -> Result<Vec<Instruction>> {
        let all = |node: NodeRef<'_>| node.outputs.iter().map(|&value| self.handle(value)).collect();
        Ok(self.node(instruction)?.map_or_else(|| vec![instruction], all))
    }

    /// The operations that read an instruction, once for each use.
    pub fn users(&self, instruction: Instruction) -> Result<Vec<Instruction>> {
        Ok(self.graph().consumers(self.value(instruction)?).map(|node| self.handle(node.output())).collect())
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.model.graph
    }

    pub(super) fn handle(&self, value: ValueId) -> Instruction {
        Instruction { module: self.lineage.maker_of(value.index()), value }
    }

    pub(super) fn value(&self, Instruction { module, value }: Instruction) -> Result<ValueId> {
        let is_ours =
            module == self.lineage.maker_of(value.index()) && value.index() < self.graph().value_table_len();
        ensure!(is_ours, Options, "the instruction belongs to another module");
        ensure!(
            self.graph().definition(value) != Definition::Removed,
            Options,
            "the instruction has been erased"
        );
        Ok(value)
    }

    fn node(&self, instruction: Instruction) -> Result<Option<NodeRef<'_>>> {
        Ok(self.graph().producer(self.value(instruction)?))
    }
}

impl Clone for Module {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            is_entry_point: self.is_entry_point,
            model: self.model.clone(),
            bounds: self.bounds.clone(),
            lineage: self.lineage.branch(self.graph().value_table_len()),
            sorted: self.sorted.clone(),
        }
    }
}

impl Default for Module {
    fn default() -> Self {
        Self::new()
    }
}

impl From<Model> for Module {
    fn from(model: Model) -> Self {
        let (lineage, bounds) = (Lineage::new(), Bounds::default());
        Self { name: String::new(), is_entry_point: false, model, bounds, lineage, sorted: (Vec::new(), 0) }
    }
}

/// Modules are equal when they have the same name, ranges, loop limits and [graph](Graph#impl-PartialEq-for-Graph).
impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.is_entry_point, &self.bounds) == (&other.name, other.is_entry_point, &other.bounds)
            && self.graph() == other.graph()
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.graph().fmt(f)
    }
}
