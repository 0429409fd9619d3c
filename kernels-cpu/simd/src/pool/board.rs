//! How tasks are posted, claimed and counted. There is no clock and no thread here, only atomics, so that a
//! model checker can explore it.
//!
//! A job ends when every task has been counted, and a thread looks at the job only between claiming a task and
//! counting it. So the job's borrow never dangles, and nobody waits for a thread that has claimed nothing.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::PoisonError;

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use crate::sync::{Mutex, UnsafeCell};

/// The most tasks in one job: a share keeps both of its ends in one atomic word.
pub(super) const MAX_TASKS: usize = u32::MAX as usize;

type Task<'a> = dyn Fn(usize) + Sync + 'a;
type Panic = Box<dyn Any + Send>;

#[derive(Clone, Copy)]
struct Job {
    task: *const Task<'static>,
    first: usize,
}

/// One thread's part of the job. All that the thread needs to start is in one cache line.
#[repr(align(128))]
struct Share {
    /// The unclaimed tasks: the first in the low half, the end in the high half.
    range: AtomicU64,
    job: UnsafeCell<Job>,
    asleep: AtomicBool,
}

impl Share {
    /// Owners take from the front and thieves from the back, which keeps each one's data contiguous.
    fn claim(&self, from_front: bool) -> Option<usize> {
        let take = |range| has_tasks(range).then(|| if from_front { range + 1 } else { range - (1 << 32) });
        let range = self.range.fetch_update(Acquire, Relaxed, take).ok()?;
        Some(if from_front { range as u32 as usize } else { (range >> 32) as usize - 1 })
    }
}

fn has_tasks(range: u64) -> bool {
    (range as u32) < (range >> 32) as u32
}

#[repr(align(128))]
struct Uncounted(AtomicUsize);

pub(super) struct Board {
    shares: Box<[Share]>,
    uncounted: Uncounted,
    panicked: AtomicBool,
    panic: Mutex<Option<Panic>>,
}

// SAFETY: a job is written only while no task is outstanding, and read only by a thread that has one; the task
// it points to is `Sync`.
unsafe impl Sync for Board {}
// SAFETY: as above; nothing in a board belongs to one thread.
unsafe impl Send for Board {}

impl Board {
    pub(super) fn new(threads: usize) -> Self {
        let idle: &'static Task = &|_| {};
        let share = |_| Share {
            range: AtomicU64::new(0),
            job: UnsafeCell::new(Job { task: idle, first: 0 }),
            asleep: AtomicBool::new(false),
        };
        Self {
            shares: (0..threads).map(share).collect(),
            uncounted: Uncounted(AtomicUsize::new(0)),
            panicked: AtomicBool::new(false),
            panic: Mutex::new(None),
        }
    }

    /// Deals out at most [`MAX_TASKS`] tasks, and calls `wake` for each sleeping thread that got some.
    ///
    /// # Safety
    /// The previous job is done, nobody else is posting, and `task` lives until [`Self::is_done`].
    pub(super) unsafe fn post(&self, tasks: Range<usize>, task: &Task<'_>, wake: impl Fn(usize)) {
        // SAFETY: only the lifetime changes, and the caller vouches for that.
        let task = unsafe { std::mem::transmute::<*const Task<'_>, *const Task<'static>>(task) };
        let busy = &self.shares[..self.shares.len().min(tasks.len())];
        let bound = |thread: usize| (thread as u64 * tasks.len() as u64).div_ceil(busy.len() as u64);
        self.uncounted.0.store(tasks.len(), Relaxed);
        for (thread, share) in busy.iter().enumerate() {
            // SAFETY: the share is empty, so nobody reads its job before the store below.
            share.job.with_mut(|job| unsafe { *job = Job { task, first: tasks.start } });
            share.range.store(bound(thread) | (bound(thread + 1) << 32), Release);
        }
        // Pairs with the fence in `sleep`: either the sleeper sees its tasks or it is seen asleep.
        fence(SeqCst);
        (1..busy.len()).filter(|&thread| busy[thread].asleep.load(Relaxed)).for_each(wake);
    }

    pub(super) fn has_tasks_for(&self, thread: usize) -> bool {
        has_tasks(self.shares[thread].range.load(Relaxed))
    }

    /// Runs the thread's own tasks, then whatever it can steal.
    pub(super) fn work(&self, thread: usize) {
        let mut finished = 0;
        for owner in (thread..self.shares.len()).chain(0..thread) {
            let share = &self.shares[owner];
            while let Some(index) = share.claim(owner == thread) {
                // SAFETY: the claimed task is uncounted, so the job is the current one and its task is alive.
                let (task, first) = share.job.with(|job| unsafe { (&*(*job).task, (*job).first) });
                if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| task(first + index))) {
                    self.panic.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(payload);
                    self.panicked.store(true, Relaxed);
                }
                finished += 1;
            }
        }
        if finished > 0 {
            self.uncounted.0.fetch_sub(finished, Release);
        }
    }

    /// Calls `park` unless the thread has tasks. Whoever posts it some meanwhile will wake it.
    pub(super) fn sleep(&self, thread: usize, park: impl FnOnce()) {
        self.shares[thread].asleep.store(true, Relaxed);
        fence(SeqCst);
        if !self.has_tasks_for(thread) {
            park();
        }
        self.shares[thread].asleep.store(false, Relaxed);
    }

    pub(super) fn is_done(&self) -> bool {
        self.uncounted.0.load(Acquire) == 0
    }

    /// The first panic of a job that is done.
    pub(super) fn take_panic(&self) -> Option<Panic> {
        if !self.panicked.load(Relaxed) {
            return None;
        }
        self.panicked.store(false, Relaxed);
        self.panic.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
