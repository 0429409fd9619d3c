//! Running a segment.

use std::sync::Arc;

use sardonyx_ir::{Result, Tensor};

use super::specialize::Specialized;
use super::transfer::Transfers;
use super::{Segment, Timing};
use crate::resources::{Allocation, Event, Pinned, Replay, Stream};
use crate::{Address, Gpu, Handle};

/// Only the schedules of the most recent shapes are kept.
const MOST_SCHEDULES: usize = 32;
/// After so many runs in a row that need under a quarter of the arena, it is made anew.
const MOST_WASTEFUL_RUNS: usize = 128;
/// After so many attempts, a schedule stays without a graph.
const MOST_FAILED_CAPTURES: usize = 3;

/// Where a segment's output is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// In the host's memory.
    Host,
    /// On the device.
    Device,
}

/// How one run of a segment goes.
pub struct Request<'a> {
    /// By output. One that follows from shapes alone is always on the host.
    pub deliveries: &'a [Delivery],
    /// The caller's stream. The run then returns without waiting, unless the host must read what it writes.
    pub stream: Option<Handle>,
    /// Where to put the time of each node, which makes the run launch its kernels one by one.
    pub timings: Option<&'a mut Vec<Timing>>,
}

/// All that running a segment changes. One run at a time uses it.
#[derive(Default)]
pub struct Workspace {
    arena: Option<Allocation>,
    wasteful_runs: usize,
    pinned: Option<Pinned>,
    /// Least recently used first.
    schedules: Vec<Cached>,
    /// The ends of the runs that nobody has waited for, each with the device's tensors that it uses.
    under_way: Vec<(Arc<Event>, Vec<Tensor>)>,
    /// Keeps the weights and the code for those runs.
    segment: Option<Arc<Segment>>,
}

struct Cached {
    shaped: Specialized,
    /// Capturing costs more than a run, so it waits until a shape comes again.
    has_run: bool,
    failed_captures: usize,
    replay: Option<Replay>,
}

impl Workspace {
    /// The bytes that it holds on the device.
    pub fn bytes(&self) -> usize {
        self.arena.as_ref().map_or(0, |arena| arena.bytes)
    }

    /// Runs a segment, always the same one, on tensors that may be anywhere.
    pub fn run(
        &mut self,
        segment: &Arc<Segment>,
        inputs: &[&Tensor],
        request: Request<'_>,
    ) -> Result<Vec<Tensor>> {
        self.segment.get_or_insert_with(|| segment.clone());
        self.under_way.retain(|(end, _)| !end.has_happened().unwrap_or(false));
        let mut cached = self.take_schedule(segment, inputs)?;
        let outputs = self.execute(segment, &mut cached, inputs, request);
        self.schedules.push(cached);
        outputs
    }

    fn execute(
        &mut self,
        segment: &Segment,
        cached: &mut Cached,
        inputs: &[&Tensor],
        request: Request<'_>,
    ) -> Result<Vec<Tensor>> {
        let gpu = &segment.gpu;
        let transfers = Transfers::new(gpu, &cached.shaped, inputs, request.deliveries)?;
        let arena = self.fit_arena(gpu, cached)?;
        let buffers = cached.shaped.schedule.addresses(arena);
        if transfers.staged_bytes > 0 {
            self.settle()?;
        }
        let roomy = self.pinned.take().filter(|pinned| pinned.bytes >= transfers.staged_bytes);
        let grown = || Pinned::new(&gpu.0.pool.driver, transfers.staged_bytes + transfers.staged_bytes / 4);
        let pinned = self.pinned.insert(roomy.map_or_else(grown, Ok)?);

        let stream = Stream::borrowed(&gpu.0.pool.driver, request.stream.unwrap_or(gpu.stream()));
        let must_wait = request.stream.is_none() || transfers.is_read_by_host();
        let run = Run { segment, stream: &stream, transfers: &transfers, inputs };
        let enqueued = self.under_way.last().map_or(Ok(()), |(end, _)| stream.follow(end));
        let enqueued = enqueued.and_then(|()| run.enqueue(cached, pinned, buffers, request.timings));
        // What was enqueued before a failure still uses the memory.
        let end = Arc::new(enqueued.and_then(|()| stream.mark()).inspect_err(|_| drop(stream.finish()))?);
        if must_wait {
            end.wait()?;
            return transfers.results(gpu, &cached.shaped, pinned, None);
        }
        let outputs =
            transfers.results(gpu, &cached.shaped, pinned, Some(&end)).inspect_err(|_| drop(end.wait()))?;
        let used =
            inputs.iter().copied().chain(&outputs).filter(|tensor| gpu.holds(tensor)).cloned().collect();
        self.under_way.push((end, used));
        Ok(outputs)
    }

