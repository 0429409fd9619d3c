//! Safe ways to share out a slice or a range.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::{Disjoint, ThreadPool};

/// The least work, in simple operations on one element, that repays a hand-over to another core.
const MIN_TASK_COST: usize = 16 * 1024;
/// Several tasks for each thread let a fast one relieve a slow one.
const TASKS_PER_THREAD: usize = 4;

impl ThreadPool {
    /// Calls `body(index, chunk)` for each chunk of `chunk_len` elements; the last may be shorter.
    ///
    /// # Panics
    /// If `chunk_len` is zero and `data` is not empty.
    pub fn for_each_chunk<T: Send>(
        &self,
        data: &mut [T],
        chunk_len: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let len = data.len();
        if len == 0 {
            return;
        }
        assert!(chunk_len > 0, "cannot split {len} elements into chunks of 0");
        let data = Disjoint::new(data);
        self.run(len.div_ceil(chunk_len), &|index| {
            let start = index * chunk_len;
            // SAFETY: each index comes once, and chunks do not overlap.
            body(index, unsafe { data.slice(start, chunk_len.min(len - start)) });
        });
    }

    /// Covers `0..items` with calls of `body`, on several threads if the work is worth it.
    ///
    /// `cost_per_item` is a rough count of simple operations, such as adding or copying one element. Where the
    /// ranges end depends on the number of threads, so no result may depend on that.
    pub fn for_each_range(&self, items: usize, cost_per_item: usize, body: &(dyn Fn(Range<usize>) + Sync)) {
        let worthwhile = items.saturating_mul(cost_per_item.max(1)) / MIN_TASK_COST;
        let threads = self.free_threads();
        let tasks = match worthwhile.min(items).min(threads * TASKS_PER_THREAD) {
            _ if items == 0 => return,
            tasks if tasks <= 1 || threads == 1 => return body(0..items),
            tasks if tasks > threads => tasks - tasks % threads,
            tasks => tasks,
        };
        let bound = |task: usize| items / tasks * task + items % tasks * task / tasks;
        self.run(tasks, &|task| body(bound(task)..bound(task + 1)));
    }

    /// Calls `body(first_row, rows)` for runs of whole rows that cover `data`, split as by
    /// [`Self::for_each_range`]. An empty slice makes no call.
    ///
    /// # Panics
    /// If `data` is not a whole number of rows.
    pub fn for_each_rows<T: Send>(
        &self,
        data: &mut [T],
        row_len: usize,
        cost_per_row: usize,
        body: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let len = data.len();
        if len == 0 {
            return;
        }
        assert!(len.is_multiple_of(row_len), "{len} elements are not whole rows of {row_len}");
        let data = Disjoint::new(data);
        self.for_each_range(len / row_len, cost_per_row, &|rows| {
            // SAFETY: the ranges do not overlap.
            body(rows.start, unsafe { data.slice(rows.start * row_len, rows.len() * row_len) });
        });
    }

    /// [`Self::for_each_rows`] with a body that can fail.
    ///
    /// # Errors
    /// The error of the earliest rows that failed, whichever thread met it first.
    pub fn try_for_each_rows<T: Send, E: Send>(
        &self,
        data: &mut [T],
        row_len: usize,
        cost_per_row: usize,
        body: impl Fn(usize, &mut [T]) -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        let earliest: Mutex<Option<(usize, E)>> = Mutex::new(None);
        self.for_each_rows(data, row_len, cost_per_row, |first_row, rows| {
            if let Err(error) = body(first_row, rows) {
                let mut earliest = earliest.lock().unwrap_or_else(PoisonError::into_inner);
                if earliest.as_ref().is_none_or(|&(row, _)| first_row < row) {
                    *earliest = Some((first_row, error));
                }
            }
        });
        earliest.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |(_, error)| Err(error))
    }
}
