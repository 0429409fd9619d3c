//! Lets Ctrl-C, or any signal whose handler raises, stop work that has released the GIL.

use std::cell::Cell;
use std::time::Duration;

use pyo3::prelude::*;

use crate::error::OrRaise;

/// Looking for signals takes the GIL, which can mean waiting for another thread's turn to end.
const PERIOD: Duration = Duration::from_millis(100);
const NEVER: Duration = Duration::MAX;

thread_local! {
    /// When this thread next looks for signals; `None` unless it is within [`interruptible`].
    static DUE: Cell<Option<Duration>> = const { Cell::new(None) };
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `body` without the GIL. An exception that made [`is_interrupted`] true takes the place of its result.
pub(crate) fn interruptible<T: Send>(
    py: Python<'_>,
    body: impl FnOnce() -> sardonyx::Result<T> + Send,
) -> PyResult<T> {
    let outer = DUE.replace(Some(now() + PERIOD));
    let result = py.detach(body);
    DUE.set(outer);
    RAISED.take().map_or_else(|| result.or_raise(), Err)
}

/// Has [`interruptible`] raise an exception from a callback that cannot fail, and stop early if it can.
pub(crate) fn raise_after_call(py: Python<'_>, exception: PyErr) {
    if DUE.get().is_some() {
        RAISED.set(RAISED.take().or(Some(exception)));
        DUE.set(Some(Duration::ZERO));
    } else {
        exception.write_unraisable(py, None);
    }
}

/// Whether the work should stop. It is cheap enough to ask before each operator.
pub(crate) fn is_interrupted() -> bool {
    DUE.get().is_some_and(|due| now() >= due) && Python::attach(run_handlers)
}

#[cold]
fn run_handlers(py: Python<'_>) -> bool {
    let outcome = RAISED.take().map_or_else(|| py.check_signals().and_then(|()| is_main_thread(py)), Err);
    match outcome {
        Ok(gets_signals) => {
            DUE.set(Some(if gets_signals { now() + PERIOD } else { NEVER }));
            false
        }
        Err(exception) => {
            raise_after_call(py, exception);
            true
        }
    }
}

fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    threading.call_method0("main_thread")?.getattr("ident")?.eq(threading.call_method0("get_ident")?)
}

/// The coarse clock is several times cheaper to read than `Instant`.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn now() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(not(target_os = "linux"))]
fn now() -> Duration {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed()
}
