//! Notices `fork`, after which the child has a pool's memory but none of its threads.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

static GENERATION: AtomicUsize = AtomicUsize::new(1);

/// A number, never zero, that differs between a process and its ancestors once [`watch`] has been called.
pub(super) fn generation() -> usize {
    GENERATION.load(Ordering::Relaxed)
}

#[cfg(unix)]
pub(super) fn watch() -> io::Result<()> {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
    }
    static STATUS: std::sync::OnceLock<i32> = std::sync::OnceLock::new();
    // SAFETY: the handler only touches an atomic, which is allowed in the child of a threaded process.
    match *STATUS.get_or_init(|| unsafe { libc::pthread_atfork(None, None, Some(in_child)) }) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[cfg(not(unix))]
pub(super) fn watch() -> io::Result<()> {
    Ok(())
}
