//! The thread pool's own source under loom, which tries the orders in which threads may run and the stale values that
//! atomics may give. It fails on a data race, a deadlock or a failed assertion.
//!
//! `LOOM_MAX_PREEMPTIONS` sets how often a schedule may interrupt a thread.

#![allow(unsafe_code)]
#![allow(dead_code, unreachable_pub, unused_imports, reason = "the library's interface is only partly used")]

#[path = "../../src/heap.rs"]
mod heap;
#[path = "../../src/pool/mod.rs"]
mod pool;
mod sync;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use heap::discard_pages;
use loom::cell::UnsafeCell;
use loom::sync::{Arc, Condvar, Mutex};
use pool::ThreadPool;

fn explore(preemptions: usize, body: fn()) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(preemptions);
    checker.check(body);
}

/// Memory that only the pool's own ordering protects.
struct Counter(UnsafeCell<usize>);

// SAFETY: loom runs one thread at a time, and reports accesses that would overlap.
unsafe impl Sync for Counter {}

impl Counter {
    fn increment(&self) -> usize {
        // SAFETY: as above.
        self.0.with_mut(|count| unsafe {
            *count += 1;
            *count
        })
    }
}

/// Each task runs once, sees what the caller wrote before, and is seen by the caller after.
fn run_counted(pool: &ThreadPool, tasks: usize) {
    let counters: Vec<_> = (0..tasks).map(|_| Counter(UnsafeCell::new(0))).collect();
    pool.run(tasks, &|task| _ = counters[task].increment());
    counters.iter().for_each(|counter| assert_eq!(counter.increment(), 2));
}

/// Returns only if all the pool's threads take part.
fn meet(pool: &ThreadPool) {
    let (arrived, change) = (Mutex::new(0), Condvar::new());
    pool.run(pool.threads(), &|_| {
        let mut count = arrived.lock().unwrap();
        *count += 1;
        change.notify_all();
        while *count < pool.threads() {
            count = change.wait(count).unwrap();
        }
    });
}

#[test]
fn a_job_does_not_touch_the_next() {
    explore(1, || {
        let pool = ThreadPool::new(2).unwrap();
        run_counted(&pool, 3);
        run_counted(&pool, 2);
    });
}

#[test]
fn two_thieves_share_the_tasks() {
    explore(1, || run_counted(&ThreadPool::new(3).unwrap(), 3));
}

#[test]
fn no_worker_sleeps_through_its_tasks() {
    explore(3, || {
        let pool = ThreadPool::new(2).unwrap();
        meet(&pool);
        meet(&pool);
    });
}

#[test]
fn two_callers_take_turns_with_the_workers() {
    explore(1, || {
        let pool = Arc::new(ThreadPool::new(2).unwrap());
        let shared = pool.clone();
        let other = loom::thread::spawn(move || run_counted(&shared, 2));
        run_counted(&pool, 2);
        other.join().unwrap();
    });
}

#[test]
fn a_task_may_use_the_pool() {
    explore(2, || {
        let pool = ThreadPool::new(2).unwrap();
        pool.run(2, &|_| run_counted(&pool, 2));
    });
}

#[test]
fn a_panic_reaches_its_caller_and_not_the_next() {
    explore(1, || {
        let pool = ThreadPool::new(2).unwrap();
        let fail = |task: usize| {
            if task == 1 {
                resume_unwind(Box::new(task));
            }
        };
        let payload = catch_unwind(AssertUnwindSafe(|| pool.run(2, &fail))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&1usize));
        run_counted(&pool, 2);
    });
}
