//! The layout in which the microkernel reads the right-hand matrix.
//!
//! The columns are cut into panels as wide as a tile, and each panel is stored row after row, so that a tile
//! reads one sequential stream. The last panel is only as wide as its columns, padded to whole vectors.

use std::marker::PhantomData;
use std::ops::Range;

use super::microkernel::panel_width;
use super::{Format, MatrixBytes};
use crate::Isa;
use crate::simd::{Kernel, MAX_LANES, Simd};

/// A matrix in panels, in memory that something else owns.
#[derive(Clone, Copy)]
pub(crate) struct Panels<'a> {
    pub(crate) start: *mut u8,
    pub(crate) format: Format,
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) width: usize,
    padded_columns: usize,
    _memory: PhantomData<&'a [u8]>,
}

// SAFETY: the pointer is used only by unsafe code, which keeps concurrent writes apart.
unsafe impl Sync for Panels<'_> {}

impl Panels<'_> {
    /// The layout of a matrix, not yet placed in memory.
    pub(crate) fn layout(isa: Isa, format: Format, rows: usize, columns: usize) -> Self {
        let (width, padded_columns) = (panel_width(isa), columns.next_multiple_of(isa.lanes()));
        Self {
            start: std::ptr::null_mut(),
            format,
            rows,
            columns,
            width,
            padded_columns,
            _memory: PhantomData,
        }
    }

    pub(crate) fn placed_at(self, start: *mut u8) -> Self {
        Self { start, ..self }
    }

    /// The panels from the one that starts at `column` on.
    pub(crate) fn from(self, column: usize) -> Self {
        let (columns, padded_columns) = (self.columns - column, self.padded_columns - column);
        Self { start: self.locate(0, column).0, columns, padded_columns, ..self }
    }

    /// The memory of a block, which has either all rows or one panel.
    pub(crate) fn memory(&self, rows: Range<usize>, columns: Range<usize>) -> Range<*const u8> {
        let start = self.locate(rows.start, columns.start).0.cast_const();
        let padded_columns =
            columns.end.next_multiple_of(self.width).min(self.padded_columns) - columns.start;
        start..start.wrapping_add(rows.len() * padded_columns * self.format.size())
    }

    /// The values that the matrix takes up, padding included.
    pub(crate) fn len(&self) -> usize {
        self.rows.saturating_mul(self.padded_columns)
    }

    /// The address of a value, and the bytes between the rows of its panel.
    #[inline(always)]
    pub(crate) fn locate(&self, row: usize, column: usize) -> (*mut u8, usize) {
        let first = column & !(self.width - 1);
        let stride = self.width.min(self.padded_columns - first);
        let index = first * self.rows + row * stride + column - first;
        (self.start.wrapping_add(index * self.format.size()), stride * self.format.size())
    }
}

/// A source matrix and its place in the packed one.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    pub(crate) source: MatrixBytes<'a>,
    /// Which of several packed matrices takes it.
    pub(crate) matrix: usize,
    pub(crate) first_row: usize,
    pub(crate) first_column: usize,
    /// The source's rows run through this many taps for each channel. Packed rows do the opposite.
    pub(crate) taps: usize,
}

impl<'a> Piece<'a> {
    /// All of one packed matrix.
    pub(crate) fn whole(source: MatrixBytes<'a>) -> Self {
        Self { source, matrix: 0, first_row: 0, first_column: 0, taps: 1 }
    }

    /// Copies `rows` by `columns` of the source to `target`. Returns whether its format held every value.
    ///
    /// # Safety
    /// The ranges lie within the source, the piece within `target`, and no other thread uses their place there.
    pub(crate) unsafe fn pack(
        &self,
        isa: Isa,
        rows: Range<usize>,
        columns: Range<usize>,
        target: Panels,
    ) -> bool {
        isa.dispatch(Pack { piece: self, rows, columns, target })
    }
}

struct Pack<'a> {
    piece: &'a Piece<'a>,
    rows: Range<usize>,
    columns: Range<usize>,
    target: Panels<'a>,
}

