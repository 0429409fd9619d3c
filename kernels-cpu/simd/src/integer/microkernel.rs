//! The register tile of integer products. Both sides are 32-bit words, each with several steps of depth.

use crate::Isa;
use crate::gemm::microkernel::{TILE_ROWS, UNROLL, panel_vectors};
use crate::gemm::prefetch::{Pacer, Prefetch};
use crate::gemm::product::even_parts;
use crate::simd::{ByteDot, Kernel, Simd, kernel};

/// What a word holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arithmetic {
    /// Two 16-bit values, where the processor's product of bytes would saturate or does not exist.
    Pairs,
    /// Four bytes.
    Bytes(ByteDot),
}

impl Arithmetic {
    pub(super) fn of(isa: Isa) -> Self {
        isa.dispatch(kernel!(|s| -> Option<ByteDot> { s.byte_dot() })).map_or(Self::Pairs, Self::Bytes)
    }
}

/// Makes two rows of a panel from each of `bytes`: of its even bytes, and of its odd ones.
pub(super) fn widen(isa: Isa, bytes: &[i32], pairs: &mut [i32]) {
    let (bytes, pairs) = (bytemuck::cast_slice(bytes), bytemuck::cast_slice_mut(pairs));
    isa.dispatch(kernel!(|_s, bytes: &'a [i16], pairs: &'a mut [i16]| {
        let len = 2 * S::LANES * panel_vectors(S::REGISTERS);
        for (bytes, pairs) in bytes.chunks_exact(len).zip(pairs.chunks_exact_mut(2 * len)) {
            let mut row = [0; 128];
            row[..len].copy_from_slice(bytes);
            for i in 0..len {
                pairs[i] = (row[i] << 8) >> 8;
            }
            for i in 0..len {
                pairs[len + i] = row[i] >> 8;
            }
        }
    }));
}

/// Fills `sums`, rows as wide as a panel, with the products of the rows of `a` and the panel `b`.
pub(super) fn multiply(
    isa: Isa,
    arithmetic: Arithmetic,
    a: &[i32],
    b: &[i32],
    sums: &mut [i32],
    pacer: &mut Pacer,
) {
    isa.dispatch(kernel!(|s,
                          arithmetic: Arithmetic,
                          a: &'a [i32],
                          b: &'a [i32],
                          sums: &'a mut [i32],
                          pacer: &'a mut Pacer| {
        let width = S::LANES * panel_vectors(S::REGISTERS);
        let (mut a, mut sums, depth) = (a, sums, b.len() / width);
        while !sums.is_empty() {
            let (height, count) = even_parts(sums.len() / width, TILE_ROWS);
            let tiles = Tiles {
                a: a.split_off(..count * height * depth).expect("each row of sums has a row of A"),
                b,
                sums: sums.split_off_mut(..count * height * width).expect("the parts add up to the rows"),
                prefetch: pacer.take(count * (depth / UNROLL)),
            };
            macro_rules! heights {
                ($($rows:literal),*) => {
                    match (height, arithmetic) {
                        $(
                            ($rows, Arithmetic::Pairs) => s.call(Shaped::<$rows, false>(tiles)),
                            ($rows, Arithmetic::Bytes(_)) => s.call(Shaped::<$rows, true>(tiles)),
                        )*
                        _ => unreachable!("no tile has {height} rows"),
                    }
                };
            }
            heights!(1, 2, 3, 4, 5, 6);
        }
    }));
}

struct Tiles<'a> {
    a: &'a [i32],
    b: &'a [i32],
    sums: &'a mut [i32],
    prefetch: Prefetch,
}

/// `BYTES` is set only where [`Simd::byte_dot`] said so.
struct Shaped<'a, const ROWS: usize, const BYTES: bool>(Tiles<'a>);

impl<const ROWS: usize, const BYTES: bool> Kernel for Shaped<'_, ROWS, BYTES> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        if const { panel_vectors(S::REGISTERS) == 4 } { self.tiles::<S, 4>(s) } else { self.tiles::<S, 2>(s) }
    }
}

impl<const ROWS: usize, const BYTES: bool> Shaped<'_, ROWS, BYTES> {
    #[inline(always)]
    fn tiles<S: Simd, const VECTORS: usize>(self, s: S) {
        let Tiles { a, b, sums: tiles, mut prefetch } = self.0;
        let width = VECTORS * S::LANES;
        let depth = b.len() / width;
        for (tile, to) in tiles.chunks_exact_mut(ROWS * width).enumerate() {
            let a = a[tile * ROWS * depth..][..ROWS * depth].as_ptr();
            let mut sums = [[s.splat_i32(0); VECTORS]; ROWS];
            for k in 0..depth {
                if k % UNROLL == UNROLL - 1 {
                    prefetch.turn(s);
                }
                // SAFETY: `a` has `ROWS` rows of `depth`, `b` has `depth` of `width`, and `BYTES` is as stated.
                unsafe {
                    let mut weights = [s.splat_i32(0); VECTORS];
                    for (v, weights) in weights.iter_mut().enumerate() {
                        *weights = s.bits(s.load(b.as_ptr().add(k * width + v * S::LANES).cast()));
                    }
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let a = s.splat_i32(*a.add(row * depth + k));
                        for (sum, &b) in sums.iter_mut().zip(&weights) {
                            *sum = if BYTES { s.dot_bytes(*sum, a, b) } else { s.dot_pairs(*sum, a, b) };
                        }
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (v, &sum) in sums.iter().enumerate() {
                    // SAFETY: `to` has `ROWS` rows of `width`.
                    unsafe {
                        s.store(to.as_mut_ptr().add(row * width + v * S::LANES).cast(), s.with_bits(sum))
                    };
                }
            }
        }
    }
}
