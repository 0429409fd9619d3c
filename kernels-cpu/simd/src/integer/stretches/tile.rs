//! The products of stretches.

use std::ops::Range;

use super::{LONG, Spill, Stretched, TILE, UNIT, Unit};
use crate::Isa;
use crate::gemm::microkernel::{panel_vectors, panel_width};
use crate::gemm::prefetch::{Pacer, Prefetch};
use crate::simd::{Kernel, Simd, kernel};
use crate::words::{Dot, Panel, STRIP, step, with_height};

/// What the sums of a tile are before its first stretch.
static ZEROS: [[i32; STRIP]; TILE] = [[0; STRIP]; TILE];

#[derive(Clone, Copy)]
struct Short;

impl Dot for Short {
    #[inline(always)]
    fn dot<S: Simd>(self, s: S, sum: S::I32, a: S::I32, b: S::I32) -> S::I32 {
        s.dot_nibbles(sum, a, b)
    }
}

/// A panel of whole stretches of `len` words. If `CENTRED`, `starts` has a row as wide as it for each.
#[derive(Clone, Copy)]
struct Stretches<'a, const CENTRED: bool> {
    len: usize,
    b: &'a [i32],
    starts: &'a [i32],
}

impl<const CENTRED: bool> Stretches<'_, CENTRED> {
    /// The partial sums of a stretch, which must exist. `a` has its words, in units of `HEIGHT` rows.
    #[inline(always)]
    unsafe fn sums<S: Simd, const ROWS: usize, const VECTORS: usize, const HEIGHT: usize>(
        self,
        s: S,
        stretch: usize,
        a: *const i32,
    ) -> [[S::I32; VECTORS]; ROWS] {
        let (width, mut start) = (VECTORS * S::LANES, [s.splat_i32(0); VECTORS]);
        let rows = |unit: usize| std::array::from_fn(|row| a.wrapping_add((unit * HEIGHT + row) * UNIT));
        // SAFETY: the caller vouches for the stretch.
        unsafe {
            for (v, start) in start.iter_mut().enumerate().filter(|_| CENTRED) {
                *start = s.load_i32(self.starts.as_ptr().add(stretch * width + v * S::LANES));
            }
            let (mut sums, b) = ([start; ROWS], self.b.as_ptr().add(stretch * self.len * width));
            for k in 0..UNIT {
                step(s, Short, rows(0), b, k, &mut sums);
            }
            if self.len == LONG {
                for k in 0..UNIT {
                    step(s, Short, rows(1), b.add(UNIT * width), k, &mut sums);
                }
            }
            sums
        }
    }
}

/// Calls a method with the vectors across a panel as its last constant.
macro_rules! with_vectors {
    ($this:ident.$method:ident($s:ident)) => {
        if const { !S::HAS_NIBBLE_DOT } {
            unreachable!("there are no stretches without their instruction")
        } else if const { panel_vectors(S::REGISTERS) == 4 } {
            $this.$method::<S, 4>($s)
        } else {
            $this.$method::<S, 2>($s)
        }
    };
}

/// Writes the products of tiles of `ROWS` to `sums` from `column` on, where a panel has room.
struct Tiles<'a, const CENTRED: bool, const ROWS: usize> {
    stretches: Stretches<'a, CENTRED>,
    /// For each tile, `tile_len` of them, which cover the panel's depth.
    units: &'a [Unit],
    tile_len: usize,
    sums: &'a mut [[i32; STRIP]],
    column: usize,
    prefetch: Prefetch,
}

impl<const CENTRED: bool, const ROWS: usize> Kernel for Tiles<'_, CENTRED, ROWS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        with_vectors!(self.multiply(s));
    }
}

