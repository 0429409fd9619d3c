//! Which module made each value, so that a handle is never taken for another module's.

use std::sync::atomic::{AtomicU64, Ordering};

/// The identity of a module, and of those that it was cloned from.
#[derive(Debug)]
pub(super) struct Lineage {
    id: u64,
    /// Oldest first, each with the number of values that it had when it was cloned.
    ancestors: Vec<(u64, usize)>,
}

impl Lineage {
    pub(super) fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), ancestors: Vec::new() }
    }

    /// That of a clone which is made when there are so many values.
    pub(super) fn branch(&self, values: usize) -> Self {
        let has_grown = values > self.ancestors.last().map_or(0, |&(_, count)| count);
        let ancestors =
            self.ancestors.iter().copied().chain(has_grown.then_some((self.id, values))).collect();
        Self { ancestors, ..Self::new() }
    }

    /// The module that made the value with this index.
    pub(super) fn maker_of(&self, index: usize) -> u64 {
        let position = self.ancestors.partition_point(|&(_, count)| count <= index);
        self.ancestors.get(position).map_or(self.id, |&(id, _)| id)
    }
}
