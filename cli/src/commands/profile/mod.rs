//! `sardonyx profile`.

mod roofline;

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use sardonyx::Event;
use serde_json::json;

use self::roofline::Roofline;
use crate::table::Table;
use crate::terminal::{self, Progress, bar};
use crate::timing::{Budget, milliseconds, quantile};
use crate::workload::Workload;
use crate::{files, pages};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sardonyx profile model.onnx --by kernel
  sardonyx profile model.onnx --dim batch=8 --html profile.html")]
pub(crate) struct Profile {
    /// Give a row to each kernel, to each kernel and shape, or to each node
    #[arg(long, value_enum, default_value = "shape")]
    by: Grouping,
    /// Write a page that shows where the time goes, and each kernel against the machine's roofline
    #[arg(long, value_name = "FILE", value_parser = files::report_path())]
    html: Option<PathBuf>,
    /// Write the last run as a Chrome trace, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE", value_parser = files::report_path())]
    trace: Option<PathBuf>,
    #[command(flatten)]
    budget: Budget,
    /// Print the rows as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    workload: Workload,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, clap::ValueEnum)]
enum Grouping {
    Kernel,
    Shape,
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
        let engine = &self.workload.engine;
        let mut call = self.workload.call(engine.open()?)?;
        call.options = call.options.profile(true);
        let events =
            || anyhow::Ok(call.run()?.profile().context("the run gave no profile")?.events().to_vec());
        let (mut last, mut runs, start, mut progress) =
            (events()?, Vec::new(), Instant::now(), Progress::new());
        while let share @ ..1.0 = self.budget.share(runs.len(), start.elapsed()) {
            progress.show(share, "measuring");
            last = events()?;
            runs.push(self.totals(&last));
        }
        let (count, rows) = (runs.len(), medians(runs));
        if let Some(path) = &self.trace {
            files::write_bytes(path, terminal::json(&chrome_trace(&last))?)?;
        }
        if let Some(path) = &self.html {
            progress.erase();
            progress.show(1.0, "measuring the roofline");
            let data = json!({
                "runs": count,
                "device": call.session.target().to_string(),
                "isa": call.session.isa(),
                "threads": call.session.threads(),
                "roofline": Roofline::measure(&engine.options()).context("cannot measure the roofline")?,
                "timeline": self.timeline(&last, &rows),
                "rows": rows,
            });
            progress.erase();
            pages::PROFILE.write(path, &engine.model, &data)?;
        }
        progress.erase();
        if self.json { terminal::print_json(out, &rows) } else { Ok(print(out, &rows)?) }
    }

    fn group(&self, event: &Event) -> Group {
        let from = |grouping, text: &str| if self.by >= grouping { text.to_owned() } else { String::new() };
        let (shapes, node) = (from(Grouping::Shape, &event.shapes), from(Grouping::Node, &event.node));
        Group { operator: event.operator, kernel: event.kernel.clone(), shapes, node }
    }

    /// Each call of a run, as its row, its node and its milliseconds.
    fn timeline<'a>(&self, events: &'a [Event], rows: &[Row]) -> Vec<(usize, &'a str, f64)> {
        let positions: HashMap<_, _> = rows.iter().map(|row| &row.group).zip(0..).collect();
        let call =
            |event: &'a Event| (positions[&self.group(event)], &*event.node, milliseconds(event.duration));
        events.iter().map(call).collect()
    }

    fn totals(&self, events: &[Event]) -> HashMap<Group, Totals> {
        let mut totals = HashMap::<_, Totals>::new();
        for event in events {
            let sum = totals.entry(self.group(event)).or_default();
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
    // A sum of no floats would be -0.
    let total = rows.iter().fold(0f64, |total, row| total + row.totals.ms);
    let rate = |count: u64, ms: f64| {
        if count == 0 { String::new() } else { format!("{:.1}", count as f64 / ms / 1e6) }
    };
    let mut table =
        Table::new(">>=>>><<<", &["ms", "share", "", "calls", "GFLOP/s", "GB/s", "operator", "kernel", ""]);
    for Row { group, totals: Totals { calls, ms, flops, bytes } } in rows {
        let figures = [
            format!("{ms:.3}"),
            format!("{:.1}%", 100.0 * ms / total),
            bar(ms / rows[0].totals.ms, 6),
            calls.to_string(),
            rate(*flops, *ms),
            rate(*bytes, *ms),
        ];
        let names = [
            group.operator.to_owned(),
            group.kernel.clone(),
            format!("{} {}", group.shapes, group.node).trim().to_owned(),
        ];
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
