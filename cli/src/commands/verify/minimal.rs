//! The smallest part of a model that still shows a failure.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sardonyx::ir::{Definition, NodeId, ValueId};
use sardonyx::{Fact, Model, Module, Value};

use super::findings::{Findings, Minimal, Symptom};
use super::lab::{Lab, Place};
use super::non_finite;
use crate::files::{Named, Side, test_data};
use crate::graphs::value_name;
use crate::terminal;

/// The most nodes that are tried for removal, one at a time.
const MOST_TRIES: usize = 100;

const MODEL: &str = "model.onnx";
const DATA: &str = "test_data_set_0";

type Nodes = BTreeSet<NodeId>;

/// Some nodes as a model of their own, with the values that they had as inputs.
pub(super) struct Part {
    pub(super) module: Module,
    inputs: Named,
}

/// Fails if writing to this folder would replace a user's files.
pub(super) fn check_folder(folder: &Path) -> Result<()> {
    let is_taken = [MODEL, DATA].iter().any(|name| folder.join(name).exists());
    ensure!(!is_taken, "{} has a model or test data already; name another folder", folder.display());
    Ok(())
}

/// Writes an ONNX test folder, or says why there is none.
pub(super) fn write(lab: &Lab<'_>, findings: &Findings, folder: &Path) -> Result<Option<Minimal>> {
    let found = findings.symptom.as_ref().context("no node is known to be at fault");
    let (Part { module, inputs }, symptom) =
        match found.and_then(|symptom| Ok((reduce(lab, symptom)?, symptom))) {
            Ok(found) => found,
            Err(error) => {
                terminal::note(format_args!("no minimal model is written: {error:#}"));
                return Ok(None);
            }
        };
    let data = folder.join(DATA);
    test_data::write(
        &data,
        Side::Input,
        module.parameters().iter().zip(inputs.iter().map(|(_, value)| value)),
    )?;
    test_data::write(&data, Side::Output, module.outputs().iter().zip(&symptom.expected))?;
    module.model().save(folder.join(MODEL), Default::default())?;
    Ok(Some(Minimal { folder: folder.display().to_string(), nodes: module.model().graph.node_count() }))
}

/// Takes in ever more of the nodes before the symptom until it shows, then drops those that it does not need.
pub(super) fn reduce(lab: &Lab<'_>, symptom: &Symptom) -> Result<Part> {
    // A part that cannot be made or run does not show the symptom.
    let attempt = |nodes: &Nodes| {
        symptom.part(nodes, true).ok().filter(|part| symptom.shows_in(lab, part).unwrap_or(false))
    };
    let (mut depth, mut nodes) = (1usize, symptom.ancestors(1, &|_| true));
    let mut best = loop {
        if let Some(part) = attempt(&nodes) {
            break part;
        }
        depth += depth.div_ceil(2);
        let more = symptom.ancestors(depth, &|_| true);
        if more == nodes {
            // The failure may need the symbolic shapes.
            let whole = symptom.part(&nodes, false)?;
            ensure!(symptom.shows_in(lab, &whole)?, "the failure does not show in a part of the model");
            return Ok(whole);
        }
        nodes = more;
    };
    let graph = symptom.trace.graph();
    let root = graph.producer(symptom.value).map(|node| node.id());
    let candidates: Vec<_> =
        graph.order().into_iter().filter(|id| nodes.contains(id) && Some(*id) != root).collect();
    // Dropping a late node drops all that only it reads.
    for id in candidates.into_iter().rev().take(MOST_TRIES) {
        let fewer = symptom.ancestors(usize::MAX, &|other| other != id && nodes.contains(&other));
        if let Some(part) = (fewer != nodes).then(|| attempt(&fewer)).flatten() {
            (best, nodes) = (part, fewer);
        }
    }
    Ok(best)
}

impl Symptom {
    /// The `allowed` nodes from which the value is at most `depth` nodes away.
    fn ancestors(&self, depth: usize, allowed: &dyn Fn(NodeId) -> bool) -> Nodes {
        let (graph, mut nodes, mut level) = (self.trace.graph(), Nodes::new(), vec![self.value]);
        for _ in 0..depth {
            let producers = level.iter().filter_map(|&value| graph.producer(value));
            let new = producers.filter(|node| allowed(node.id()) && nodes.insert(node.id()));
            level = new.flat_map(|node| node.get().inputs.iter().flatten().copied()).collect();
            if level.is_empty() {
                break;
            }
        }
        nodes
    }

    /// With `fixed_shapes`, the part's inputs have the shapes of this run, and sizes computed from them are constants.
    fn part(&self, nodes: &Nodes, fixed_shapes: bool) -> Result<Part> {
        let (source, mut model) = (self.trace.graph(), self.trace.module.model().clone());
        let graph = &mut model.graph;
        let output = source
            .outputs()
            .iter()
            .find(|output| output.value == self.value)
            .map(|output| output.name.clone());
        graph.retain_outputs(|_| false);
        graph.add_output(&output.unwrap_or_else(|| value_name(source, self.value)), self.value, None);

        let operands = nodes.iter().flat_map(|&id| source.node(id).get().inputs.iter().flatten().copied());
        let is_given = |&value: &ValueId| match source.definition(value) {
            Definition::Node(id, _) => !nodes.contains(&id),
            definition => definition == Definition::Input,
        };
        let mut inputs = Named::new();
        for id in operands.chain([self.value]).filter(is_given).collect::<BTreeSet<_>>() {
            let (name, fact, value) =
                (value_name(source, id), source.fact(id), self.trace.get(id).cloned().unwrap_or_default());
            let stand_in = match &value {
                Value::Tensor(tensor) if fixed_shapes && fact.contents().is_some() => {
                    graph.constant(tensor.clone())
                }
                Value::Tensor(tensor) if fixed_shapes => {
                    graph.add_input(&name, &Fact::new(fact.ty.clone(), tensor.shape().iter().copied()))
                }
                _ => graph.add_input(&name, fact),
            };
            inputs.extend((graph.definition(stand_in) == Definition::Input).then_some((name, value)));
            graph.replace_uses(id, stand_in);
        }
        graph.remove_dead();
        (0..source.inputs().len()).rev().for_each(|index| graph.remove_input(index));
        graph.infer_all()?;
        // What counts is whether the file will show it.
        Ok(Part { module: Model::from_proto(&model.to_proto(None)?)?.into(), inputs })
    }

    fn shows_in(&self, lab: &Lab<'_>, Part { module, inputs }: &Part) -> Result<bool> {
        let (optimized, report) = lab.optimized(module, None)?;
        // A smaller part may fail for another reason.
        if self.rule.is_some_and(|rule| report.steps.iter().all(|step| step.rule != rule)) {
            return Ok(false);
        }
        let (name, actual) = lab.run(&optimized, inputs, Place::Target)?.swap_remove(0);
        Ok(match &self.expected {
            Some(expected) => lab.tolerance.compare(&name, &actual, expected)?.mismatch.is_some(),
            None => non_finite::describe(&actual).is_some(),
        })
    }
}
