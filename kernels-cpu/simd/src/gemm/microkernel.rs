//! The register tile that all matrix products and convolutions run on.
//!
//! Every output is one chain of multiply-adds in order of depth. No choice of tiles, blocks or threads can
//! therefore change a result.

use std::ptr;

use super::Format;
use crate::Isa;
use crate::simd::{Kernel, Simd};

/// The most rows in a tile.
pub(crate) const TILE_ROWS: usize = 6;
pub(crate) const CACHE_LINE: usize = 64;
const UNROLL: usize = 4;

/// Where each row of a tile has one contiguous run of its depth.
pub(crate) type Run = [*const f32; TILE_ROWS];

/// The most vectors across a tile, which leaves registers for a row of B and a value of A.
const fn tile_vectors(registers: usize) -> usize {
    if registers >= 32 { 4 } else { 2 }
}

/// The most columns in a tile, and the width of a packed panel.
pub(crate) fn panel_width(isa: Isa) -> usize {
    isa.lanes() * tile_vectors(isa.registers())
}

/// Rows of `f32` in memory; a stride of zero repeats one row.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub(crate) start: *const f32,
    pub(crate) stride: usize,
}

impl Strided {
    pub(crate) const NONE: Self = Self { start: ptr::null(), stride: 0 };

    /// The same rows from `(row, column)` on; [`Self::NONE`] stays so.
    #[inline(always)]
    pub(crate) fn at(self, row: usize, column: usize) -> Self {
        let offset = if self.start.is_null() { 0 } else { row * self.stride + column };
        Self { start: self.start.wrapping_add(offset), ..self }
    }
}

/// Memory to fetch into the second-level cache while a tile is computed.
#[derive(Clone, Copy)]
pub(crate) struct Prefetch {
    pub(crate) start: *const u8,
    /// Bytes between requests, of which a tile makes one for every two cache lines of `f32` in its B.
    pub(crate) step: usize,
}

/// `c = clamp(initial + a * b + addend)`.
#[derive(Clone, Copy)]
pub(crate) struct Tile<'a> {
    /// From 1 to [`TILE_ROWS`].
    pub(crate) rows: usize,
    /// From 1 to [`panel_width`], and exactly that unless `b_format` is `F32`.
    pub(crate) columns: usize,
    pub(crate) a: &'a [Run],
    pub(crate) run_len: usize,
    pub(crate) b: *const u8,
    pub(crate) b_format: Format,
    /// Bytes between the rows of B.
    pub(crate) b_stride: usize,
    pub(crate) c: *mut f32,
    pub(crate) c_stride: usize,
    pub(crate) initial: Strided,
    pub(crate) addend: Strided,
    pub(crate) clamp: Option<[f32; 2]>,
    pub(crate) prefetch: Prefetch,
}

impl Tile<'_> {
    /// # Safety
    /// The first `rows` pointers of each run lead to `run_len` values. `b` has a row for each value of all
    /// runs, `columns` long when rounded up to whole vectors. `c`, and `initial` and `addend` where present,
    /// have `rows` rows of `columns`, and no other thread uses those of `c`.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, isa: Isa) {
        isa.dispatch(AnyShape(self));
    }
}

struct AnyShape<'a>(&'a Tile<'a>);

impl Kernel for AnyShape<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let tile = self.0;
        macro_rules! with {
            ($vectors:literal, $format:ident) => {{
                const FORMAT: u8 = Format::$format as u8;
                match tile.rows {
                    1 => s.call(Shaped::<1, $vectors, FORMAT>(tile)),
                    2 => s.call(Shaped::<2, $vectors, FORMAT>(tile)),
                    3 => s.call(Shaped::<3, $vectors, FORMAT>(tile)),
                    4 => s.call(Shaped::<4, $vectors, FORMAT>(tile)),
                    5 => s.call(Shaped::<5, $vectors, FORMAT>(tile)),
                    _ => s.call(Shaped::<6, $vectors, FORMAT>(tile)),
                }
            }};
        }
        // A constant condition keeps the shapes that an instruction set cannot hold from being compiled.
        if const { tile_vectors(S::REGISTERS) == 4 } {
            match (tile.b_format, tile.columns.div_ceil(S::LANES)) {
                (Format::F32, 1) => with!(1, F32),
                (Format::F32, 2) => with!(2, F32),
                (Format::F32, 3) => with!(3, F32),
                (Format::F32, _) => with!(4, F32),
                (Format::Bf16, _) => with!(4, Bf16),
                (Format::F16, _) => with!(4, F16),
            }
        } else {
            match (tile.b_format, tile.columns.div_ceil(S::LANES)) {
                (Format::F32, 1) => with!(1, F32),
                (Format::F32, _) => with!(2, F32),
                (Format::Bf16, _) => with!(2, Bf16),
                (Format::F16, _) => with!(2, F16),
            }
        }
    }
}

struct Shaped<'a, const ROWS: usize, const VECTORS: usize, const FORMAT: u8>(&'a Tile<'a>);

