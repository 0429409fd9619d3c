//! What a verification found, and its report.

use std::io::{self, Write};

use sardonyx::ir::ValueId;
use sardonyx::{Comparison, Value};
use serde::Serialize;

use super::trace::Trace;
use crate::table::{Table, counted};
use crate::terminal::{BOLD, GOOD, paint, printable};

#[derive(Default, Serialize)]
pub(super) struct Verdict {
    pub(super) passed: bool,
    /// Where the expected values came from.
    pub(super) against: String,
    pub(super) outputs: Vec<Checked>,
    pub(super) failures: Vec<String>,
    /// For the first sample that failed.
    #[serde(flatten)]
    pub(super) findings: Findings,
}

#[derive(Serialize)]
pub(super) struct Checked {
    #[serde(skip_serializing_if = "Option::is_none")]
    sample: Option<String>,
    name: String,
    largest_error: f64,
    mismatch: Option<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Findings {
    pub(super) cause: Option<Cause>,
    pub(super) rewrite: Option<Rewrite>,
    pub(super) divergence: Option<Divergence>,
    pub(super) non_finite: Vec<NonFinite>,
    pub(super) minimal: Option<Minimal>,
    #[serde(skip)]
    pub(super) symptom: Option<Symptom>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cause {
    Optimizer,
    Kernels,
    Model,
    Randomness,
    NotReproduced,
}

/// The step of the optimizer before which the outputs match, and after which they do not.
#[derive(Serialize)]
pub(super) struct Rewrite {
    pub(super) rule: &'static str,
    pub(super) node: Option<String>,
    /// Counted from 1.
    pub(super) step: usize,
    pub(super) steps: usize,
    pub(super) error_before: f64,
    pub(super) error_after: f64,
}

/// The first node whose result is not as expected.
#[derive(Serialize)]
pub(super) struct Divergence {
    pub(super) node: String,
    pub(super) value: String,
    pub(super) mismatch: String,
    pub(super) matching_values_before: usize,
    /// How the node differs from the other model's.
    pub(super) differences: Vec<String>,
}

/// Where a NaN or an infinity is first seen.
#[derive(Serialize)]
pub(super) struct NonFinite {
    pub(super) kind: &'static str,
    /// `node`, `input` or `weight`.
    pub(super) source: &'static str,
    /// The node that computes the value or, for an input or a weight, the first that reads it.
    pub(super) node: Option<String>,
    pub(super) value: String,
    pub(super) elements: String,
    /// The ranges of the node's operands.
    pub(super) operands: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Minimal {
    pub(super) folder: String,
    pub(super) nodes: usize,
}

/// A value of the model that goes wrong.
pub(super) struct Symptom {
    /// The unoptimized run on the CPU.
    pub(super) trace: Trace,
    pub(super) value: ValueId,
    /// What it should be, unless it only has to be finite.
    pub(super) expected: Option<Value>,
    /// The rule that is to blame, if one is.
    pub(super) rule: Option<&'static str>,
}

impl Checked {
    pub(super) fn new(sample: Option<String>, Comparison { name, error, mismatch, .. }: Comparison) -> Self {
        Self { sample, name, largest_error: error, mismatch }
    }
}

impl Verdict {
    pub(super) fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new("<<><", &["sample", "output", "largest error", ""]);
        for Checked { sample, name, largest_error, mismatch } in &self.outputs {
            let mark = if mismatch.is_some() { "differs" } else { "" };
            table.row([
                sample.clone().unwrap_or_default(),
                name.clone(),
                format!("{largest_error:.2e}"),
                mark.into(),
            ]);
        }
        writeln!(out, "{table}")?;
        let mut lines = vec![("against", self.against.clone())];
        lines.extend(self.findings.lines());
        for (label, text) in lines {
            writeln!(out, "{} {}", paint(BOLD, format_args!("{label:14}")), printable(&text))?;
        }
        writeln!(out)?;
        if self.passed { writeln!(out, "{}", paint(GOOD, "The outputs match.")) } else { out.flush() }
    }
}

impl Findings {
    fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        lines.extend(self.cause.map(|cause| ("cause", cause.describe().to_owned())));
        if let Some(Rewrite { rule, node, step, steps, error_before, error_after }) = &self.rewrite {
            let place = node.as_ref().map(|node| format!(" at {node}")).unwrap_or_default();
            lines.push(("rewrite", format!("{rule:?}{place}, step {step} of {steps}")));
            lines.push((
                "",
                format!("it takes the outputs' error from {error_before:.2e} to {error_after:.2e}"),
            ));
        }
        if let Some(Divergence { node, value, mismatch, matching_values_before, differences }) =
            &self.divergence
        {
            lines.push((
                "first node",
                format!("{node}, after {}", counted(*matching_values_before, "matching value")),
            ));
            lines.push(("", format!("its result {value:?}: {mismatch}")));
            lines.extend(differences.iter().map(|difference| ("", difference.clone())));
        }
        for NonFinite { kind, source, node, value, elements, operands } in &self.non_finite {
            let label = if *kind == "NaN" { "first NaN" } else { "first infinity" };
            match (*source, node) {
                ("node", Some(node)) => lines
                    .extend([(label, node.clone()), ("", format!("its result {value:?} has {elements}"))]),
                (_, node) => {
                    lines.push((label, format!("the {source} {value:?} has {elements}")));
                    lines.extend(node.iter().map(|node| ("", format!("it is read by {node}"))));
                }
            }
            lines.extend(operands.iter().map(|operand| ("", operand.clone())));
        }
        if let Some(Minimal { folder, nodes }) = &self.minimal {
            lines.push((
                "minimal model",
                format!(
                    "{} in {folder}; verify it with the same flags to see the failure",
                    counted(*nodes, "node")
                ),
            ));
        }
        lines
    }
}

impl Cause {
    fn describe(self) -> &'static str {
        match self {
            Self::Optimizer => "the optimizer: without its rewrites the outputs match",
            Self::Kernels => {
                "the device or the precision: the outputs differ without the optimizer, and match on the CPU"
            }
            Self::Model => "not the optimizer or the device: the unoptimized run on the CPU differs too",
            Self::Randomness => "the model has random operators, so no two runs need agree",
            Self::NotReproduced => "unknown: the outputs match when the model is compiled again",
        }
    }
}
