//! The register tile that all matrix products and convolutions run on.
//!
//! Every output is one chain of multiply-adds in order of depth. No choice of tiles, blocks or threads can
//! therefore change a result.

use std::ptr;

use super::Format;
use super::prefetch::{CACHE_LINE, Prefetch, Sweep};
use crate::Isa;
use crate::epilogue::Activation;
use crate::simd::{Kernel, Simd};

/// The most rows in a tile.
pub(crate) const TILE_ROWS: usize = 6;
/// The most panels that a tile of one row spans. One would leave both the pipeline and the memory bus idle.
pub(crate) const MAX_SPAN: usize = 4;
/// The steps of depth in one turn of the inner loop.
pub(crate) const UNROLL: usize = 4;

/// Evaluates an expression for each index below [`UNROLL`]. The compiler unrolls no loop that holds assembly.
macro_rules! unrolled {
    ($index:ident => $body:expr) => {
        unrolled!($index => $body, 0 1 2 3)
    };
    ($index:ident => $body:expr, $($value:literal)*) => {{
        const { assert!([$($value),*].len() == $crate::gemm::microkernel::UNROLL) };
        $({
            let $index: usize = $value;
            $body;
        })*
    }};
}
pub(crate) use unrolled;

/// A deeper tile loses little by fetching its output at once.
const MAX_SWEPT_DEPTH: usize = 192;

/// Where each row of a tile has one contiguous run of its depth.
pub(crate) type Run = [*const f32; TILE_ROWS];

/// The vectors across a panel, which leaves registers for a row of B and a value of A.
#[inline(always)]
pub(crate) const fn panel_vectors(registers: usize) -> usize {
    if registers >= 32 { 4 } else { 2 }
}

/// The columns in a packed panel.
pub(crate) fn panel_width(isa: Isa) -> usize {
    isa.lanes() * panel_vectors(isa.registers())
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

/// The right-hand side of some tiles.
#[derive(Clone, Copy)]
pub(crate) struct Weights {
    pub(crate) start: *const u8,
    pub(crate) format: Format,
    /// In bytes, like `panel_stride`.
    pub(crate) row_stride: usize,
    pub(crate) panel_stride: usize,
}

/// `c = activation(initial + a * b + addend)`, for a grid of tiles of one shape.
#[derive(Clone, Copy)]
pub(crate) struct Grid<'a> {
    /// Of one tile: from 1 to [`TILE_ROWS`].
    pub(crate) rows: usize,
    /// Of one tile: a panel. One row may span several, and a single column of tiles in `F32` may be narrower.
    pub(crate) columns: usize,
    /// The tiles down and across.
    pub(crate) tiles: [usize; 2],
    /// For the first row of tiles. Each later one lies `a_step` values further.
    pub(crate) a: &'a [Run],
    pub(crate) a_step: usize,
    pub(crate) run_len: usize,
    pub(crate) b: Weights,
    pub(crate) c: Strided,
    pub(crate) initial: Strided,
    pub(crate) addend: Strided,
    pub(crate) activation: &'a Activation,
    pub(crate) prefetch: Prefetch,
    /// How far below each tile `c` and `addend` are prefetched.
    pub(crate) rows_ahead: usize,
    /// Whether the rows of `c` have no gaps, and this grid may fetch all of them.
    pub(crate) is_dense: bool,
}

impl Grid<'_> {
    /// # Safety
    /// For each row of tiles, the first `rows` pointers of each run lead to `run_len` values. `b` has a row for
    /// each value of all runs, with the grid's columns rounded up to whole vectors. `c`, and `initial` and
    /// `addend` where present, cover the grid, and no other thread uses that part of `c`.
    #[inline(always)]
    pub(crate) unsafe fn run(&self, isa: Isa) {
        isa.dispatch(AnyShape(self));
    }

    /// Whether whole tiles are so shallow that they would wait for their output without a [`Sweep`].
    #[inline(always)]
    fn suits_sweep(&self, width: usize) -> bool {
        let is_packed = (self.b.format, self.b.row_stride) == (Format::F32, width * size_of::<f32>());
        (self.is_dense && is_packed && self.prefetch.is_single())
            && ([self.rows, self.columns] == [TILE_ROWS, width])
            && self.a.len() * self.run_len <= MAX_SWEPT_DEPTH
    }
}

struct AnyShape<'a>(&'a Grid<'a>);

