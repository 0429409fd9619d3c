//! Loom's counterpart of `src/sync.rs`.

use std::time::Duration;

pub(crate) use loom::cell::UnsafeCell;
pub(crate) use loom::sync::{Arc, Mutex, atomic};
pub(crate) use loom::thread;

/// A spin that may give up does so after one look, since the checker tries that look at every moment.
pub(crate) fn spin_until(limit: Duration, ready: impl Fn() -> bool) -> bool {
    while !ready() {
        if limit != Duration::MAX {
            return false;
        }
        thread::yield_now();
    }
    true
}
