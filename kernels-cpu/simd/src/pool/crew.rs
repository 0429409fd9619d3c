//! The worker threads, and how they wait.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::time::Duration;
use std::{io, mem, panic};

use super::board::Board;
use super::fork;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::thread::{self, JoinHandle};
use crate::sync::{Arc, spin_until};

/// How long all idle workers together spin before they park. Waking one costs tens of microseconds.
const SPIN_BUDGET: Duration = Duration::from_micros(600);
/// However many workers share the budget, each one's spin bridges the gap between two operators.
const MIN_SPIN: Duration = Duration::from_micros(40);

struct Shared {
    board: Board,
    stop: AtomicBool,
}

pub(super) struct Crew {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
    generation: usize,
    /// Not `Sync`: one thread posts at a time.
    _single_poster: PhantomData<Cell<()>>,
}

impl Crew {
    /// Starts all threads but the first, which is the caller.
    pub(super) fn start(threads: usize) -> io::Result<Self> {
        const MAX_THREADS: usize = 4096;
        if threads > MAX_THREADS {
            let message = format!("a pool has at most {MAX_THREADS} threads, got {threads}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mut crew = Self {
            shared: Arc::new(Shared { board: Board::new(threads), stop: AtomicBool::new(false) }),
            workers: Vec::new(),
            generation: fork::generation(),
            _single_poster: PhantomData,
        };
        for index in 1..threads {
            let shared = Arc::clone(&crew.shared);
            let spin = MIN_SPIN.max(SPIN_BUDGET / (threads - 1) as u32);
            let builder = thread::Builder::new().name(format!("sardonyx-{index}"));
            crew.workers.push(builder.spawn(move || serve(&shared, index, spin))?);
        }
        Ok(crew)
    }

    /// Whether the threads were left behind in a parent process.
    pub(super) fn is_inherited(&self) -> bool {
        self.generation != fork::generation()
    }

    pub(super) fn run(&self, tasks: Range<usize>, task: &(dyn Fn(usize) + Sync)) {
        let board = &self.shared.board;
        // SAFETY: a crew is not `Sync`, and this call neither returns nor unwinds before the job is done.
        unsafe { board.post(tasks, task, |index| self.workers[index - 1].thread().unpark()) };
        board.work(0);
        spin_until(Duration::MAX, || board.is_done());
        if let Some(payload) = board.take_panic() {
            panic::resume_unwind(payload);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if self.is_inherited() {
            // These handles name threads that this process does not have.
            self.workers.drain(..).for_each(mem::forget);
        }
        self.shared.stop.store(true, Ordering::Release);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
        for worker in self.workers.drain(..) {
            // The panics of tasks were caught and handed to their callers.
            let _ = worker.join();
        }
    }
}

fn serve(shared: &Shared, index: usize, spin: Duration) {
    let board = &shared.board;
    while !shared.stop.load(Ordering::Acquire) {
        if spin_until(spin, || board.has_tasks_for(index)) {
            board.work(index);
        } else {
            board.sleep(index, thread::park);
        }
    }
}
