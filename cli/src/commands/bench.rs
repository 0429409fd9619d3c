//! `sardonyx bench`.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::engine::{Engine, Limits, positive, seconds};
use crate::inputs::Inputs;

/// However slow the model, a time budget allows this many runs.
const FEWEST_RUNS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Bench {
    #[command(flatten)]
    engine: Engine,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    budget: Budget,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// How long to measure for.
#[derive(clap::Args)]
pub(super) struct Budget {
    /// Keep running for this long, and at least 5 times
    #[arg(long, value_name = "S", value_parser = seconds, default_value = "2")]
    seconds: Duration,
    /// Run exactly this many times, after the first
    #[arg(long, value_name = "N", value_parser = positive(), conflicts_with = "seconds")]
    runs: Option<usize>,
}

impl Budget {
    /// The results of as many calls as the budget allows.
    pub(super) fn repeat<T>(&self, mut measure: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
        let start = Instant::now();
        let allows = |done| {
            self.runs.map_or_else(|| done < FEWEST_RUNS || start.elapsed() < self.seconds, |runs| done < runs)
        };
        (0..).take_while(|&done| allows(done)).map(|_| measure()).collect()
    }
}

#[derive(serde::Serialize)]
struct Figures {
    runs: usize,
    mean_ms: f64,
    median_ms: f64,
    p90_ms: f64,
    p95_ms: f64,
    p99_ms: f64,
    min_ms: f64,
    max_ms: f64,
    first_result_ms: f64,
    peak_rss_mb: Option<f64>,
    threads: usize,
    isa: &'static str,
}

impl Bench {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let start = Instant::now();
        let session = self.engine.open()?;
        let compile_ms = milliseconds(start.elapsed());
        let (inputs, options) = (self.inputs.load(session.inputs())?, self.limits.run_options());
        let time_one = || {
            let start = Instant::now();
            session.run_with(inputs.iter().map(|(name, value)| (name, value)), &options)?;
            Ok(milliseconds(start.elapsed()))
        };
        let first_result_ms = compile_ms + time_one()?;
        let mut times = self.budget.repeat(time_one)?;
        times.sort_by(f64::total_cmp);

        let figures = Figures {
            runs: times.len(),
            mean_ms: times.iter().sum::<f64>() / times.len() as f64,
            median_ms: quantile(&times, 0.5),
            p90_ms: quantile(&times, 0.9),
            p95_ms: quantile(&times, 0.95),
            p99_ms: quantile(&times, 0.99),
            min_ms: quantile(&times, 0.0),
            max_ms: quantile(&times, 1.0),
            first_result_ms,
            peak_rss_mb: peak_rss_mb(),
            threads: session.threads(),
            isa: session.isa(),
        };
        Ok(if self.json {
            writeln!(out, "{}", serde_json::to_string(&figures)?)
        } else {
            figures.print(out)
        }?)
    }
}

impl Figures {
    fn print(&self, out: &mut dyn Write) -> std::io::Result<()> {
        writeln!(out, "{} runs, {} threads, {}", self.runs, self.threads, self.isa)?;
        let times = [
            ("mean", self.mean_ms),
            ("median", self.median_ms),
            ("p90", self.p90_ms),
            ("p95", self.p95_ms),
            ("p99", self.p99_ms),
            ("min", self.min_ms),
            ("max", self.max_ms),
            ("first result", self.first_result_ms),
        ];
        times.iter().try_for_each(|(label, time)| writeln!(out, "{label:12} {time:10.3} ms"))?;
        self.peak_rss_mb.map_or(Ok(()), |peak| writeln!(out, "{:12} {peak:10.1} MiB", "peak memory"))
    }
}

pub(super) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

/// Interpolates between the two nearest of some sorted values.
pub(super) fn quantile(sorted: &[f64], fraction: f64) -> f64 {
    let position = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

/// The most memory that the process has had resident, where the system tells.
fn peak_rss_mb() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? / 1024.0)
}

#[cfg(test)]
mod tests {
    use super::quantile;

    #[test]
    fn quantiles_interpolate() {
        let sorted = [1.0, 2.0, 4.0, 8.0];
        assert_eq!([0.0, 0.5, 1.0].map(|fraction| quantile(&sorted, fraction)), [1.0, 3.0, 8.0]);
        assert_eq!(quantile(&[5.0], 0.99), 5.0);
    }
}