impl Kernel for AnyShape<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let grid = self.0;
        macro_rules! shapes {
            ($format:ident, tall: [$($tall:literal),*], flat: [$($flat:literal),*]) => {{
                const FORMAT: u8 = Format::$format as u8;
                match (grid.rows, grid.columns.div_ceil(S::LANES)) {
                    $((1, $flat) => s.call(Shaped::<1, $flat, FORMAT>(grid)),)*
                    $(
                        (1, $tall) => s.call(Shaped::<1, $tall, FORMAT>(grid)),
                        (2, $tall) => s.call(Shaped::<2, $tall, FORMAT>(grid)),
                        (3, $tall) => s.call(Shaped::<3, $tall, FORMAT>(grid)),
                        (4, $tall) => s.call(Shaped::<4, $tall, FORMAT>(grid)),
                        (5, $tall) => s.call(Shaped::<5, $tall, FORMAT>(grid)),
                        (6, $tall) => s.call(Shaped::<6, $tall, FORMAT>(grid)),
                    )*
                    shape => unreachable!("no tile has the shape {shape:?}"),
                }
            }};
        }
        if grid.suits_sweep(S::LANES * panel_vectors(S::REGISTERS)) {
            const FORMAT: u8 = Format::F32 as u8;
            return if const { panel_vectors(S::REGISTERS) == 4 } {
                s.call(Shaped::<TILE_ROWS, 4, FORMAT, true>(grid))
            } else {
                s.call(Shaped::<TILE_ROWS, 2, FORMAT, true>(grid))
            };
        }
        // A constant condition keeps the shapes that an instruction set cannot hold from being compiled.
        if const { panel_vectors(S::REGISTERS) == 4 } {
            match grid.b.format {
                Format::F32 => shapes!(F32, tall: [1, 2, 3, 4], flat: [8, 12, 16]),
                Format::Bf16 => shapes!(Bf16, tall: [4], flat: [8, 12, 16]),
                Format::F16 => shapes!(F16, tall: [4], flat: [8, 12, 16]),
            }
        } else {
            match grid.b.format {
                Format::F32 => shapes!(F32, tall: [1, 2], flat: [4, 6, 8]),
                Format::Bf16 => shapes!(Bf16, tall: [2], flat: [4, 6, 8]),
                Format::F16 => shapes!(F16, tall: [2], flat: [4, 6, 8]),
            }
        }
    }
}

/// `SWEEPS` is set only if the grid [suits it](Grid::suits_sweep).
struct Shaped<'a, const ROWS: usize, const VECTORS: usize, const FORMAT: u8, const SWEEPS: bool = false>(
    &'a Grid<'a>,
);

impl<const ROWS: usize, const VECTORS: usize, const FORMAT: u8, const SWEEPS: bool> Kernel
    for Shaped<'_, ROWS, VECTORS, FORMAT, SWEEPS>
{
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let grid = self.0;
        let last_lanes = grid.columns - (VECTORS - 1) * S::LANES;
        let b_step = VECTORS.div_ceil(panel_vectors(S::REGISTERS)) * grid.b.panel_stride;
        let mut prefetch = grid.prefetch;
        let turns = grid.tiles[1] * grid.a.len() * (grid.run_len / UNROLL);
        let sweep = if SWEEPS { Sweep::new(grid.c, grid.addend, ROWS, turns) } else { Sweep::NONE };
        for down in 0..grid.tiles[0] {
            let mut sweep = sweep.below(down * ROWS + grid.rows_ahead, grid.c.stride);
            for across in 0..grid.tiles[1] {
                let place = |rows: Strided| {
                    let start =
                        rows.start.wrapping_add(down * ROWS * rows.stride + across * VECTORS * S::LANES);
                    Strided { start, ..rows }
                };
                let mut sums = [[s.zero(); VECTORS]; ROWS];
                // SAFETY: only `Grid::run` leads here, and every access is one that its caller vouches for.
                unsafe {
                    if !grid.initial.start.is_null() {
                        Self::load::<S, false>(s, place(grid.initial), last_lanes, &mut sums);
                    }
                    if !SWEEPS {
                        Self::request::<S, true>(s, place(grid.c), grid.rows_ahead);
                        if !grid.addend.start.is_null() {
                            Self::request::<S, false>(s, place(grid.addend), grid.rows_ahead);
                        }
                    }
                    let (mut b, a_offset) = (grid.b.start.add(across * b_step), down * grid.a_step);
                    for run in grid.a {
                        let mut rows = [ptr::null(); ROWS];
                        for row in 0..ROWS {
                            rows[row] = run[row].add(a_offset);
                        }
                        b = Self::accumulate(s, grid, rows, b, (&mut prefetch, &mut sweep), &mut sums);
                    }
                    if !grid.addend.start.is_null() {
                        Self::load::<S, true>(s, place(grid.addend), last_lanes, &mut sums);
                    }
                    grid.activation.apply(s, &mut sums);
                    Self::store(s, place(grid.c), last_lanes, &sums);
                }
            }
        }
    }
}

