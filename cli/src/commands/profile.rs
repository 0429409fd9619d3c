//! `sardonyx profile`.

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sardonyx::Event;
use serde_json::json;

use super::bench::{Budget, milliseconds, quantile};
use crate::engine::{Engine, Limits};
use crate::files::write_atomically;
use crate::inputs::Inputs;
use crate::table::Table;

#[derive(clap::Args)]
pub(crate) struct Profile {
    #[command(flatten)]
    engine: Engine,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    budget: Budget,
    /// What shares a row
    #[arg(long, value_enum, default_value = "shape")]
    by: Grouping,
    /// Write the last run as a Chrome trace, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Print the rows as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, clap::ValueEnum)]
enum Grouping {
    /// The calls of one kernel
    Kernel,
    /// The calls of one kernel on operands of one shape
    Shape,
    /// The calls of one node
    Node,
}

#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize)]
struct Group {
    operator: &'static str,
    kernel: String,
    shapes: String,
    node: String,
}

/// The calls of a group in one run.
#[derive(Default, serde::Serialize)]
struct Totals {
    calls: usize,
    ms: f64,
    flops: u64,
    bytes: u64,
}

#[derive(serde::Serialize)]
struct Row {
    #[serde(flatten)]
    group: Group,
    #[serde(flatten)]
    totals: Totals,
}

impl Profile {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let session = self.engine.open()?;
        let (inputs, options) =
            (self.inputs.load(session.inputs())?, self.limits.run_options().profile(true));
        let mut last = Vec::new();
        let mut measure = || {
            let outputs = session.run_with(inputs.iter().map(|(name, value)| (name, value)), &options)?;
            last = outputs.profile().context("the run gave no profile")?.events().to_vec();
            Ok(self.totals(&last))
        };
        measure()?;
        let rows = medians(self.budget.repeat(measure)?);
        if let Some(path) = &self.trace {
            write_atomically(path, |file| Ok(serde_json::to_writer(file, &chrome_trace(&last))?))?;
        }
        Ok(if self.json { writeln!(out, "{}", serde_json::to_string(&rows)?) } else { print(out, &rows) }?)
    }

    fn totals(&self, events: &[Event]) -> HashMap<Group, Totals> {
        let mut totals = HashMap::<_, Totals>::new();
        let from = |grouping, text: &str| if self.by >= grouping { text.to_owned() } else { String::new() };
        for event in events {
            let (shapes, node) = (from(Grouping::Shape, &event.shapes), from(Grouping::Node, &event.node));
            let sum = totals
                .entry(Group { operator: event.operator, kernel: event.kernel.clone(), shapes, node })
                .or_default();
            sum.calls += 1;
            sum.ms += milliseconds(event.duration);
            sum.flops += event.flops;
            sum.bytes += event.bytes;
        }
        totals
    }
}

/// The groups of the last run with their median times, slowest first.
fn medians(mut runs: Vec<HashMap<Group, Totals>>) -> Vec<Row> {
    let last = runs.pop().unwrap_or_default();
    let row = |(group, totals): (Group, Totals)| {
        let mut times: Vec<_> =
            runs.iter().filter_map(|run| run.get(&group)).chain([&totals]).map(|run| run.ms).collect();
        times.sort_by(f64::total_cmp);
        Row { group, totals: Totals { ms: quantile(&times, 0.5), ..totals } }
    };
    let mut rows: Vec<_> = last.into_iter().map(row).collect();
    rows.sort_by(|a, b| b.totals.ms.total_cmp(&a.totals.ms));
    rows
}

fn print(out: &mut dyn Write, rows: &[Row]) -> std::io::Result<()> {
    let total: f64 = rows.iter().map(|row| row.totals.ms).sum();
    let rate = |count: u64, ms: f64| {
        if count == 0 { String::new() } else { format!("{:.1}", count as f64 / ms / 1e6) }
    };
    let mut table =
        Table::new(">>>>><<<", &["ms", "share", "calls", "GFLOP/s", "GB/s", "operator", "kernel", ""]);
    for Row { group, totals: Totals { calls, ms, flops, bytes } } in rows {
        let figures = [
            format!("{ms:.3}"),
            format!("{:.1}%", 100.0 * ms / total),
            calls.to_string(),
            rate(*flops, *ms),
            rate(*bytes, *ms),
        ];
        let names =
            [group.operator.to_owned(), group.kernel.clone(), format!("{} {}", group.shapes, group.node)];
        table.row(figures.into_iter().chain(names));
    }
    let (calls, flops) =
        rows.iter().fold((0, 0), |(calls, flops), row| (calls + row.totals.calls, flops + row.totals.flops));
    writeln!(
        out,
        "{table}{total:.3} ms in {calls} calls, {:.1} GFLOP/s",
        flops as f64 / total.max(f64::MIN_POSITIVE) / 1e6
    )
}

fn chrome_trace(events: &[Event]) -> serde_json::Value {
    let complete = |event: &Event| {
        json!({
            "name": event.operator, "ph": "X", "pid": 0, "tid": 0,
            "ts": milliseconds(event.start) * 1e3, "dur": milliseconds(event.duration) * 1e3,
            "args": { "node": event.node, "kernel": event.kernel, "shapes": event.shapes, "flops": event.flops, "bytes": event.bytes },
        })
    };
    json!({ "traceEvents": events.iter().map(complete).collect::<Vec<_>>() })
}
