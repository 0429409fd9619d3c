//! What a session can tell of its runs and its memory.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::time::Duration;

use sysinfo::{MemoryRefreshKind, System};

use super::{Session, lock};
use crate::Profile;

/// Percentiles are of this many runs at most.
const RECENT_RUNS: usize = 1024;

/// The times of an entry point's successful runs. All are zero before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latency {
    /// How many there have been.
    pub runs: u64,
    /// The mean of all.
    pub mean: Duration,
    /// The shortest.
    pub min: Duration,
    /// The longest.
    pub max: Duration,
    /// The median of the last 1,024.
    pub median: Duration,
    /// The 95th percentile of the last 1,024.
    pub p95: Duration,
    /// The 99th percentile of the last 1,024.
    pub p99: Duration,
}

/// The time that one node's kernel has taken over all runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeTime {
    /// The name of the model's node.
    pub node: String,
    /// The operator, after optimization.
    pub operator: &'static str,
    /// How often it ran.
    pub calls: u64,
    /// How long that took.
    pub time: Duration,
}

/// The time of each node, slowest first. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instrumentation {
    /// The nodes.
    pub nodes: Vec<NodeTime>,
}

impl fmt::Display for Instrumentation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.nodes.iter().map(|node| node.time).sum::<Duration>().max(Duration::from_nanos(1));
        writeln!(f, "{:>12} {:>6} {:>9}  operator", "ms", "share", "calls")?;
        self.nodes.iter().try_for_each(|NodeTime { node, operator, calls, time }| {
            let (ms, share) = (time.as_secs_f64() * 1e3, time.div_duration_f64(total) * 100.0);
            writeln!(f, "{ms:12.3} {share:5.1}% {calls:9}  {operator} {node:?}")
        })
    }
}

/// Memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The matrices and filters that kernels have packed, equal ones counted once.
    pub packed_weights: usize,
    /// The buffers for intermediate results and outputs, apart from those of runs in progress.
    pub buffers: usize,
    /// The weights on the GPU, if there is one.
    pub device_weights: usize,
    /// The buffers on the GPU, apart from those of runs in progress.
    pub device_buffers: usize,
    /// What the GPU has.
    pub device_total: u64,
    /// What the host has.
    pub host_total: u64,
    /// What the host could still give.
    pub host_available: u64,
}

#[derive(Default)]
pub(super) struct Recorder {
    runs: u64,
    total: Duration,
    extremes: Option<(Duration, Duration)>,
    recent: VecDeque<Duration>,
    nodes: HashMap<(String, &'static str), (u64, Duration)>,
}

impl Recorder {
    pub(super) fn record(&mut self, time: Duration, profile: Option<&Profile>) {
        self.runs += 1;
        self.total += time;
        self.extremes = Some(self.extremes.map_or((time, time), |(min, max)| (min.min(time), max.max(time))));
        self.recent.truncate(RECENT_RUNS - 1);
        self.recent.push_front(time);
        for event in profile.map_or(&[][..], Profile::events) {
            let (calls, time) = self.nodes.entry((event.node.clone(), event.operator)).or_default();
            (*calls, *time) = (*calls + 1, *time + event.duration);
        }
    }
}

impl Session {
    /// The times of this entry point's runs so far.
    pub fn latency(&self) -> Latency {
        let recorder = lock(&self.entry().recorder);
        let Some((min, max)) = recorder.extremes else { return Latency::default() };
        let mut recent = Vec::from(recorder.recent.clone());
        recent.sort_unstable();
        let [median, p95, p99] =
            [50, 95, 99].map(|percent| recent[(recent.len() * percent).div_ceil(100) - 1]);
        Latency {
            runs: recorder.runs,
            mean: recorder.total.div_f64(recorder.runs as f64),
            min,
            max,
            median,
            p95,
            p99,
        }
    }

    /// The time of each node of this entry point so far, if [`Options::instrumentation`](crate::Options::instrumentation)
    /// asked for it.
    pub fn instrumentation(&self) -> Option<Instrumentation> {
        let recorder = lock(&self.entry().recorder);
        let totals = recorder.nodes.iter().map(|((node, operator), &(calls, time))| NodeTime {
            node: node.clone(),
            operator,
            calls,
            time,
        });
        let mut nodes: Vec<_> = totals.collect();
        nodes.sort_by_key(|node| std::cmp::Reverse(node.time));
        self.shared.engine.options.instrumentation.then_some(Instrumentation { nodes })
    }

    /// The memory that all the entry points hold, and the host's.
    pub fn memory(&self) -> Memory {
        let mut host = System::new();
        host.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        let gpu = self.shared.engine.gpu.as_deref();
        Memory {
            device_weights: gpu.map_or(0, |gpu| gpu.weight_bytes()),
            device_buffers: self.executables().map(|executable| executable.device_buffer_bytes()).sum(),
            device_total: gpu.map_or(0, |gpu| gpu.total_bytes()),
            packed_weights: self.shared.engine.store.bytes(),
            buffers: self.executables().map(|executable| executable.buffer_bytes()).sum(),
            host_total: host.total_memory(),
            host_available: host.available_memory(),
        }
    }
}
