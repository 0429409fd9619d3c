//! Transposition of one tile that fits in the cache.

use std::ptr;

use crate::Isa;
use crate::simd::{Kernel, MAX_LANES, Simd};

/// `rows` by `columns` elements at `from` that become `columns` by `rows` at `to`. Strides count elements.
#[derive(Clone, Copy)]
pub(super) struct Plane {
    pub(super) from: *const u8,
    pub(super) from_stride: usize,
    pub(super) to: *mut u8,
    pub(super) to_stride: usize,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Plane {
    /// # Safety
    /// For elements of `width` bytes the source is readable, the destination writable, and they are apart. The
    /// same holds for the other methods.
    pub(super) unsafe fn transpose(self, isa: Isa, width: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match width {
                1 => self.one_by_one(1),
                2 => self.one_by_one(2),
                4 => isa.dispatch(Words(self)),
                8 => self.one_by_one(8),
                16 => self.one_by_one(16),
                _ => self.one_by_one(width),
            }
        }
    }

    /// Inlined, so that a constant width makes each copy one move.
    #[inline(always)]
    unsafe fn one_by_one(self, width: usize) {
        let (down, across) = ((self.rows, self.from_stride, 1), (self.columns, 1, self.to_stride));
        let (outer, inner) = if self.rows >= self.columns { (across, down) } else { (down, across) };
        for i in 0..outer.0 {
            for j in 0..inner.0 {
                // SAFETY: both elements are within the plane.
                unsafe {
                    let from = self.from.add((i * outer.1 + j * inner.1) * width);
                    ptr::copy_nonoverlapping(from, self.to.add((i * outer.2 + j * inner.2) * width), width);
                }
            }
        }
    }

    /// Moves one element of four bytes.
    #[inline(always)]
    unsafe fn move_word(self, from: usize, to: usize) {
        // SAFETY: the caller names elements of the plane.
        unsafe {
            self.to.cast::<u32>().add(to).write_unaligned(self.from.cast::<u32>().add(from).read_unaligned())
        };
    }

    /// Weaves `N` rows into one. The compiler turns the constant stride into shuffles.
    #[inline(always)]
    unsafe fn interleave<const N: usize>(self) {
        for column in 0..self.columns {
            for row in 0..N {
                // SAFETY: the plane has `N` rows, and the destination's are `N` apart.
                unsafe { self.move_word(row * self.from_stride + column, column * N + row) };
            }
        }
    }

    /// The inverse of [`Self::interleave`].
    #[inline(always)]
    unsafe fn deinterleave<const N: usize>(self) {
        for row in 0..self.rows {
            for column in 0..N {
                // SAFETY: the plane has `N` columns, and its rows are `N` apart.
                unsafe { self.move_word(row * N + column, column * self.to_stride + row) };
            }
        }
    }

    /// Transposes `rows` by `columns` elements, at most a vector each way, from (`row`, `column`).
    #[inline(always)]
    unsafe fn square<S: Simd>(self, s: S, row: usize, column: usize, rows: usize, columns: usize) {
        // SAFETY: only the named rows and columns are touched; moving floats preserves their bits.
        unsafe {
            let from = self.from.cast::<f32>().add(row * self.from_stride + column);
            let to = self.to.cast::<f32>().add(column * self.to_stride + row);
            let mut vectors = [s.zero(); MAX_LANES];
            for (i, vector) in vectors[..S::LANES].iter_mut().enumerate() {
                if i < rows {
                    *vector = s.load_up_to(from.add(i * self.from_stride), columns);
                }
            }
            s.transpose(&mut vectors);
            for (i, &vector) in vectors[..S::LANES].iter().enumerate() {
                if i < columns {
                    s.store_up_to(to.add(i * self.to_stride), vector, rows);
                }
            }
        }
    }
}

/// A valid plane of four-byte elements.
struct Words(Plane);

impl Kernel for Words {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let plane = self.0;
        // SAFETY: the plane is valid, and each path stays within it.
        unsafe {
            match plane {
                Plane { rows: 2, to_stride: 2, .. } => return plane.interleave::<2>(),
                Plane { rows: 3, to_stride: 3, .. } => return plane.interleave::<3>(),
                Plane { columns: 2, from_stride: 2, .. } => return plane.deinterleave::<2>(),
                Plane { columns: 3, from_stride: 3, .. } => return plane.deinterleave::<3>(),
                _ if plane.rows.min(plane.columns) * 4 <= S::LANES => return plane.one_by_one(4),
                _ => {}
            }
            for column in (0..plane.columns).step_by(S::LANES) {
                for row in (0..plane.rows).step_by(S::LANES) {
                    let (rows, columns) = (plane.rows - row, plane.columns - column);
                    if rows.min(columns) >= S::LANES {
                        plane.square(s, row, column, S::LANES, S::LANES);
                    } else {
                        plane.square(s, row, column, rows, columns);
                    }
                }
            }
        }
    }
}