impl Kernel for Pack<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> bool {
        let Self { piece, target, .. } = self;
        let Piece { source, first_column, taps, .. } = *piece;
        let channels = source.layout.rows / taps;
        let mut lost = s.splat_i32(0);
        // Squares are visited along the direction in which the source is contiguous.
        let band = if source.layout.column_stride == 1 { S::LANES } else { self.rows.len().max(1) };
        for band_start in self.rows.clone().step_by(band) {
            let band_end = self.rows.end.min(band_start + band);
            let mut column = self.columns.start;
            while column < self.columns.end {
                let packed_column = first_column + column;
                let room = S::LANES - packed_column % S::LANES;
                let width = room.min(self.columns.end - column);
                let padded_width = if packed_column + width == target.columns { room } else { width };
                let (top, stride) = target.locate(piece.first_row, packed_column);
                let (mut channel, mut tap) =
                    if taps == 1 { (band_start, 0) } else { (band_start / taps, band_start % taps) };
                for row in (band_start..band_end).step_by(S::LANES) {
                    let height = S::LANES.min(band_end - row);
                    // SAFETY: only `Piece::pack` leads here, whose caller vouches for both sides.
                    unsafe {
                        for &v in &load_square(s, &source, [row, column], [height, width])[..height] {
                            let to = top.add((tap * channels + channel) * stride);
                            lost = s.or(lost, target.format.store(s, to, v, padded_width));
                            (channel, tap) =
                                if tap + 1 == taps { (channel + 1, 0) } else { (channel, tap + 1) };
                        }
                    }
                }
                column += width;
            }
        }
        !s.any(s.lt(s.zero(), s.abs(s.to_f32(lost))))
    }
}

/// Reads up to `LANES` by `LANES` values, which must lie within `source`, as one vector for each row.
#[inline(always)]
unsafe fn load_square<S: Simd>(
    s: S,
    source: &MatrixBytes,
    [row, column]: [usize; 2],
    [height, width]: [usize; 2],
) -> [S::F32; MAX_LANES] {
    let MatrixBytes { bytes, format, layout } = *source;
    let corner = bytes.as_ptr().wrapping_add(layout.index(row, column) * format.size());
    let mut square = [s.zero(); MAX_LANES];
    let by_rows = layout.column_stride == 1;
    let (count, len, stride) =
        if by_rows { (height, width, layout.row_stride) } else { (width, height, layout.column_stride) };
    if (by_rows || layout.row_stride == 1) && (len == S::LANES || format == Format::F32) {
        for (i, vector) in square[..count].iter_mut().enumerate() {
            // SAFETY: `len` contiguous values of the square start there.
            *vector = unsafe {
                let from = corner.add(i * stride * format.size());
                if len == S::LANES { format.load(s, from) } else { s.load_partial(from.cast(), len) }
            };
        }
        if !by_rows {
            s.transpose(&mut square);
        }
    } else {
        let mut values = [[0.0; MAX_LANES]; MAX_LANES];
        gather(source, [row, column], width, &mut values[..height]);
        for (vector, values) in square.iter_mut().zip(&values[..height]) {
            *vector = s.read(values);
        }
    }
    square
}

#[inline(never)]
fn gather(source: &MatrixBytes, [row, column]: [usize; 2], width: usize, to: &mut [[f32; MAX_LANES]]) {
    for (i, to) in to.iter_mut().enumerate() {
        for (j, to) in to[..width].iter_mut().enumerate() {
            *to = source.get(row + i, column + j);
        }
    }
}

/// Widens the values at `from` to fill `to`, a whole number of vectors. That many must be readable.
pub(crate) unsafe fn widen(isa: Isa, format: Format, from: *const u8, to: &mut [f32]) {
    struct Widen<'a>(Format, *const u8, &'a mut [f32]);
    impl Kernel for Widen<'_> {
        type Output = ();
        #[inline(always)]
        fn run<S: Simd>(self, s: S) {
            let Self(format, from, to) = self;
            for (i, to) in to.chunks_exact_mut(S::LANES).enumerate() {
                // SAFETY: the caller of `widen` vouches for the values.
                s.write(to, unsafe { format.load(s, from.add(i * S::LANES * format.size())) });
            }
        }
    }
    isa.dispatch(Widen(format, from, to));
}
