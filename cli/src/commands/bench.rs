//! `sardonyx bench`.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::engine::positive;
use crate::flags::Typed;
use crate::table::{Table, counted};
use crate::terminal::{self, BOLD, Progress, bar, paint};
use crate::timing::{Budget, milliseconds, quantile};
use crate::workload::{Call, Workload};

/// Contenders take about this many turns each, so that a change in the machine's speed touches them alike.
const TURNS: f64 = 10.0;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sardonyx bench model.onnx --dim batch=8
  sardonyx bench model.onnx --callers 4 --threads 1
  sardonyx bench model.onnx model-int8.onnx
  sardonyx bench model.onnx --vs '--threads 1' --vs '--opt-level none'")]
pub(crate) struct Bench {
    /// Also time with these flags changed, or with another model, as in --vs '--threads 1'
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true, value_parser = words)]
    vs: Vec<Variation>,
    #[command(flatten)]
    budget: Budget,
    /// Print one JSON object, or for a comparison an array of them
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    setting: Typed<Setting>,
    /// More models to time with the same flags
    #[arg(value_name = "OTHER_MODEL", help_heading = None::<&str>)]
    others: Vec<PathBuf>,
}

/// All that may differ between contenders.
#[derive(clap::Args)]
struct Setting {
    /// Threads that run the model at the same time
    #[arg(long, value_name = "N", value_parser = positive(), default_value = "1")]
    callers: usize,
    #[command(flatten)]
    workload: Workload,
}

#[derive(Clone)]
struct Variation {
    name: String,
    words: Vec<OsString>,
}

fn words(text: &str) -> Result<Variation, &'static str> {
    let words = if Path::new(text).is_file() { Some(vec![text.to_owned()]) } else { shlex::split(text) };
    let words = words
        .filter(|words| !words.is_empty())
        .ok_or("expected a model or flags, with their quotes closed")?;
    Ok(Variation { name: text.to_owned(), words: words.into_iter().map(Into::into).collect() })
}

struct Contender {
    name: String,
    call: Call,
    callers: usize,
    first_result: Duration,
    times: Vec<f64>,
    /// The length of its turns so far.
    elapsed: Duration,
}

#[derive(serde::Serialize)]
struct Figures {
    name: String,
    runs: usize,
    mean_ms: f64,
    median_ms: f64,
    p90_ms: f64,
    p95_ms: f64,
    p99_ms: f64,
    min_ms: f64,
    max_ms: f64,
    runs_per_second: f64,
    first_result_ms: f64,
    /// It is the whole process's, and so is not known for one of several contenders.
    peak_rss_mb: Option<f64>,
    callers: usize,
    threads: usize,
    device: String,
    isa: &'static str,
}

impl Bench {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let model = |path: &PathBuf| Variation {
            name: path.display().to_string(),
            words: vec!["--".into(), path.into()],
        };
        let variations = self.others.iter().map(model).chain(self.vs.iter().cloned());
        let settings = variations.map(|Variation { name, words }| Ok((name, self.setting.varied(words)?)));
        let settings: Vec<_> = settings.collect::<Result<_>>()?;
        let mut contenders =
            vec![Contender::new(self.setting.workload.engine.model.display().to_string(), &self.setting)?];
        for (name, setting) in settings {
            contenders.push(Contender::new(name.clone(), &setting).with_context(|| name)?);
        }
        self.measure(&mut contenders)?;

        let is_alone = contenders.len() == 1;
        let figures: Vec<_> = contenders.into_iter().map(|contender| contender.figures(is_alone)).collect();
        match (&figures[..], self.json) {
            ([figures], true) => terminal::print_json(out, figures),
            ([figures], false) => Ok(figures.print(out)?),
            (figures, true) => terminal::print_json(out, &figures),
            (figures, false) => Ok(write!(out, "{}", side_by_side(figures))?),
        }
    }

    fn measure(&self, contenders: &mut [Contender]) -> Result<()> {
        let (mut progress, count, budget) = (Progress::new(), contenders.len(), &self.budget);
        let share = |contender: &Contender| budget.share(contender.times.len(), contender.elapsed);
        // Whoever is furthest behind goes next.
        while let Some(next) =
            (0..count).min_by(|&a, &b| share(&contenders[a]).total_cmp(&share(&contenders[b])))
            && share(&contenders[next]) < 1.0
        {
            progress.show(contenders.iter().map(share).sum::<f64>() / count as f64, "measuring");
            let contender = &mut contenders[next];
            // With several callers the end of a turn leaves some idle, so a lone contender has only one.
            let goal = if count == 1 && contender.callers > 1 {
                1.0
            } else {
                (share(contender) + 1.0 / TURNS).min(1.0)
            };
            let (runs, before, start) = (contender.times.len(), contender.elapsed, Instant::now());
            let times = contender.turn(&|started| {
                let is_first_round = started < contender.callers;
                budget.share(runs + started, before + start.elapsed())
                    < if is_first_round { 1.0 } else { goal }
            })?;
            contender.elapsed += start.elapsed();
            contender.times.extend(times);
        }
        Ok(())
    }
}

