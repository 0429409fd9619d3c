//! The register tile of products of words.

use super::{Panel, Rows, STRIP};
use crate::Isa;
use crate::gemm::microkernel::{TILE_ROWS, UNROLL, panel_vectors, panel_width, unrolled};
use crate::gemm::prefetch::{Pacer, Prefetch};
use crate::gemm::product::even_parts;
use crate::simd::{Kernel, Simd};

/// An instruction that adds the products of the parts of two words to a sum.
pub(crate) trait Dot: Copy {
    /// Whether the parts are bfloat16.
    #[cfg(target_arch = "x86_64")]
    const OF_HALVES: bool = false;

    /// Whoever makes a value of the type has made sure that the processor can do this.
    fn dot<S: Simd>(self, s: S, sum: S::I32, a: S::I32, b: S::I32) -> S::I32;
}

/// Runs a block with the height of a tile as a constant.
macro_rules! with_height {
    ($height:expr, $name:ident => $body:block) => {
        with_height!($height, $name, $body, 1 2 3 4 5 6)
    };
    ($height:expr, $name:ident, $body:block, $($rows:literal)*) => {
        match $height {
            $($rows => {
                const $name: usize = $rows;
                $body
            })*
            other => unreachable!("no tile has {other} rows"),
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(crate) use with_height;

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

/// Multiplies a row of `a` for each row of the panel's sums by it.
///
/// # Panics
/// If `a` or the strip is too short, or the depth is not [padded](super::Grain::padded).
pub(crate) fn multiply<D: Dot>(isa: Isa, dot: D, a: Rows, panel: Panel) {
    let (mut row, depth) = (0, panel.words.len() / panel_width(isa));
    assert!(panel.column + panel_width(isa) <= STRIP);
    let reach =
        a.pieces.map_or(4 * depth, |[words, distance]| (depth.div_ceil(words) - 1) * distance + 4 * words);
    assert!((panel.sums.len() - 1) * a.stride + reach <= a.bytes.len());
    #[cfg(target_arch = "x86_64")]
    if let Some(unit) = isa.amx() {
        let multiply =
            if D::OF_HALVES { super::amx::multiply::<true> } else { super::amx::multiply::<false> };
        return multiply(unit, a, panel);
    }
    assert!(a.pieces.is_none(), "only AMX takes rows in pieces");
    let Panel { words: b, sums, column, next } = panel;
    let mut pacer = Pacer::new(Some(next), sums.len().div_ceil(TILE_ROWS) * (depth / UNROLL), isa.lanes());
    while row < sums.len() {
        let (height, count) = even_parts(sums.len() - row, TILE_ROWS);
        let (a, sums) = (Rows { bytes: &a.bytes[row * a.stride..], ..a }, &mut sums[row..][..count * height]);
        let prefetch = pacer.take(count * (depth / UNROLL));
        with_height!(height, ROWS => { isa.dispatch(Tiles::<D, ROWS> { dot, a, b, sums, column, prefetch }) });
        row += count * height;
    }
}

/// Operands whose sizes [`multiply`] has checked.
struct Tiles<'a, D, const ROWS: usize> {
    dot: D,
    a: Rows<'a>,
    b: &'a [i32],
    sums: &'a mut [[i32; STRIP]],
    column: usize,
    prefetch: Prefetch,
}

impl<D: Dot, const ROWS: usize> Kernel for Tiles<'_, D, ROWS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        if const { panel_vectors(S::REGISTERS) == 4 } { self.tiles::<S, 4>(s) } else { self.tiles::<S, 2>(s) }
    }
}

impl<D: Dot, const ROWS: usize> Tiles<'_, D, ROWS> {
    #[inline(always)]
    fn tiles<S: Simd, const VECTORS: usize>(self, s: S) {
        let Self { dot, a, b, sums: tiles, column, mut prefetch } = self;
        let depth = b.len() / (VECTORS * S::LANES);
        for (tile, to) in tiles.chunks_exact_mut(ROWS).enumerate() {
            let rows = std::array::from_fn(|row| {
                a.bytes.as_ptr().wrapping_add((tile * ROWS + row) * a.stride).cast()
            });
            let mut sums = [[s.splat_i32(0); VECTORS]; ROWS];
            // SAFETY: the sizes were checked.
            unsafe {
                for turn in 0..depth / UNROLL {
                    prefetch.turn(s);
                    unrolled!(i => step(s, dot, rows, b.as_ptr(), turn * UNROLL + i, &mut sums));
                }
                for k in depth - depth % UNROLL..depth {
                    step(s, dot, rows, b.as_ptr(), k, &mut sums);
                }
                for (to, sums) in to.iter_mut().zip(&sums) {
                    for (v, &sum) in sums.iter().enumerate() {
                        s.store_i32(to.as_mut_ptr().add(column + v * S::LANES), sum);
                    }
                }
            }
        }
    }
}
