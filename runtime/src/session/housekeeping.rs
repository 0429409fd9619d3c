//! Giving back the memory that runs have left.
//!
//! A workspace that is in use shrinks its own buffers. What is left for the session are those that no run uses, such
//! as the ones from a burst of callers or of another entry point, and the kernels' scratch memory.

use std::sync::atomic::{AtomicU64, Ordering};

use sardonyx_kernels_cpu::{release_scratch, return_free_pages, trim_scratch};

use super::Session;

/// What has not been used between two sweeps is freed.
const RUNS_PER_SWEEP: u64 = 512;
/// Less is not worth a walk through the heap.
const LEAST_BYTES_RETURNED: usize = 4 << 20;

/// The runs of all entry points, whether or not they succeeded.
#[derive(Default)]
pub(super) struct RunCount(AtomicU64);

/// Lets the system have memory that was just freed, if there is much of it.
pub(super) fn after_freeing(bytes: usize) {
    if bytes >= LEAST_BYTES_RETURNED {
        return_free_pages();
    }
}

impl Session {
    /// Frees the buffers, which have grown to fit the largest recent run. The next run allocates what it needs.
    ///
    /// Without this call they shrink by themselves, after many runs that need far less.
    pub fn release_buffers(&self) {
        self.executables().for_each(|executable| executable.release_buffers());
        self.shared.engine.gpu.iter().for_each(|gpu| gpu.release_buffers());
        release_scratch();
        return_free_pages();
    }

    pub(super) fn count_run(&self) {
        if (self.shared.runs.0.fetch_add(1, Ordering::Relaxed) + 1).is_multiple_of(RUNS_PER_SWEEP) {
            let executables = self.shared.entries.iter().flat_map(|entry| entry.variants.all());
            after_freeing(executables.map(|executable| executable.sweep()).sum::<usize>() + trim_scratch());
        }
    }
}
