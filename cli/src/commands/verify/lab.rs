//! Running variants of a model, to see which of them go wrong.

use std::collections::HashMap;

use anyhow::Result;
use sardonyx::optimizer::Report;
use sardonyx::{
    Comparison, Level, Module, Options, Outputs, Precision, RunOptions, Session, Target, Tolerance,
};

use crate::files::Named;
use crate::graphs;

/// Where a graph runs, exactly as it is.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// On the device and at the precision that are being checked.
    Target,
    /// On the CPU, at full precision.
    Reference,
}

type Optimizer<'a> = dyn Fn(&mut Module, Option<usize>) -> Result<Report> + 'a;

pub(super) struct Lab<'a> {
    /// Rewrites a graph for the target, in at most so many steps.
    pub(super) optimize: &'a Optimizer<'a>,
    pub(super) compile: &'a dyn Fn(Module, Place) -> Result<Session>,
    pub(super) options: RunOptions,
    pub(super) tolerance: Tolerance,
}

/// The options that run a graph as it is, once it has been optimized with `options` for `target`.
pub(super) fn without_rewrites(options: &Options, target: Target) -> Options {
    // A GPU's precision is a rewrite, which the graph has had. The CPU's is a choice of kernels.
    let options = options.clone().level(Level::None);
    if target == Target::Cpu { options } else { options.precision(Precision::F32) }
}

pub(super) fn named(outputs: &Outputs) -> Named {
    outputs.iter().map(|(name, value)| (name.to_owned(), value.clone())).collect()
}

/// A module as a session sees it with these inputs, and without the nodes that no output needs.
pub(super) fn prepared(module: &Module, inputs: &Named) -> Result<Module> {
    let mut module = module.clone();
    let graph = &mut module.model_mut().graph;
    graphs::freeze_defaults(graph, inputs)?;
    graph.remove_dead();
    Ok(module)
}

impl Lab<'_> {
    pub(super) fn run(&self, module: &Module, inputs: &Named, place: Place) -> Result<Named> {
        let session = (self.compile)(module.clone(), place)?;
        Ok(named(&session.run_with(inputs.iter().map(|(name, value)| (name, value)), &self.options)?))
    }

    pub(super) fn optimized(&self, module: &Module, step_limit: Option<usize>) -> Result<(Module, Report)> {
        let mut module = module.clone();
        let report = (self.optimize)(&mut module, step_limit)?;
        Ok((module, report))
    }

    /// Compares each actual value with the expected one of its name, if there is one.
    pub(super) fn compare(&self, actual: &Named, expected: &Named) -> Result<Vec<Comparison>> {
        let expected: HashMap<_, _> = expected.iter().map(|(name, value)| (name, value)).collect();
        let compare =
            |(name, value): &(String, _)| Some(self.tolerance.compare(name, value, expected.get(name)?));
        Ok(actual.iter().filter_map(compare).collect::<Result<_, _>>()?)
    }
}