    fn take_schedule(&mut self, segment: &Segment, inputs: &[&Tensor]) -> Result<Cached> {
        if let Some(at) = self.schedules.iter().rposition(|cached| cached.shaped.suits(inputs)) {
            return Ok(self.schedules.remove(at));
        }
        if self.schedules.len() == MOST_SCHEDULES {
            self.settle()?;
            self.schedules.remove(0);
        }
        Ok(Cached { shaped: segment.specialize(inputs)?, has_run: false, failed_captures: 0, replay: None })
    }

    /// The address of an arena that is large enough. Captured graphs hold addresses, so a new arena ends them all.
    fn fit_arena(&mut self, gpu: &Gpu, cached: &mut Cached) -> Result<Address> {
        let (needed, capacity) = (cached.shaped.schedule.arena_bytes, self.bytes());
        self.wasteful_runs = if needed < capacity / 4 { self.wasteful_runs + 1 } else { 0 };
        if let Some(arena) = &self.arena
            && needed <= capacity
            && self.wasteful_runs < MOST_WASTEFUL_RUNS
        {
            return Ok(arena.address());
        }
        self.settle()?;
        self.schedules.iter_mut().chain([cached]).for_each(|cached| cached.replay = None);
        (self.arena, self.pinned, self.wasteful_runs) = (None, None, 0);
        // Geometric growth, so that a tensor that gains a row at every run seldom moves the arena.
        let roomy = if needed > capacity { needed.max(capacity + capacity / 4) } else { needed };
        let arena = gpu.0.pool.allocate(roomy).or_else(|_| gpu.0.pool.allocate(needed))?;
        Ok(self.arena.insert(arena).address())
    }

    /// Waits for the runs that are under way.
    fn settle(&mut self) -> Result<()> {
        self.under_way.last().map_or(Ok(()), |(end, _)| end.wait())?;
        self.under_way.clear();
        Ok(())
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        self.settle().unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}

struct Run<'a> {
    segment: &'a Segment,
    stream: &'a Stream,
    transfers: &'a Transfers,
    inputs: &'a [&'a Tensor],
}

impl Run<'_> {
    fn enqueue(
        &self,
        cached: &mut Cached,
        pinned: &mut Pinned,
        mut buffers: Vec<Address>,
        timings: Option<&mut Vec<Timing>>,
    ) -> Result<()> {
        let (Self { segment, stream, transfers, inputs }, schedule) = (self, &cached.shaped.schedule);
        let is_worth_capturing = schedule.commands.len() > 1 && cached.failed_captures < MOST_FAILED_CAPTURES;
        if std::mem::replace(&mut cached.has_run, true) && cached.replay.is_none() && is_worth_capturing {
            cached.replay = schedule.capture(&segment.gpu.0.pool.driver, &buffers, 1);
            cached.failed_captures += usize::from(cached.replay.is_none());
        }
        let replay = cached.replay.as_ref().filter(|_| timings.is_none());
        if replay.is_none() {
            transfers.bind(schedule, &mut buffers);
        }
        transfers.send(inputs, stream, pinned, &buffers)?;
        match (replay, timings) {
            (Some(replay), _) => stream.replay(replay)?,
            (None, Some(timings)) => *timings = segment.enqueue_timed(&cached.shaped, stream, &buffers)?,
            (None, None) => schedule.enqueue(stream, &buffers)?,
        }
        transfers.fetch(stream, pinned, &buffers)
    }
}