impl Contender {
    fn new(name: String, Setting { callers, workload }: &Setting) -> Result<Self> {
        let start = Instant::now();
        let session = workload.engine.open()?;
        let (compilation, call, start) = (start.elapsed(), workload.call(session)?, Instant::now());
        call.run()?;
        let first_result = compilation + start.elapsed();
        let contender =
            Self { name, call, callers: *callers, first_result, times: Vec::new(), elapsed: Duration::ZERO };
        // Each caller's first run allocates its buffers.
        if *callers > 1 {
            contender.turn(&|started| started < *callers)?;
        }
        Ok(contender)
    }

    /// The times of the runs that the callers make while `goes_on` allows, given how many have been started.
    fn turn(&self, goes_on: &(dyn Fn(usize) -> bool + Sync)) -> Result<Vec<f64>> {
        let (started, call) = (AtomicUsize::new(0), &self.call);
        let caller = || {
            let mut times = Vec::new();
            while goes_on(started.fetch_add(1, Ordering::Relaxed)) {
                let start = Instant::now();
                call.run()?;
                times.push(milliseconds(start.elapsed()));
            }
            anyhow::Ok(times)
        };
        std::thread::scope(|scope| {
            let others = (1..self.callers).map(|_| std::thread::Builder::new().spawn_scoped(scope, caller));
            let others: Vec<_> = others.collect::<Result<_, _>>().context("cannot start so many callers")?;
            let mut times = caller()?;
            for other in others {
                times.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(times)
        })
    }

    fn figures(self, is_alone: bool) -> Figures {
        let Self { name, call: Call { session, .. }, callers, first_result, mut times, elapsed } = self;
        times.sort_by(f64::total_cmp);
        Figures {
            name,
            runs: times.len(),
            mean_ms: times.iter().sum::<f64>() / times.len() as f64,
            median_ms: quantile(&times, 0.5),
            p90_ms: quantile(&times, 0.9),
            p95_ms: quantile(&times, 0.95),
            p99_ms: quantile(&times, 0.99),
            min_ms: quantile(&times, 0.0),
            max_ms: quantile(&times, 1.0),
            runs_per_second: times.len() as f64 / elapsed.as_secs_f64(),
            first_result_ms: milliseconds(first_result),
            peak_rss_mb: peak_rss_mb().filter(|_| is_alone),
            callers,
            threads: session.threads(),
            device: session.target().to_string(),
            isa: session.isa(),
        }
    }
}

impl Figures {
    fn print(&self, out: &mut dyn Write) -> std::io::Result<()> {
        let (runs, callers, threads) =
            (counted(self.runs, "run"), counted(self.callers, "caller"), counted(self.threads, "thread"));
        writeln!(
            out,
            "{}",
            paint(BOLD, format_args!("{runs} by {callers} on {}, {threads}, {}", self.device, self.isa))
        )?;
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
        writeln!(out, "{:12} {:10.1} runs/s", "throughput", self.runs_per_second)?;
        self.peak_rss_mb.map_or(Ok(()), |peak| writeln!(out, "{:12} {peak:10.1} MiB", "peak memory"))
    }
}

fn side_by_side(all: &[Figures]) -> Table {
    let headings = ["", "runs", "median ms", "p95 ms", "first ms", "runs/s", "relative", ""];
    let mut table = Table::new("<>>>>>>=", &headings);
    let best = all.iter().map(|figures| figures.runs_per_second).fold(0.0, f64::max);
    for figures in all {
        table.row([
            figures.name.clone(),
            figures.runs.to_string(),
            format!("{:.3}", figures.median_ms),
            format!("{:.3}", figures.p95_ms),
            format!("{:.1}", figures.first_result_ms),
            format!("{:.1}", figures.runs_per_second),
            format!("{:.2}x", figures.runs_per_second / all[0].runs_per_second),
            bar(figures.runs_per_second / best, 16),
        ]);
    }
    table
}

/// The most memory that the process has had resident, where the system tells.
fn peak_rss_mb() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? / 1024.0)
}
