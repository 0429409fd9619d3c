//! The walk over the nodes, which also decides the branches of TensorFlow 1's conditionals.

use std::collections::BTreeMap;

use sardonyx_ir::{Graph, Origin, Result, ValueId, bail, ensure};

use crate::interface::Interface;
use crate::node::Node;
use crate::ops;
use crate::source::{Edge, Source};

/// The operators that shape the graph instead of computing.
pub(crate) const STRUCTURAL: [&str; 5] = ["Placeholder", "PlaceholderWithDefault", "Switch", "Merge", "NoOp"];

/// What became of a node.
#[derive(Clone)]
enum Outcome {
    /// Its results. That of a `Switch` for the branch that is not taken is `None`.
    Results(Vec<Option<ValueId>>),
    /// It is in a branch that is not taken.
    Dead,
    /// It is unsupported, or comes after a node that is.
    Blocked,
}

pub(crate) struct Importer<'a> {
    source: &'a Source<'a>,
    interface: Interface<'a>,
    graph: Graph,
    outcomes: Vec<Outcome>,
    /// The operators that were needed and are not supported, each with the names of its nodes.
    pub(crate) unsupported: BTreeMap<&'a str, Vec<&'a str>>,
}

impl<'a> Importer<'a> {
    /// Converts every node that can be.
    pub(crate) fn run(source: &'a Source<'a>) -> Result<Self> {
        let mut importer = Self {
            source,
            interface: Interface::new(source),
            graph: Graph::default(),
            outcomes: vec![Outcome::Blocked; source.nodes.len()],
            unsupported: BTreeMap::new(),
        };
        for &index in &source.order {
            let def = &source.nodes[index];
            // The graph blames the nodes that it refuses.
            let blame = |error: sardonyx_ir::Error| {
                if error.node().is_some() { error } else { error.in_node(&def.op, &def.name) }
            };
            importer.outcomes[index] = importer.convert(index).map_err(blame)?;
            importer.name_results(index);
        }
        importer.graph.set_origin(None);
        Ok(importer)
    }

    /// Adds the outputs.
    pub(crate) fn finish(mut self) -> Result<Graph> {
        for &Edge { node, port } in &self.source.outputs {
            let count = if let Outcome::Results(results) = &self.outcomes[node] { results.len() } else { 0 };
            for number in port.map_or_else(|| (0..count).collect(), |port| vec![port]) {
                let name = self.source.name(node, number);
                match self.result(node, number)? {
                    Some(value) => self.interface.add_output(&mut self.graph, node, &name, value)?,
                    None if port.is_some() => {
                        bail!(Options, "output {name:?} is in a branch that is never taken")
                    }
                    None => {}
                }
            }
        }
        ensure!(!self.graph.outputs().is_empty(), Model, "every output is in a branch that is never taken");
        self.graph.remove_dead();
        Ok(self.graph)
    }

    fn result(&self, node: usize, port: usize) -> Result<Option<ValueId>> {
        let Outcome::Results(results) = &self.outcomes[node] else { return Ok(None) };
        let (def, count) = (&self.source.nodes[node], results.len());
        let Some(&result) = results.get(port) else {
            bail!(
                Model,
                "result {port} of {} {:?} is asked for, but we compute {count} for it",
                def.op,
                def.name
            )
        };
        Ok(result)
    }

    fn convert(&mut self, index: usize) -> Result<Outcome> {
        let (def, edges) = (&self.source.nodes[index], &self.source.inputs[index]);
        let (mut inputs, mut is_dead, mut is_blocked) = (Vec::new(), false, false);
        for edge in edges {
            match (&self.outcomes[edge.node], edge.port) {
                (Outcome::Blocked, _) => is_blocked = true,
                (Outcome::Dead, _) => is_dead = true,
                (_, None) => {}
                (_, Some(port)) => match self.result(edge.node, port)? {
                    Some(value) => inputs.push(value),
                    None => is_dead = true,
                },
            }
        }
        if is_dead && (def.op != "Merge" || (inputs.is_empty() && !is_blocked)) {
            return Ok(Outcome::Dead);
        }
        let rule = ops::find(&def.op);
        let Some(operator) = rule.map(|rule| rule.0).or(STRUCTURAL.into_iter().find(|name| *name == def.op))
        else {
            return Ok(self.refuse(index));
        };
        if is_blocked {
            return Ok(Outcome::Blocked);
        }

        self.graph.set_origin(Some(Origin { operator, name: def.name.as_str().into() }));
        let node = Node::new(&mut self.graph, def, inputs);
        Ok(Outcome::Results(match (rule, operator) {
            (Some((_, rule)), _) => rule.convert(&node)?.into_iter().map(Some).collect(),
            (_, "NoOp") => Vec::new(),
            (_, "Merge") => {
                let count = node.inputs.len();
                ensure!(
                    count == 1,
                    Unsupported,
                    "{count} inputs have a value, so the result depends on timing"
                );
                vec![Some(node.input(0)?)]
            }
            (_, "Switch") => match node.known(node.input(1)?).as_deref() {
                Some([0]) => vec![Some(node.input(0)?), None],
                Some([1]) => vec![None, Some(node.input(0)?)],
                _ => return Ok(self.refuse(index)),
            },
            _ => vec![Some(self.interface.placeholder(&node, index)?)],
        }))
    }

    fn refuse(&mut self, index: usize) -> Outcome {
        let def = &self.source.nodes[index];
        self.unsupported.entry(&def.op).or_default().push(&def.name);
        Outcome::Blocked
    }

    fn name_results(&mut self, index: usize) {
        let Outcome::Results(results) = &self.outcomes[index] else { return };
        for (port, &result) in results.iter().enumerate() {
            if let Some(value) = result.filter(|&value| self.graph.value_name(value).is_none()) {
                self.graph.set_value_name(value, &self.source.name(index, port));
            }
        }
    }
}
