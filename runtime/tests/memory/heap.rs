//! An allocator that counts, and that refuses large blocks on demand.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Smaller blocks are bookkeeping, whose size no tensor decides.
const LARGE: usize = 32 << 10;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static TOTAL: AtomicUsize = AtomicUsize::new(0);
static GRANTS_LEFT: AtomicUsize = AtomicUsize::new(usize::MAX);

#[global_allocator]
static ALLOCATOR: Watched = Watched;

struct Watched;

fn grant(layout: Layout, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    if layout.size() >= LARGE
        && GRANTS_LEFT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
    {
        return std::ptr::null_mut();
    }
    TOTAL.fetch_add(layout.size(), Relaxed);
    let block = allocate();
    LIVE.fetch_add(if block.is_null() { 0 } else { layout.size() }, Relaxed);
    block
}

// SAFETY: every block is the system allocator's.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is passed on.
        grant(layout, || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        grant(layout, || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// One test's turn at the heap.
pub(crate) struct Heap {
    _turn: MutexGuard<'static, ()>,
}

impl Heap {
    pub(crate) fn watch() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        Self { _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) }
    }

    /// The bytes that are allocated.
    pub(crate) fn live(&self) -> usize {
        LIVE.load(Relaxed)
    }

    /// The bytes that have ever been asked for.
    pub(crate) fn total(&self) -> usize {
        TOTAL.load(Relaxed)
    }

    /// The bytes of the process's own memory that are resident, where the system says.
    pub(crate) fn resident(&self) -> Option<usize> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        Some(line.split_whitespace().next()?.parse::<usize>().ok()? << 10)
    }

    /// Calls `body`, and refuses every large block after so many.
    pub(crate) fn rationed<R>(&self, grants: usize, body: impl FnOnce() -> R) -> R {
        struct Restore;
        impl Drop for Restore {
            fn drop(&mut self) {
                GRANTS_LEFT.store(usize::MAX, Relaxed);
            }
        }
        GRANTS_LEFT.store(grants, Relaxed);
        let _restore = Restore;
        body()
    }
}
