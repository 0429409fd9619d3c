//! Elementwise `f32` functions as data, and their application to slices on one thread.
//!
//! Results are within a few units in the last place, also near zero and in the tails, and a NaN always
//! survives. The sigmoid family may give zero for results smaller than `1e-36`. A value's result does not
//! depend on where in a slice it stands.

mod binary;
mod floats;
mod functions;
mod unary;

pub use binary::Binary;
pub(crate) use binary::BinaryBlock;
pub(crate) use floats::{Floats, in_steps};
pub use unary::Unary;
pub(crate) use unary::UnaryBlock;

/// Where a block of rows is read from.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub(crate) start: *const f32,
    /// Zero repeats one row.
    pub(crate) row_stride: usize,
    /// Whether each row is one value, repeated.
    pub(crate) uniform_rows: bool,
}

impl Source {
    pub(crate) fn rows(start: *const f32, row_stride: usize) -> Self {
        Self { start, row_stride, uniform_rows: false }
    }

    pub(crate) fn scalar(value: &f32) -> Self {
        Self { start: value, row_stride: 0, uniform_rows: true }
    }

    /// Whether the rows of a block `columns` wide can be read as one long row.
    fn is_flat(self, columns: usize) -> bool {
        self.row_stride == if self.uniform_rows { 0 } else { columns }
    }
}

/// A block of rows to write.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) start: *mut f32,
    pub(crate) row_stride: usize,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

impl Target {
    pub(crate) fn slice(values: &mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), row_stride: values.len(), rows: 1, columns: values.len() }
    }

    /// What the block holds now.
    pub(crate) fn as_source(self) -> Source {
        Source::rows(self.start, self.row_stride)
    }

    /// The same block as one long row, if it and its `sources` allow that.
    #[inline(always)]
    fn flattened(self, sources: &[Source]) -> Self {
        if self.row_stride == self.columns && sources.iter().all(|source| source.is_flat(self.columns)) {
            Self { rows: 1, columns: self.rows * self.columns, ..self }
        } else {
            self
        }
    }
}