impl<const CENTRED: bool, const ROWS: usize> Tiles<'_, CENTRED, ROWS> {
    #[inline(always)]
    fn multiply<S: Simd, const VECTORS: usize>(self, s: S) {
        let Self { stretches, units, tile_len, sums, column, mut prefetch } = self;
        let count = stretches.b.len() / (VECTORS * S::LANES * stretches.len);
        for (sums, units) in sums.chunks_exact_mut(ROWS).zip(units.chunks_exact(tile_len)) {
            let (mut before, to) =
                (ZEROS.as_ptr().cast::<i32>(), sums.as_flattened_mut()[column..].as_mut_ptr());
            for stretch in 0..count {
                prefetch.turn(s);
                // SAFETY: the tile has the stretch, and the strip has its rows.
                unsafe {
                    let a = units.as_ptr().cast::<i32>().add(stretch * stretches.len * TILE);
                    for (row, sums) in
                        stretches.sums::<S, ROWS, VECTORS, TILE>(s, stretch, a).iter().enumerate()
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
                before = to;
            }
        }
    }
}

/// Adds the products of `spills`, which lie within the panel, to `sums` from `column` on, where it has room.
struct Spilled<'a, const CENTRED: bool> {
    stretches: Stretches<'a, CENTRED>,
    spills: &'a [Spill],
    sums: &'a mut [[i32; STRIP]],
    column: usize,
}

impl<const CENTRED: bool> Kernel for Spilled<'_, CENTRED> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        with_vectors!(self.add(s));
    }
}

impl<const CENTRED: bool> Spilled<'_, CENTRED> {
    #[inline(always)]
    fn add<S: Simd, const VECTORS: usize>(self, s: S) {
        let Self { stretches, spills, sums, column } = self;
        for spill in spills {
            let to = sums[spill.row][column..].as_mut_ptr();
            // SAFETY: the spill has the words of its stretch.
            unsafe {
                let [high] =
                    stretches.sums::<S, 1, VECTORS, 1>(s, spill.stretch, spill.nibbles.as_ptr().cast());
                for (v, &high) in high.iter().enumerate() {
                    let to = to.add(v * S::LANES);
                    s.store_i32(to, s.dot_pairs(s.load_i32(to), high, s.splat_i32(16 << 16 | 16)));
                }
            }
        }
    }
}

impl Stretched<'_> {
    /// Multiplies the rows, less their zero point, by a panel of their depth.
    pub(super) fn multiply(&self, isa: Isa, panel: Panel, starts: &mut [i32]) {
        if self.centre == 0 {
            return self.run::<false>(isa, panel, &[]);
        }
        let (b, len, centre, to) =
            (panel.words, self.len, self.centre, &mut starts[..panel.words.len() / self.len]);
        isa.dispatch(kernel!(|s, b: &'a [i32], len: usize, centre: u8, to: &'a mut [i32]| {
            let width = S::LANES * panel_vectors(S::REGISTERS);
            // The complement of a weight is its negative less one, and unlike that always a byte.
            let correction = s.splat_i32(2 * len as i32 * i32::from(centre) * 0x0001_0001);
            let centres = s.splat_i32(i32::from_le_bytes([centre; 4]));
            for (rows, starts) in b.chunks_exact(len * width).zip(to.chunks_exact_mut(width)) {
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
        self.run::<true>(isa, panel, starts);
    }

    fn run<const CENTRED: bool>(
        &self,
        isa: Isa,
        Panel { words: b, sums, column, next }: Panel,
        starts: &[i32],
    ) {
        let (depth, tiles) = (b.len() / panel_width(isa), sums.len().div_ceil(TILE));
        let (stretches, tile_len) =
            (Stretches::<CENTRED> { len: self.len, b, starts }, 2 * depth.div_ceil(LONG));
        assert!(self.units.len() == tiles * tile_len && column + panel_width(isa) <= STRIP);
        let (mut pacer, whole) =
            (Pacer::new(Some(next), tiles * depth / self.len, isa.lanes()), sums.len() / TILE);
        let mut run = |tiles: Range<usize>, height: usize| {
            let (units, prefetch) =
                (&self.units[tiles.start * tile_len..], pacer.take(tiles.len() * depth / self.len));
            let sums = &mut sums[tiles.start * TILE..][..tiles.len() * height];
            with_height!(height, ROWS => {
                isa.dispatch(Tiles::<CENTRED, ROWS> { stretches, units, tile_len, sums, column, prefetch });
            });
        };
        run(0..whole, TILE);
        if whole < tiles {
            run(whole..tiles, self.rows % TILE);
        }
        if !self.spills.is_empty() {
            isa.dispatch(Spilled { stretches, spills: self.spills, sums, column });
        }
    }
}
