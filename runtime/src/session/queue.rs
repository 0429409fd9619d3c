//! Runs that go on while the caller does something else.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use sardonyx_ir::error;

use super::{Session, lock};
use crate::{Feed, Outputs, Result, RunOptions};

/// The asynchronous runs of a session, which happen one at a time in the order that they were asked for.
#[derive(Clone)]
pub struct Queue(Arc<Signal<Jobs>>, Option<usize>);

#[derive(Default)]
struct Jobs {
    waiting: VecDeque<Box<dyn FnOnce() + Send>>,
    /// The thread ends when the queue is empty, so an idle session has none.
    has_thread: bool,
}

/// A value whose changes can be waited for.
#[derive(Default)]
struct Signal<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Signal<T> {
    fn wait_for<R>(&self, mut ready: impl FnMut(&mut T) -> Option<R>) -> R {
        let mut value = lock(&self.value);
        loop {
            match ready(&mut value) {
                Some(result) => return result,
                None => value = self.changed.wait(value).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

impl Queue {
    pub(super) fn new(stream: Option<usize>) -> Self {
        Self(Arc::default(), stream)
    }

    /// The `CUstream` or `hipStream_t` that a session on a GPU runs on, unless a run names another.
    ///
    /// It lives as long as the session.
    pub fn native(&self) -> Option<usize> {
        self.1
    }

    /// Waits until no run is left.
    pub fn finish(&self) {
        self.0.wait_for(|jobs| (!jobs.has_thread).then_some(()));
    }

    fn push(&self, job: Box<dyn FnOnce() + Send>) -> Result<()> {
        let mut jobs = lock(&self.0.value);
        if !jobs.has_thread {
            let queue = self.clone();
            let thread = std::thread::Builder::new().name("sardonyx-queue".into());
            let spawned = thread.spawn(move || std::iter::from_fn(|| queue.next()).for_each(|job| job()));
            spawned.map_err(|cause| error!(OutOfMemory, "cannot start a thread: {cause}"))?;
            jobs.has_thread = true;
        }
        jobs.waiting.push_back(job);
        Ok(())
    }

    fn next(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut jobs = lock(&self.0.value);
        let job = jobs.waiting.pop_front();
        jobs.has_thread = job.is_some();
        self.0.changed.notify_all();
        job
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Queue({} waiting)", lock(&self.0.value).waiting.len())
    }
}

/// An asynchronous run, to be [waited for](Self::wait) or awaited on any executor. Dropping it does not stop the run.
#[must_use]
pub struct Pending(Arc<Signal<Progress>>);

#[derive(Default)]
struct Progress {
    outcome: Option<Result<Outputs>>,
    waker: Option<Waker>,
}

impl Pending {
    /// Whether the run has ended.
    pub fn is_ready(&self) -> bool {
        lock(&self.0.value).outcome.is_some()
    }

    /// Blocks until the run has ended.
    pub fn wait(self) -> Result<Outputs> {
        self.0.wait_for(|progress| progress.outcome.take())
    }

    fn end(self, outcome: Result<Outputs>) {
        let mut progress = lock(&self.0.value);
        progress.outcome = Some(outcome);
        let waker = progress.waker.take();
        drop(progress);
        self.0.changed.notify_all();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Future for Pending {
    type Output = Result<Outputs>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut progress = lock(&self.0.value);
        progress.waker = Some(context.waker().clone());
        progress.outcome.take().map_or(Poll::Pending, Poll::Ready)
    }
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("is_ready", &self.is_ready()).finish()
    }
}

impl Session {
    /// Adds a run to the session's [queue](Self::queue) and returns at once. A time limit counts from the run's start.
    pub fn run_async(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Feed<'static>>)>,
        options: &RunOptions,
    ) -> Pending {
        let (session, options, progress) = (self.clone(), options.clone(), Arc::default());
        let pending = || Pending(Arc::clone(&progress));
        let queued = self.by_port(inputs).and_then(|feeds| {
            let pending = pending();
            self.queue().push(Box::new(move || {
                // A custom operator may panic, and the caller must not wait for ever.
                let outcome = catch_unwind(AssertUnwindSafe(|| session.run_feeds(feeds, &options)));
                pending.end(outcome.unwrap_or_else(|_| Err(error!(Internal, "the run panicked"))));
            }))
        });
        queued.unwrap_or_else(|error| pending().end(Err(error)));
        pending()
    }

    /// The queue of asynchronous runs, which all the entry points share.
    pub fn queue(&self) -> &Queue {
        &self.shared.queue
    }
}
