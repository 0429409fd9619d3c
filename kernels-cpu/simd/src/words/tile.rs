//! The register tile of products of words.

use super::STRIP;
use crate::Isa;
use crate::gemm::microkernel::{TILE_ROWS, UNROLL, panel_vectors, panel_width};
use crate::gemm::prefetch::{Pacer, Prefetch};
use crate::gemm::product::even_parts;
use crate::simd::{Kernel, Simd};

/// Left-hand rows, which start `stride` bytes apart.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) stride: usize,
}

/// An instruction that adds the products of the parts of two words to a sum.
pub(crate) trait Dot: Copy {
    /// Whoever makes a value of the type has made sure that the processor can do this.
    fn dot<S: Simd>(self, s: S, sum: S::I32, a: S::I32, b: S::I32) -> S::I32;
}

/// A way to multiply a few rows by a panel.
pub(crate) trait Tile: Copy {
    /// Writes the sums to rows that are [`STRIP`] apart. Takes a turn of `prefetch` for each [`UNROLL`] words.
    ///
    /// # Safety
    /// Each of `a` leads to a word for each row of the panel `b`, and `to` has room for the sums.
    unsafe fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        s: S,
        a: [*const i32; ROWS],
        b: &[i32],
        to: *mut i32,
        prefetch: &mut Prefetch,
    );
}

/// Sums that stay in registers for the whole depth.
#[derive(Clone, Copy)]
pub(crate) struct Plain<D>(pub(crate) D);

impl<D: Dot> Tile for Plain<D> {
    #[inline(always)]
    unsafe fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        s: S,
        a: [*const i32; ROWS],
        b: &[i32],
        to: *mut i32,
        prefetch: &mut Prefetch,
    ) {
        let mut sums = [[s.splat_i32(0); VECTORS]; ROWS];
        // SAFETY: the caller vouches for the rows on all sides.
        unsafe {
            for k in 0..b.len() / (VECTORS * S::LANES) {
                if k % UNROLL == UNROLL - 1 {
                    prefetch.turn(s);
                }
                step(s, self.0, a, b.as_ptr(), k, &mut sums);
            }
            for (row, sums) in sums.iter().enumerate() {
                for (v, &sum) in sums.iter().enumerate() {
                    s.store_i32(to.add(row * STRIP + v * S::LANES), sum);
                }
            }
        }
    }
}

/// Adds the outer product of word `k` of each of `a` and row `k` of the panel `b`, which must all exist.
#[inline(always)]
pub(crate) unsafe fn step<S: Simd, const ROWS: usize, const VECTORS: usize>(
    s: S,
    dot: impl Dot,
    a: [*const i32; ROWS],
    b: *const i32,
    k: usize,
    sums: &mut [[S::I32; VECTORS]; ROWS],
) {
    let mut weights = [s.splat_i32(0); VECTORS];
    for (v, weights) in weights.iter_mut().enumerate() {
        // SAFETY: the caller vouches for the row.
        *weights = unsafe { s.load_i32(b.add((k * VECTORS + v) * S::LANES)) };
    }
    for (row, sums) in sums.iter_mut().enumerate() {
        // SAFETY: the caller vouches for the word.
        let a = s.splat_i32(unsafe { a[row].add(k).read_unaligned() });
        for (sum, &b) in sums.iter_mut().zip(&weights) {
            *sum = dot.dot(s, *sum, a, b);
        }
    }
}

/// Writes the products of a row of `a` for each of `sums` and the panel `b` to those, from `column` on.
///
/// # Panics
/// If `a` or the strip is too short.
pub(crate) fn multiply<T: Tile>(
    isa: Isa,
    tile: T,
    a: Rows,
    b: &[i32],
    (sums, column): (&mut [[i32; STRIP]], usize),
    pacer: &mut Pacer,
) {
    let width = panel_width(isa);
    let (mut row, depth) = (0, b.len() / width);
    assert!(column + width <= STRIP && sums.len().saturating_sub(1) * a.stride + 4 * depth <= a.bytes.len());
    while row < sums.len() {
        let (height, count) = even_parts(sums.len() - row, TILE_ROWS);
        let tiles = Tiles {
            tile,
            a: Rows { bytes: &a.bytes[row * a.stride..], ..a },
            b,
            sums: &mut sums[row..][..count * height],
            column,
            prefetch: pacer.take(count * (depth / UNROLL)),
        };
        macro_rules! heights {
            ($($rows:literal),*) => {
                match height {
                    $($rows => isa.dispatch(Shaped::<T, $rows>(tiles)),)*
                    _ => unreachable!("no tile has {height} rows"),
                }
            };
        }
        heights!(1, 2, 3, 4, 5, 6);
        row += count * height;
    }
}

/// Operands whose sizes [`multiply`] has checked.
struct Tiles<'a, T> {
    tile: T,
    a: Rows<'a>,
    b: &'a [i32],
    sums: &'a mut [[i32; STRIP]],
    column: usize,
    prefetch: Prefetch,
}

struct Shaped<'a, T, const ROWS: usize>(Tiles<'a, T>);

impl<T: Tile, const ROWS: usize> Kernel for Shaped<'_, T, ROWS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Tiles { tile, a, b, sums, column, mut prefetch } = self.0;
        for (index, sums) in sums.chunks_exact_mut(ROWS).enumerate() {
            let mut rows = [std::ptr::null(); ROWS];
            for (row, start) in rows.iter_mut().enumerate() {
                *start = a.bytes.as_ptr().wrapping_add((index * ROWS + row) * a.stride).cast();
            }
            let to = sums.as_flattened_mut()[column..].as_mut_ptr();
            // SAFETY: the sizes were checked.
            unsafe {
                if const { panel_vectors(S::REGISTERS) == 4 } {
                    tile.run::<S, ROWS, 4>(s, rows, b, to, &mut prefetch);
                } else {
                    tile.run::<S, ROWS, 2>(s, rows, b, to, &mut prefetch);
                }
            }
        }
    }
}