/// The unsafe functions have the conditions of [`Grid::run`]. A tile's last vector has `last_lanes` values.
impl<const ROWS: usize, const VECTORS: usize, const FORMAT: u8, const SWEEPS: bool>
    Shaped<'_, ROWS, VECTORS, FORMAT, SWEEPS>
{
    const B_FORMAT: Format = Format::ALL[FORMAT as usize];

    /// Adds the product of one run and the rows from `b` on to `sums`. Returns the row after them.
    #[inline(always)]
    unsafe fn accumulate<S: Simd>(
        s: S,
        grid: &Grid,
        run: [*const f32; ROWS],
        mut b: *const u8,
        (prefetch, sweep): (&mut Prefetch, &mut Sweep),
        sums: &mut [[S::F32; VECTORS]; ROWS],
    ) -> *const u8 {
        let Grid { run_len, b: Weights { row_stride, panel_stride, .. }, .. } = *grid;
        // The constant leaves registers for the sweep.
        let row_stride = if SWEEPS { VECTORS * S::LANES * size_of::<f32>() } else { row_stride };
        let mut k = 0;
        // A tile that spans panels is wide enough without unrolling, and the processor prefetches its streams.
        while const { VECTORS <= panel_vectors(S::REGISTERS) } && k < run_len - run_len % UNROLL {
            if SWEEPS {
                prefetch.single_turn(s);
                sweep.turn(s);
            } else {
                prefetch.turn(s);
            }
            for i in 0..UNROLL {
                // SAFETY: `k + i` is within the run, and `b` is its row.
                unsafe { Self::step(s, run, k + i, b, panel_stride, sums) };
                b = b.wrapping_add(row_stride);
            }
            k += UNROLL;
        }
        while k < run_len {
            // SAFETY: as above.
            unsafe { Self::step(s, run, k, b, panel_stride, sums) };
            b = b.wrapping_add(row_stride);
            k += 1;
        }
        b
    }

    /// Adds the outer product of value `k` of each row of `run` and the row at `b`.
    #[inline(always)]
    unsafe fn step<S: Simd>(
        s: S,
        run: [*const f32; ROWS],
        k: usize,
        b: *const u8,
        panel_stride: usize,
        sums: &mut [[S::F32; VECTORS]; ROWS],
    ) {
        let mut weights = [s.zero(); VECTORS];
        for (v, weights) in weights.iter_mut().enumerate() {
            let (panel, within) = (v / panel_vectors(S::REGISTERS), v % panel_vectors(S::REGISTERS));
            let offset = panel * panel_stride + within * S::LANES * Self::B_FORMAT.size();
            // SAFETY: the caller vouches for the row.
            *weights = unsafe { Self::B_FORMAT.load(s, b.add(offset)) };
        }
        for row in 0..ROWS {
            // SAFETY: the caller vouches for the value.
            let a = s.splat(unsafe { *run[row].add(k) });
            for (v, &weights) in weights.iter().enumerate() {
                sums[row][v] = s.mul_add(a, weights, sums[row][v]);
            }
        }
    }

    /// Prefetches the tile that lies `ahead` rows below this one.
    #[inline(always)]
    fn request<S: Simd, const WRITE: bool>(s: S, tile: Strided, ahead: usize) {
        let start = tile.start.wrapping_add(ahead * tile.stride);
        for row in 0..ROWS {
            for offset in (0..VECTORS * S::LANES).step_by(CACHE_LINE / size_of::<f32>()) {
                let line = start.wrapping_add(row * tile.stride + offset).cast();
                if WRITE { s.prefetch_to_write(line) } else { s.prefetch(line) }
            }
        }
    }

    /// Reads a tile into `sums`, or adds it to them.
    #[inline(always)]
    unsafe fn load<S: Simd, const ADD: bool>(
        s: S,
        from: Strided,
        last_lanes: usize,
        sums: &mut [[S::F32; VECTORS]; ROWS],
    ) {
        // SAFETY: the caller vouches for the tile.
        unsafe {
            if last_lanes == S::LANES {
                for (row, sums) in sums.iter_mut().enumerate() {
                    for (v, sum) in sums.iter_mut().enumerate() {
                        let value = s.load(from.start.add(row * from.stride + v * S::LANES));
                        *sum = if ADD { s.add(*sum, value) } else { value };
                    }
                }
            } else {
                for (row, sums) in sums.iter_mut().enumerate() {
                    for (v, sum) in sums.iter_mut().enumerate() {
                        let at = from.start.add(row * from.stride + v * S::LANES);
                        let value = if v + 1 < VECTORS { s.load(at) } else { s.load_partial(at, last_lanes) };
                        *sum = if ADD { s.add(*sum, value) } else { value };
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(s: S, to: Strided, last_lanes: usize, sums: &[[S::F32; VECTORS]; ROWS]) {
        let at = |row: usize, v: usize| to.start.wrapping_add(row * to.stride + v * S::LANES).cast_mut();
        // SAFETY: the caller vouches for the tile.
        unsafe {
            if last_lanes == S::LANES {
                for (row, sums) in sums.iter().enumerate() {
                    for (v, &sum) in sums.iter().enumerate() {
                        s.store(at(row, v), sum);
                    }
                }
            } else {
                for (row, sums) in sums.iter().enumerate() {
                    for (v, &sum) in sums[..VECTORS - 1].iter().enumerate() {
                        s.store(at(row, v), sum);
                    }
                    s.store_partial(at(row, VECTORS - 1), sums[VECTORS - 1], last_lanes);
                }
            }
        }
    }
}
