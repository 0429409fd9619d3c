//! What the thread pool is made of. `tests/interleavings` builds the pool from a model checker's parts instead.

pub(crate) use std::sync::{Arc, Mutex, atomic};
pub(crate) use std::thread;
use std::time::{Duration, Instant};

/// A spinning thread offers its core to other processes this often.
const YIELD_PERIOD: Duration = Duration::from_micros(30);

/// A cell that is told whether it is read or written, as the checker's must be.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(value.into())
    }

    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// Whether `ready` came true within `limit`.
pub(crate) fn spin_until(limit: Duration, ready: impl Fn() -> bool) -> bool {
    let mut started = None;
    let mut next_yield = YIELD_PERIOD;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        let waited = started.get_or_insert_with(Instant::now).elapsed();
        if waited >= limit {
            return false;
        }
        if waited >= next_yield {
            thread::yield_now();
            next_yield = waited + YIELD_PERIOD;
        }
    }
}
