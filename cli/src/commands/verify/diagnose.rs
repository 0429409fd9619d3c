//! Finding the cause of a failure.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use sardonyx::ir::{NodeRef, ValueId};
use sardonyx::{Module, Tolerance};

use super::findings::{Cause, Divergence, Findings, Rewrite, Symptom};
use super::lab::{Lab, Place};
use super::non_finite;
use super::trace::Trace;
use crate::files::Named;
use crate::graphs::{self, node_name, value_name};

pub(super) enum Expected {
    /// The outputs of the model's own unoptimized run on the CPU.
    Own(Named),
    /// Another model, with its outputs.
    Model(Box<Module>, Named),
    /// From files, which may hold inner values too.
    Values(Named),
}

impl Expected {
    pub(super) fn values(&self) -> &Named {
        let (Self::Own(values) | Self::Model(_, values) | Self::Values(values)) = self;
        values
    }

    pub(super) fn describe(&self, other: Option<&Path>) -> String {
        match (self, other) {
            (Self::Values(_), _) => "the expected values".into(),
            (_, Some(other)) => format!("{}, unoptimized on the CPU", other.display()),
            (_, None) => "the same model, unoptimized on the CPU".into(),
        }
    }
}

pub(super) struct Case<'a> {
    pub(super) module: &'a Module,
    pub(super) inputs: &'a Named,
    pub(super) expected: &'a Expected,
}

/// How a variant of the model fares.
#[derive(Clone, Copy)]
struct Outcome {
    matches: bool,
    error: f64,
}

impl Case<'_> {
    fn outcome(&self, lab: &Lab<'_>, module: &Module, place: Place) -> Result<Outcome> {
        let comparisons = lab.compare(&lab.run(module, self.inputs, place)?, self.expected.values())?;
        Ok(Outcome {
            matches: comparisons.iter().all(|output| output.mismatch.is_none()),
            error: comparisons.iter().map(|output| output.error).fold(0.0, f64::max),
        })
    }

    fn trace(&self, lab: &Lab<'_>, module: &Module, place: Place) -> Result<Trace> {
        Trace::of(lab, module, self.inputs, place)
    }
}

/// Goes from the plainest run to the one that failed, and looks closely where the outputs first go wrong.
pub(super) fn mismatch(lab: &Lab<'_>, case: &Case<'_>) -> Result<Findings> {
    let only = |cause| Findings { cause: Some(cause), ..Findings::default() };
    if case.module.model().graph.nodes().any(NodeRef::is_random) {
        return Ok(only(Cause::Randomness));
    }
    let plain = case.trace(lab, case.module, Place::Reference)?;
    if !case.outcome(lab, case.module, Place::Reference)?.matches {
        return against_others(lab, case, plain);
    }
    let on_target = |step_limit| {
        let (module, report) = lab.optimized(case.module, step_limit)?;
        anyhow::Ok((case.outcome(lab, &module, Place::Target)?, report.steps))
    };
    let trace = |steps| case.trace(lab, &lab.optimized(case.module, Some(steps))?.0, Place::Target);

    let (mut good, mut before) = (0, on_target(Some(0))?.0);
    if !before.matches {
        let divergence = first_divergence(lab, &trace(0)?, &plain.named())?;
        return Ok(only(Cause::Kernels).at(divergence, plain, None));
    }
    let (mut after, steps) = on_target(None)?;
    if after.matches {
        return Ok(only(Cause::NotReproduced));
    }
    let mut bad = steps.len();
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        match on_target(Some(middle))?.0 {
            outcome if outcome.matches => (good, before) = (middle, outcome),
            outcome => (bad, after) = (middle, outcome),
        }
    }
    let Some(step) = steps.get(good) else { return Ok(only(Cause::NotReproduced)) };
    let rewrite = Rewrite {
        rule: step.rule,
        node: step.origin.as_ref().map(node_name),
        step: bad,
        steps: steps.len(),
        error_before: before.error,
        error_after: after.error,
    };
    // The graph of the step before has the same roundings, so it shows this step's effect alone.
    let (broken, mut previous, names) = (trace(bad)?, trace(good)?.named(), plain.names());
    previous.retain(|(name, _)| names.contains_key(&**name));
    let divergence = match first_divergence(lab, &broken, &previous)? {
        None => first_divergence(lab, &broken, &plain.named())?,
        found => found,
    };
    Ok(Findings { rewrite: Some(rewrite), ..only(Cause::Optimizer) }.at(divergence, plain, None))
}

