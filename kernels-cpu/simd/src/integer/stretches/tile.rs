//! The products of stretches.

use super::{LONG, Spill, Stretched, UNIT};
use crate::Isa;
use crate::gemm::microkernel::{panel_vectors, panel_width};
use crate::gemm::prefetch::{Pacer, Prefetch};
use crate::simd::{Kernel, Simd, kernel};
use crate::words::{Dot, Rows, STRIP, Tile, multiply, step};

/// What the sums of a tile are before its first stretch.
static ZEROS: [[i32; STRIP]; 6] = [[0; STRIP]; 6];

#[derive(Clone, Copy)]
struct Short;

impl Dot for Short {
    #[inline(always)]
    fn dot<S: Simd>(self, s: S, sum: S::I32, a: S::I32, b: S::I32) -> S::I32 {
        s.dot_nibbles(sum, a, b)
    }
}

/// Stretches of `len` words. If `CENTRED`, `starts` has a row as wide as the panel for each.
#[derive(Clone, Copy)]
struct Stretches<'a, const CENTRED: bool> {
    len: usize,
    starts: &'a [i32],
}

impl<const CENTRED: bool> Stretches<'_, CENTRED> {
    /// The partial sums of a stretch, which starts at word `k` of each of `a`, and at `b`. All of it must exist.
    #[inline(always)]
    unsafe fn sums<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        s: S,
        stretch: usize,
        a: [*const i32; ROWS],
        b: *const i32,
        k: usize,
    ) -> [[S::I32; VECTORS]; ROWS] {
        let mut start = [s.splat_i32(0); VECTORS];
        // SAFETY: the caller vouches for the stretch.
        unsafe {
            for (v, start) in start.iter_mut().enumerate().filter(|_| CENTRED) {
                *start = s.load_i32(self.starts.as_ptr().add((stretch * VECTORS + v) * S::LANES));
            }
            let mut sums = [start; ROWS];
            for i in 0..UNIT {
                step(s, Short, a, b, k + i, &mut sums);
            }
            if self.len == LONG {
                for i in UNIT..LONG {
                    step(s, Short, a, b, k + i, &mut sums);
                }
            }
            sums
        }
    }
}

impl<const CENTRED: bool> Tile for Stretches<'_, CENTRED> {
    #[inline(always)]
    unsafe fn run<S: Simd, const ROWS: usize, const VECTORS: usize>(
        self,
        s: S,
        a: [*const i32; ROWS],
        b: &[i32],
        to: *mut i32,
        prefetch: &mut Prefetch,
    ) {
        if const { S::HAS_NIBBLE_DOT } {
            let (mut before, mut stretch, mut k) = (ZEROS[..ROWS].as_ptr().cast::<i32>(), 0, 0);
            while k < b.len() / (VECTORS * S::LANES) {
                prefetch.turn(s);
                // SAFETY: the depth is whole stretches, and the caller vouches for the rows on all sides.
                unsafe {
                    for (row, sums) in
                        self.sums::<S, ROWS, VECTORS>(s, stretch, a, b.as_ptr(), k).iter().enumerate()
                    {
                        for (v, &sum) in sums.iter().enumerate() {
                            let at = row * STRIP + v * S::LANES;
                            s.store_i32(
                                to.add(at),
                                s.add_i32(s.finish_nibbles(sum), s.load_i32(before.add(at))),
                            );
                        }
                    }
                }
                (before, stretch, k) = (to, stretch + 1, k + self.len);
            }
        }
    }
}

/// Adds the products of `spills`, which lie within the panel `b` and the strip, to `sums` from `column` on.
struct Spilled<'a, const CENTRED: bool> {
    stretches: Stretches<'a, CENTRED>,
    spills: &'a [Spill],
    b: &'a [i32],
    sums: &'a mut [[i32; STRIP]],
    column: usize,
}

impl<const CENTRED: bool> Kernel for Spilled<'_, CENTRED> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        if const { !S::HAS_NIBBLE_DOT } {
            unreachable!("there are no stretches without their instruction");
        } else if const { panel_vectors(S::REGISTERS) == 4 } {
            self.add::<S, 4>(s);
        } else {
            self.add::<S, 2>(s);
        }
    }
}

impl<const CENTRED: bool> Spilled<'_, CENTRED> {
    #[inline(always)]
    fn add<S: Simd, const VECTORS: usize>(self, s: S) {
        let Self { stretches, spills, b, sums, column } = self;
        for spill in spills {
            let (a, to) = (spill.nibbles.as_ptr().cast(), sums[spill.row][column..].as_mut_ptr());
            // SAFETY: the spill has the words of a stretch that the panel has, and the strip has room for a panel.
            unsafe {
                let b = b.as_ptr().add(spill.stretch * stretches.len * VECTORS * S::LANES);
                let [high] = stretches.sums::<S, 1, VECTORS>(s, spill.stretch, [a], b, 0);
                for (v, &high) in high.iter().enumerate() {
                    let to = to.add(v * S::LANES);
                    s.store_i32(to, s.dot_pairs(s.load_i32(to), high, s.splat_i32(16 << 16 | 16)));
                }
            }
        }
    }
}

impl Stretched<'_> {
    /// Writes the products of the rows, less their zero point, and the panel `b` to a strip, from a column on.
    pub(in crate::integer) fn multiply(
        &mut self,
        isa: Isa,
        b: &[i32],
        (sums, column): (&mut [[i32; STRIP]], usize),
        pacer: &mut Pacer,
    ) {
        let (depth, len, centre) = (b.len() / panel_width(isa), self.len, self.centre);
        let a = Rows { bytes: self.bytes, stride: 4 * depth.next_multiple_of(LONG) };
        assert!(depth.is_multiple_of(len) && a.bytes.len() == sums.len() * a.stride);
        if depth == 0 {
            return sums.fill([0; STRIP]);
        }
        macro_rules! run {
            ($centred:literal) => {{
                let stretches = Stretches::<$centred> { len, starts: self.starts };
                multiply(isa, stretches, a, b, (&mut *sums, column), pacer);
                isa.dispatch(Spilled { stretches, spills: self.spills, b, sums, column });
            }};
        }
        if centre == 0 {
            return run!(false);
        }
        let starts = &mut *self.starts;
        assert_eq!(starts.len() * len, b.len());
        isa.dispatch(kernel!(|s, b: &'a [i32], len: usize, centre: u8, starts: &'a mut [i32]| {
            let width = S::LANES * panel_vectors(S::REGISTERS);
            // The complement of a weight is its negative less one, and unlike that always a byte.
            let correction = s.splat_i32(2 * len as i32 * i32::from(centre) * 0x0001_0001);
            let centres = s.splat_i32(i32::from_le_bytes([centre; 4]));
            for (rows, starts) in b.chunks_exact(len * width).zip(starts.chunks_exact_mut(width)) {
                for (v, starts) in starts.chunks_exact_mut(S::LANES).enumerate() {
                    let mut start = correction;
                    for row in rows.chunks_exact(width) {
                        let weights = s.bits(s.read(bytemuck::cast_slice(&row[v * S::LANES..][..S::LANES])));
                        start = s.dot_nibbles(start, centres, s.xor(weights, s.splat_i32(-1)));
                    }
                    s.write(bytemuck::cast_slice_mut(starts), s.with_bits(start));
                }
            }
        }));
        run!(true);
    }
}
