//! Running graphs on samples.

use rustc_hash::FxHashMap;
use sardonyx_ir::backend::Evaluator;
use sardonyx_ir::{ErrorKind, Value, ensure, error};

use crate::prelude::*;

/// The inputs of one run, by name.
pub type Sample = Vec<(String, Value)>;

/// Calibration data. Each sample is asked for several times and dropped after use, so they need not fit in memory.
pub trait Samples {
    /// How many there are.
    fn count(&self) -> usize;
    /// One of them.
    fn sample(&self, index: usize) -> Result<Sample>;
    /// What an error calls one of them.
    fn name(&self, index: usize) -> String {
        format!("calibration sample {index}")
    }
}

impl Samples for Vec<Sample> {
    fn count(&self) -> usize {
        self.len()
    }

    fn sample(&self, index: usize) -> Result<Sample> {
        Ok(self[index].clone())
    }
}

/// Something that makes whole graphs ready to run.
pub trait Runner {
    /// Compiles a graph.
    fn load(&self, graph: Graph) -> Result<Box<dyn Executable + '_>>;
}

/// A graph that is ready to run.
pub trait Executable {
    /// Every output, in the graph's order.
    fn execute(&self, sample: &Sample) -> Result<Vec<Value>>;
}

/// Runs a graph node by node.
pub(super) struct Interpreter<'a> {
    pub(super) evaluator: &'a dyn Evaluator,
    pub(super) graph: Graph,
}

impl Executable for Interpreter<'_> {
    fn execute(&self, sample: &Sample) -> Result<Vec<Value>> {
        let mut arguments = Vec::new();
        for input in self.graph.inputs() {
            let given = sample.iter().find(|(name, _)| *name == input.name).map(|(_, value)| value.clone());
            let value = given.or_else(|| input.default.clone().map(Value::from));
            let value = value.ok_or_else(|| error!(Input, "input {:?} is missing", input.name))?;
            let fact = self.graph.fact(input.value);
            ensure!(fact.ty.admits(&value), Input, "input {:?} is {value}, but must be {fact}", input.name);
            arguments.push(value);
        }
        interpret(&self.graph, arguments, self.evaluator)
    }
}

fn interpret(graph: &Graph, arguments: Vec<Value>, evaluator: &dyn Evaluator) -> Result<Vec<Value>> {
    let mut known: FxHashMap<_, _> = graph.inputs().iter().map(|input| input.value).zip(arguments).collect();
    known.extend(
        graph.values().filter_map(|value| Some((value, graph.fact(value).constant()?.detached().into()))),
    );
    for node in graph.order().into_iter().map(|id| graph.node(id)) {
        let operands: Vec<_> = node.inputs.iter().map(|&input| known.get(&input?)).collect();
        let results = evaluate(node, &operands, evaluator).map_err(|error| node.origin.blame(error))?;
        known.extend(node.outputs.iter().copied().zip(results));
    }
    Ok(graph.outputs().iter().map(|output| known[&output.value].clone()).collect())
}

fn evaluate(node: NodeRef<'_>, operands: &[Option<&Value>], evaluator: &dyn Evaluator) -> Result<Vec<Value>> {
    ensure!(node.regions.is_empty(), Unsupported, "calibrating a model with control flow needs a runner");
    match evaluator.evaluate(node, operands) {
        Err(error) if error.kind() == ErrorKind::Unsupported && node.op.rules().is_composite() => {
            let mut parts = Graph::default();
            let constant = |operand: &Option<&Value>| {
                operand.map(|value| Ok(parts.constant(value.as_tensor()?.clone()))).transpose()
            };
            let inputs = operands.iter().map(constant).collect::<Result<Vec<_>>>()?;
            let id = parts.add(node.op.clone(), inputs, node.outputs.len())?;
            let copy = parts.node(id).get().clone();
            for result in copy.op.rules().decompose(&mut parts, &copy)? {
                parts.add_output("", result, None);
            }
            parts.remove_dead();
            interpret(&parts, Vec::new(), evaluator)
        }
        results => results,
    }
}