/// For a model that disagrees with another, or with files, however it is run.
fn against_others(lab: &Lab<'_>, case: &Case<'_>, plain: Trace) -> Result<Findings> {
    let findings = Findings { cause: Some(Cause::Model), ..Findings::default() };
    let is_output = |name: &String| plain.graph().outputs().iter().any(|output| output.name == *name);
    match case.expected {
        Expected::Model(other, _) => {
            let other = case.trace(lab, other, Place::Reference)?;
            let expected = other.named();
            let mut divergence = first_divergence(lab, &plain, &expected)?;
            if let Some(Divergence { value, differences, .. }) = &mut divergence {
                *differences = node_differences(&plain, &other, value)?;
            }
            Ok(findings.at(divergence, plain, Some(&expected)))
        }
        Expected::Values(values) if !values.iter().all(|(name, _)| is_output(name)) => {
            Ok(findings.at(first_divergence(lab, &plain, values)?, plain, Some(values)))
        }
        // Outputs alone say nothing of where they began to differ.
        _ => Ok(findings),
    }
}

impl Findings {
    /// Records a divergence from the `expected` values, which by default are those of the plain run.
    fn at(self, divergence: Option<Divergence>, plain: Trace, expected: Option<&Named>) -> Self {
        let rule = self.rewrite.as_ref().map(|rewrite| rewrite.rule);
        let symptom = |name: &str| {
            let value = graphs::find(plain.graph(), name)?;
            let expected = match expected {
                Some(values) => values.iter().find(|(known, _)| known == name).map(|(_, value)| value),
                None => plain.get(value),
            };
            Some(Symptom { expected: Some(expected?.clone()), value, trace: plain, rule })
        };
        Self {
            symptom: divergence.as_ref().map(|divergence| &*divergence.value).and_then(symptom),
            divergence,
            ..self
        }
    }
}

/// The first result that differs from the expected value of its name.
fn first_divergence(lab: &Lab<'_>, ours: &Trace, expected: &Named) -> Result<Option<Divergence>> {
    let (names, mut wanted) = (ours.names(), HashMap::<ValueId, Vec<_>>::new());
    for entry @ (name, _) in expected {
        names.get(&**name).into_iter().for_each(|&value| wanted.entry(value).or_default().push(entry));
    }
    let results = ours.nodes().flat_map(|node| node.get().outputs.iter().copied());
    // Folding may have left an output without a node.
    let values = results.chain(ours.graph().outputs().iter().map(|output| output.value));
    let mut matching = 0;
    for (id, value) in values.filter_map(|id| Some((id, ours.get(id)?))) {
        for (name, expected) in wanted.remove(&id).unwrap_or_default() {
            if let Some(mismatch) = lab.tolerance.compare(name, value, expected)?.mismatch {
                let node =
                    ours.graph().producer(id).map_or("a constant".into(), |node| node_name(&node.origin));
                let (value, differences) = (name.clone(), Vec::new());
                return Ok(Some(Divergence {
                    node,
                    value,
                    mismatch,
                    matching_values_before: matching,
                    differences,
                }));
            }
            matching += 1;
        }
    }
    Ok(None)
}

/// How the nodes of two models that compute the value of this name differ.
fn node_differences(ours: &Trace, theirs: &Trace, name: &str) -> Result<Vec<String>> {
    let [Some(ours), Some(theirs)] =
        [ours, theirs].map(|trace| trace.graph().producer(graphs::find(trace.graph(), name)?))
    else {
        return Ok(Vec::new());
    };
    if ours.op.kind() != theirs.op.kind() {
        return Ok(vec![format!("the other model computes it with {}", node_name(&theirs.origin))]);
    }
    let mut differences = Vec::new();
    let (attributes, others) = (ours.op.attributes(), theirs.op.attributes());
    let keys = attributes.keys().chain(others.keys().filter(|key| !attributes.contains_key(*key)));
    differences.extend(
        keys.filter(|key| attributes.get(*key) != others.get(*key))
            .map(|key| format!("its attribute {key:?} differs")),
    );
    differences.extend((ours.regions != theirs.regions).then(|| "its subgraphs differ".to_owned()));
    let exactly = Tolerance::new(0.0, 0.0);
    for (slot, operand) in ours.operands().iter().enumerate() {
        if let (Some(operand), Some(weight), Some(other)) =
            (operand, ours.constant(slot), theirs.constant(slot))
        {
            let name = value_name(ours.graph(), *operand);
            let mismatch = exactly.compare(&name, &weight.clone().into(), &other.clone().into())?.mismatch;
            differences.extend(mismatch.map(|mismatch| format!("its weight {name:?}: {mismatch}")));
        }
    }
    Ok(differences)
}

/// Finds where the NaNs and infinities of the outputs, or those of any value, begin.
pub(super) fn non_finite(
    lab: &Lab<'_>,
    case: &Case<'_>,
    anywhere: bool,
    findings: &mut Findings,
) -> Result<()> {
    let plain = case.trace(lab, case.module, Place::Reference)?;
    let mut found = non_finite::origins(&plain, anywhere);
    if let Some(&(value, _)) = found.last() {
        findings.symptom.get_or_insert(Symptom { trace: plain, value, expected: None, rule: None });
    } else {
        let compiled = case.trace(lab, &lab.optimized(case.module, None)?.0, Place::Target)?;
        found = non_finite::origins(&compiled, anywhere);
    }
    findings.non_finite = found.into_iter().map(|(_, origin)| origin).collect();
    Ok(())
}
