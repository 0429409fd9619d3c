//! Every value of one run.

use std::collections::HashMap;

use anyhow::Result;
use sardonyx::ir::{Graph, NodeRef, ValueId};
use sardonyx::{Module, Value};

use super::lab::{Lab, Place};
use crate::files::Named;
use crate::graphs;

/// The values of a main graph. Those within a loop or a branch are not seen.
pub(super) struct Trace {
    pub(super) module: Module,
    /// By the index of the value.
    values: Vec<Option<Value>>,
}

impl Trace {
    /// Runs a graph as it is, with every value that is used as an output.
    pub(super) fn of(lab: &Lab<'_>, module: &Module, inputs: &Named, place: Place) -> Result<Self> {
        let (graph, mut exposed) = (&module.model().graph, module.clone());
        let results = graph.nodes().flat_map(|node| node.get().outputs.iter().copied());
        let used: Vec<_> = results.filter(|&value| !graph.uses(value).is_empty()).collect();
        used.iter().for_each(|&value| {
            exposed.model_mut().graph.add_output(&format!("%{}", value.index()), value, None)
        });

        let mut values = vec![None; graph.value_table_len()];
        for value in graph.values() {
            values[value.index()] = graph.fact(value).constant().cloned().map(Value::from);
        }
        for input in graph.inputs() {
            values[input.value.index()] =
                inputs.iter().find(|(name, _)| *name == input.name).map(|(_, value)| value.clone());
        }
        let computed = lab.run(&exposed, inputs, place)?.into_iter().skip(graph.outputs().len());
        used.iter().zip(computed).for_each(|(id, (_, value))| values[id.index()] = Some(value));
        Ok(Self { module: module.clone(), values })
    }

    pub(super) fn graph(&self) -> &Graph {
        &self.module.model().graph
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.graph().order().into_iter().map(|id| self.graph().node(id))
    }

    pub(super) fn get(&self, value: ValueId) -> Option<&Value> {
        self.values[value.index()].as_ref()
    }

    /// The values by name, without any name that two of them have.
    pub(super) fn names(&self) -> HashMap<&str, ValueId> {
        let mut names = HashMap::new();
        for (name, value) in graphs::value_names(self.graph()) {
            let known: &mut Option<_> = names.entry(name).or_insert(Some(value));
            let is_output = || self.graph().outputs().iter().any(|output| output.name == name);
            *known = known.filter(|&first| first == value || is_output());
        }
        names.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    pub(super) fn named(&self) -> Named {
        let entry = |(name, value): (&str, _)| Some((name.to_owned(), self.get(value)?.clone()));
        self.names().into_iter().filter_map(entry).collect()
    }
}
