//! A fork-join thread pool whose dispatch is cheap enough to use for every operator.
//!
//! `board` holds the lock-free protocol and nothing else, `crew` the threads that follow it, and
//! `split` the safe ways to hand each task its own part of a slice.

mod board;
mod crew;
mod disjoint;
mod fork;
mod scratch;
mod shelf;
mod split;

use std::{fmt, io, mem, panic, thread};

use crew::Crew;
pub use disjoint::Disjoint;
pub use scratch::{ScratchRefused, with_scratch};
pub use shelf::{release_scratch, trim_scratch};

use crate::sync::UnsafeCell;
use crate::sync::atomic::{AtomicUsize, Ordering};

/// A fixed set of threads that run numbered tasks. The calling thread is one of them.
pub struct ThreadPool {
    threads: usize,
    /// Zero when free, else the [`fork::generation`] of the process whose thread has the crew. A child
    /// process therefore ignores a claim made by a thread that it did not inherit.
    holder: AtomicUsize,
    crew: UnsafeCell<Crew>,
}

// SAFETY: `crew` is reached only by the one thread that holds a `Lease`.
unsafe impl Sync for ThreadPool {}

// A panicking task leaves the pool ready for the next run.
impl panic::UnwindSafe for ThreadPool {}
impl panic::RefUnwindSafe for ThreadPool {}

impl ThreadPool {
    /// Makes a pool of `threads` threads, counting the caller's.
    ///
    /// # Errors
    /// If `threads` is zero or the system refuses to start a thread.
    pub fn new(threads: usize) -> io::Result<Self> {
        if threads == 0 {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "a pool needs at least 1 thread, got 0"));
        }
        fork::watch()?;
        Ok(Self { threads, holder: AtomicUsize::new(0), crew: UnsafeCell::new(Crew::start(threads)?) })
    }

    /// How many threads this process can run at once, given its affinity mask and cgroup quota.
    pub fn default_threads() -> usize {
        thread::available_parallelism().map_or(1, usize::from)
    }

    /// The number of threads, counting the caller's.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The threads that a run would get now, which is one inside a task. It guides only how work is cut up.
    pub fn free_threads(&self) -> usize {
        if self.holder.load(Ordering::Relaxed) == fork::generation() { 1 } else { self.threads }
    }

    /// Calls `task` once with each index below `tasks`, and returns when all calls have.
    ///
    /// Each thread starts on its own contiguous share of the indices, so that consecutive operators find
    /// their data in the same cache, and then steals from the ends of the others. The tasks run on the
    /// calling thread alone while the pool is busy, as it is inside a task.
    ///
    /// # Panics
    /// With the payload of a task that panicked.
    pub fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        if tasks > 1
            && self.threads > 1
            && let Some(mut lease) = Lease::take(self)
            && let Some(crew) = lease.crew()
        {
            for first in (0..tasks).step_by(board::MAX_TASKS) {
                crew.run(first..tasks.min(first.saturating_add(board::MAX_TASKS)), task);
            }
        } else {
            (0..tasks).for_each(task);
        }
    }
}

impl fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadPool").field("threads", &self.threads).finish_non_exhaustive()
    }
}

/// Exclusive use of a pool's crew.
struct Lease<'a>(&'a ThreadPool);

impl<'a> Lease<'a> {
    fn take(pool: &'a ThreadPool) -> Option<Self> {
        let generation = fork::generation();
        (pool.holder.swap(generation, Ordering::Acquire) != generation).then(|| Self(pool))
    }

    /// The crew, started afresh after a `fork`; `None` while the system refuses new threads.
    fn crew(&mut self) -> Option<&Crew> {
        // SAFETY: there is one lease at a time, and it is borrowed mutably.
        let crew = self.0.crew.with_mut(|crew| unsafe { &mut *crew });
        if crew.is_inherited() {
            drop(mem::replace(crew, Crew::start(self.0.threads).ok()?));
        }
        Some(crew)
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.0.holder.store(0, Ordering::Release);
    }
}
