//! Borrowed operands and results of a product.

use super::Format;
use crate::epilogue::Epilogue;

/// A matrix of `f32` with any strides, counted in values.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    pub(crate) values: &'a [f32],
    pub(crate) layout: Layout,
}

/// A matrix of little-endian values at any alignment, as weights are in a model file.
#[derive(Clone, Copy, Debug)]
pub struct MatrixBytes<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) format: Format,
    pub(crate) layout: Layout,
}

/// Where a product goes, and what is done to it on the way.
#[derive(Debug)]
pub struct Output<'a> {
    /// Receives the rows. What lies between them is left alone.
    pub values: &'a mut [f32],
    /// The distance between rows, at least the number of columns.
    pub row_stride: usize,
    /// One value for each column, added before the epilogue.
    pub bias: Option<&'a [f32]>,
    /// Applied last. Its full operands have the length and the row stride of `values`.
    pub epilogue: Epilogue<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) row_stride: usize,
    pub(crate) column_stride: usize,
}

impl Layout {
    fn checked([rows, columns]: [usize; 2], [row_stride, column_stride]: [usize; 2], len: usize) -> Self {
        let needed = extent([(rows, row_stride), (columns, column_stride)]);
        assert!(
            needed <= len,
            "a {rows}x{columns} matrix with strides {row_stride} and {column_stride} needs {needed} values, got {len}"
        );
        // The stride of a single row or column is arbitrary, and 1 opens the contiguous paths.
        let stride = |count, stride| if count == 1 { 1 } else { stride };
        Self {
            rows,
            columns,
            row_stride: stride(rows, row_stride),
            column_stride: stride(columns, column_stride),
        }
    }

    fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }

    #[inline(always)]
    pub(crate) fn index(self, row: usize, column: usize) -> usize {
        row * self.row_stride + column * self.column_stride
    }
}

/// The values spanned by axes given as `(length, stride)`; `usize::MAX` on overflow.
fn extent(axes: [(usize, usize); 2]) -> usize {
    if axes.iter().any(|&(len, _)| len == 0) {
        return 0;
    }
    axes.iter().fold(1, |sum: usize, &(len, stride)| sum.saturating_add((len - 1).saturating_mul(stride)))
}

impl<'a> Matrix<'a> {
    /// Rows that follow one another.
    ///
    /// # Panics
    /// If `values` is too short.
    pub fn row_major(values: &'a [f32], rows: usize, columns: usize) -> Self {
        Self::strided(values, [rows, columns], [columns, 1])
    }

    /// `shape` is `[rows, columns]`, and `strides` the distances between rows and between columns.
    ///
    /// # Panics
    /// If `values` is too short.
    pub fn strided(values: &'a [f32], shape: [usize; 2], strides: [usize; 2]) -> Self {
        Self { values, layout: Layout::checked(shape, strides, values.len()) }
    }

    /// The same values with rows and columns exchanged.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// The matrix of the same layout that starts `offset` values later; panics if that is out of bounds.
    pub(crate) fn shifted(self, offset: usize) -> Self {
        let Layout { rows, columns, row_stride, column_stride } = self.layout;
        Self::strided(self.values.get(offset..).unwrap_or(&[]), [rows, columns], [row_stride, column_stride])
    }
}

impl<'a> MatrixBytes<'a> {
    /// Rows that follow one another.
    ///
    /// # Panics
    /// If `bytes` is too short.
    pub fn row_major(bytes: &'a [u8], format: Format, rows: usize, columns: usize) -> Self {
        Self::strided(bytes, format, [rows, columns], [columns, 1])
    }

    /// `shape` is `[rows, columns]`, and `strides` the distances between rows and between columns, in values.
    ///
    /// # Panics
    /// If `bytes` is too short.
    pub fn strided(bytes: &'a [u8], format: Format, shape: [usize; 2], strides: [usize; 2]) -> Self {
        Self { bytes, format, layout: Layout::checked(shape, strides, bytes.len() / format.size()) }
    }

    /// The same values with rows and columns exchanged.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { layout: self.layout.transposed(), ..self }
    }

    /// The `count` columns from `first` on, which must exist.
    pub(crate) fn columns(self, first: usize, count: usize) -> Self {
        let Layout { rows, row_stride, column_stride, .. } = self.layout;
        let bytes = &self.bytes[first * column_stride * self.format.size()..];
        Self::strided(bytes, self.format, [rows, count], [row_stride, column_stride])
    }

    #[inline(always)]
    pub(crate) fn get(&self, row: usize, column: usize) -> f32 {
        self.format.decode(&self.bytes[self.layout.index(row, column) * self.format.size()..])
    }
}

impl<'a> From<Matrix<'a>> for MatrixBytes<'a> {
    fn from(matrix: Matrix<'a>) -> Self {
        Self { bytes: bytemuck::cast_slice(matrix.values), format: Format::F32, layout: matrix.layout }
    }
}

impl<'a> Output<'a> {
    /// Rows `row_stride` apart, without bias or epilogue.
    pub fn new(values: &'a mut [f32], row_stride: usize) -> Self {
        Self { values, row_stride, bias: None, epilogue: Epilogue::NONE }
    }

    /// Panics unless this can take `rows` rows of `columns`.
    pub(crate) fn check(&self, rows: usize, columns: usize) {
        let (len, stride) = (self.values.len(), self.row_stride);
        assert!(
            stride >= columns && extent([(rows, stride), (columns, 1)]) <= len,
            "an output of {len} values with row stride {stride} cannot hold {rows}x{columns}"
        );
        if let Some(bias) = self.bias {
            assert_eq!(bias.len(), columns, "the bias needs one value for each column");
        }
        self.epilogue.check(columns, len);
    }
}