impl<const ROWS: usize, const VECTORS: usize, const FORMAT: u8> Kernel for Shaped<'_, ROWS, VECTORS, FORMAT> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let tile = self.0;
        let last_lanes = tile.columns - (VECTORS - 1) * S::LANES;
        let mut sums = [[s.zero(); VECTORS]; ROWS];
        // SAFETY: only `Tile::run` leads here, and every access is one that its caller vouches for.
        unsafe {
            if !tile.initial.start.is_null() {
                for (row, sums) in sums.iter_mut().enumerate() {
                    *sums = load_row(s, tile.initial.start.add(row * tile.initial.stride), last_lanes);
                }
            }
            Self::accumulate(s, tile, &mut sums);
            if !tile.addend.start.is_null() {
                for (row, sums) in sums.iter_mut().enumerate() {
                    let from = tile.addend.start.add(row * tile.addend.stride);
                    let addend = load_row::<S, VECTORS>(s, from, last_lanes);
                    for v in 0..VECTORS {
                        sums[v] = s.add(sums[v], addend[v]);
                    }
                }
            }
            if let Some([low, high]) = tile.clamp {
                for sums in &mut sums {
                    for sum in sums {
                        *sum = s.min(s.splat(high), s.max(s.splat(low), *sum));
                    }
                }
            }
            let (c, c_stride) = (tile.c, tile.c_stride);
            for (row, sums) in sums.iter().enumerate() {
                for (v, &sum) in sums[..VECTORS - 1].iter().enumerate() {
                    s.store(c.add(row * c_stride + v * S::LANES), sum);
                }
            }
            let last = c.add((VECTORS - 1) * S::LANES);
            if last_lanes == S::LANES {
                for (row, sums) in sums.iter().enumerate() {
                    s.store(last.add(row * c_stride), sums[VECTORS - 1]);
                }
            } else {
                for (row, sums) in sums.iter().enumerate() {
                    s.store_partial(last.add(row * c_stride), sums[VECTORS - 1], last_lanes);
                }
            }
        }
    }
}

impl<const ROWS: usize, const VECTORS: usize, const FORMAT: u8> Shaped<'_, ROWS, VECTORS, FORMAT> {
    const B_FORMAT: Format = Format::ALL[FORMAT as usize];

    /// Adds `a * b` to `sums`, under the conditions of [`Tile::run`].
    #[inline(always)]
    unsafe fn accumulate<S: Simd>(s: S, tile: &Tile, sums: &mut [[S::F32; VECTORS]; ROWS]) {
        let Tile { run_len, mut b, b_stride, prefetch: Prefetch { start: mut ahead, step }, .. } = *tile;
        let row_lines = (VECTORS * S::LANES * size_of::<f32>()).div_ceil(CACHE_LINE);
        for row in 0..ROWS {
            for line in 0..row_lines {
                let offset = line * CACHE_LINE / size_of::<f32>();
                s.prefetch(tile.c.wrapping_add(row * tile.c_stride + offset).cast());
                if !tile.addend.start.is_null() {
                    s.prefetch(tile.addend.start.wrapping_add(row * tile.addend.stride + offset).cast());
                }
            }
        }
        for run in tile.a {
            let (run, mut k) = (*run, 0);
            while k + UNROLL <= run_len {
                for i in 0..UNROLL {
                    for _ in 0..(row_lines + i % 2) / 2 {
                        s.prefetch_far(ahead);
                        ahead = ahead.wrapping_add(step);
                    }
                    // SAFETY: `k + i` is within the run, and `b` is its row.
                    unsafe { Self::step(s, &run, k + i, b, sums) };
                    b = b.wrapping_add(b_stride);
                }
                k += UNROLL;
            }
            while k < run_len {
                // SAFETY: as above.
                unsafe { Self::step(s, &run, k, b, sums) };
                b = b.wrapping_add(b_stride);
                k += 1;
            }
        }
    }

    /// Adds the outer product of value `k` of each row of `run` and the row at `b`, which must exist.
    #[inline(always)]
    unsafe fn step<S: Simd>(s: S, run: &Run, k: usize, b: *const u8, sums: &mut [[S::F32; VECTORS]; ROWS]) {
        let mut weights = [s.zero(); VECTORS];
        for (v, weights) in weights.iter_mut().enumerate() {
            // SAFETY: the caller vouches for the row.
            *weights = unsafe { Self::B_FORMAT.load(s, b.add(v * S::LANES * Self::B_FORMAT.size())) };
        }
        for row in 0..ROWS {
            // SAFETY: the caller vouches for the value.
            let a = s.splat(unsafe { *run[row].add(k) });
            for (v, &weights) in weights.iter().enumerate() {
                sums[row][v] = s.mul_add(a, weights, sums[row][v]);
            }
        }
    }
}

/// Reads `VECTORS` vectors, the last of which has `last_lanes` values. These must be readable.
#[inline(always)]
unsafe fn load_row<S: Simd, const VECTORS: usize>(
    s: S,
    from: *const f32,
    last_lanes: usize,
) -> [S::F32; VECTORS] {
    let mut row = [s.zero(); VECTORS];
    for (v, vector) in row.iter_mut().enumerate() {
        let lanes = if v + 1 == VECTORS { last_lanes } else { S::LANES };
        // SAFETY: the caller vouches for the values.
        *vector = unsafe { s.load_up_to(from.add(v * S::LANES), lanes) };
    }
    row
}
