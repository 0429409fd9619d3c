//! The candidates for a product of any [`Form`].

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;

use super::epilogue::{Bound, Epilogue, Finisher};
use super::form::{Form, Loader, Matrices, Sizes};
use super::integer::PACKED_SUMS;
use super::terms::{Core, Radix, chunk_terms, launch_blocks};
use super::vendor;
use crate::prelude::*;

/// The results of a block, and the chunks of each of its steps.
#[derive(Clone, Copy, PartialEq)]
struct Tile {
    rows: usize,
    columns: usize,
    step: usize,
}

const fn tile(rows: usize, columns: usize, step: usize) -> Tile {
    Tile { rows, columns, step }
}

/// Each takes under 37 KiB of shared memory, and every device has 48.
const PORTABLE_TILE: Tile = tile(64, 64, 16);
const TILES: [Tile; 3] = [tile(32, 32, 32), PORTABLE_TILE, tile(128, 64, 8)];
const EXHAUSTIVE_TILES: [Tile; 4] = [tile(32, 32, 16), tile(64, 32, 16), tile(32, 64, 16), tile(64, 64, 8)];
const TILED_THREADS: usize = 256;
const MOST_SPLITS: usize = 16;

/// Up to this many rows, `few_rows.h` is a candidate. Its blocks take so many.
const FEW_ROWS: usize = 8;
const FEW_ROWS_AT_ONCE: usize = 4;
const FEW_ROWS_THREADS: usize = 128;

/// What a node's candidates share.
pub(super) struct Product {
    pub(super) form: Box<dyn Form>,
    pub(super) epilogue: Epilogue,
}

/// Offers the candidates, and returns the portable one.
pub(super) fn prepare(setup: &mut Setup<'_>, form: impl Form, epilogue: Epilogue) -> Result<Box<dyn Emit>> {
    Product::prepare(&Arc::new(Product { form: Box::new(form), epilogue }), setup)
}

impl Product {
    fn prepare(self: &Arc<Self>, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
        let is_exhaustive = setup.settings().exhaustive_tuning;
        let finisher = Finisher::new(setup, &self.epilogue, self.sum_type())?;
        let way = |function, scheme| Way { product: self.clone(), function, scheme };
        let tiled = |setup: &mut Setup<'_>, tile: Tile, core: Core| {
            let source = core
                .declare(self.source("tiled_product", TILED_THREADS)?)
                // A second block multiplies while the first waits at a barrier. Lanes need more registers than that leaves.
                .resident_blocks(if core == Core::Lanes { 1 } else { 2 })
                .define("TILE_ROWS", tile.rows)
                .define("TILE_COLUMNS", tile.columns)
                .define("STEP_CHUNKS", tile.step);
            let function = setup.function(source.text(header!("products/tiled.h")));
            let scheme = |split| Scheme::Tiled { tile, core, split, is_exhaustive };
            Ok::<_, sardonyx_ir::Error>(
                [None, Some(finisher.clone())].map(|split| way(function.clone(), scheme(split))),
            )
        };
        let core = Core::best(setup, self.epilogue.terms);
        for &tile in TILES.iter().chain(EXHAUSTIVE_TILES.iter().filter(|_| is_exhaustive)) {
            let [whole, split] = tiled(setup, tile, core)?;
            if (tile, core) != (PORTABLE_TILE, Core::Lanes) {
                setup.offer(whole);
            }
            setup.offer(split);
        }
        if self.form.fewest_rows(setup.node) <= FEW_ROWS {
            let source =
                self.source("few_rows_product", FEW_ROWS_THREADS)?.define("BLOCK_ROWS", FEW_ROWS_AT_ONCE);
            let function = setup.function(source.text(header!("products/few_rows.h")));
            setup.offer(way(function, Scheme::FewRows));
        }
        vendor::offer(setup, self)?;
        let [portable, _] = tiled(setup, PORTABLE_TILE, Core::Lanes)?;
        Ok(Box::new(portable))
    }

    fn sum_type(&self) -> DType {
        if self.epilogue.terms.is_integer() { DType::I32 } else { DType::F32 }
    }

    fn source(&self, name: &'static str, threads: usize) -> Result<Source> {
        let source = self.epilogue.source(name, threads)?.text(header!("products/matrices.h"));
        Ok(self.form.declare(source).text(header!("products/problem.h")))
    }
}

/// How the work is shared among blocks.
enum Scheme {
    /// With `split`, several blocks share the terms of a tile, and a second kernel adds their sums.
    Tiled {
        tile: Tile,
        core: Core,
        split: Option<Finisher>,
        is_exhaustive: bool,
    },
    FewRows,
}

impl Tile {
    fn blocks(self, sizes: &Sizes) -> usize {
        sizes.products * sizes.rows.div_ceil(self.rows) * sizes.columns.div_ceil(self.columns)
    }

    /// The chunks of each split, in whole steps, that give every multiprocessor about two blocks.
    fn split_chunks(self, sizes: &Sizes, multiprocessors: usize) -> usize {
        let splits = (2 * multiprocessors / self.blocks(sizes)).clamp(1, MOST_SPLITS);
        sizes.chunks.div_ceil(splits).next_multiple_of(self.step)
    }

    /// Whether it may be the fastest: small tiles read the factors too often once larger ones fill the device.
    fn is_promising(self, sizes: &Sizes, multiprocessors: usize) -> bool {
        match (self.rows * self.columns).cmp(&(PORTABLE_TILE.rows * PORTABLE_TILE.columns)) {
            Ordering::Less => {
                sizes.rows.min(sizes.columns) <= self.rows
                    || PORTABLE_TILE.blocks(sizes) <= 2 * multiprocessors
            }
            Ordering::Equal => true,
            Ordering::Greater => sizes.rows > self.rows / 2 && 2 * self.blocks(sizes) >= multiprocessors,
        }
    }
}

/// The threads that share a column in `few_rows.h`: enough to fill the device, if each still has chunks to read.
fn lanes_for(sizes: &Sizes, multiprocessors: usize) -> usize {
    const FEWEST: usize = 8;
    let filling = 1024 * multiprocessors / (sizes.products * sizes.columns);
    filling.min(sizes.chunks / 4).next_power_of_two().clamp(FEWEST, FEW_ROWS_THREADS)
}

struct Way {
    product: Arc<Product>,
    function: Function,
    scheme: Scheme,
}

/// What one kernel computes.
struct Pass<'a> {
    sizes: Sizes,
    factors: [&'a dyn Loader; 2],
    epilogue: &'a Bound,
    /// Where the sums go unfinished, for one or more splits of so many chunks.
    partial: Option<&'a Operand>,
    split_chunks: usize,
}

impl Way {
    fn launch(&self, call: &mut Call<'_>, pass: &Pass<'_>) -> Result<()> {
        let Pass { sizes, factors: [left, right], epilogue, split_chunks, .. } = *pass;
        let lanes = lanes_for(&sizes, call.info().multiprocessors);
        let (rows, columns) = match self.scheme {
            Scheme::Tiled { tile, .. } => (tile.rows, tile.columns),
            Scheme::FewRows => (FEW_ROWS_AT_ONCE, FEW_ROWS_THREADS / lanes),
        };
        // Kernels count a little past the ends.
        int(sizes.rows.max(sizes.columns).max(sizes.chunks) + (1 << 16))?;
        let splits = sizes.chunks.div_ceil(split_chunks.max(1)).max(1);
        let blocks = [sizes.columns.div_ceil(columns), sizes.rows.div_ceil(rows), splits];
        let shifts = if sizes.are_beside { [0, sizes.columns] } else { [sizes.rows, 0] };
        let counts = [sizes.rows, sizes.columns, sizes.chunks, split_chunks, shifts[0], shifts[1]];
        let counts = counts.into_iter().map(int).collect::<Result<Vec<_>>>()?;
        let radices = blocks.into_iter().map(Radix::new).collect::<Result<Vec<_>>>()?;
        let (partial, length) = (pass.partial.cloned(), sizes.result_length());
        let mut fields: Vec<&dyn Argument> =
            vec![left, right, epilogue, &partial, &length, &counts, &radices];
        if let Scheme::FewRows = self.scheme {
            fields.push(&lanes);
        }
        launch_blocks(call, &self.function, sizes.products * blocks.iter().product::<usize>(), &fields)
    }

    /// The sum of each row of the left factor, as its product with columns of ones.
    fn row_sums(&self, call: &mut Call<'_>, pass: &Pass<'_>, ones: &Operand) -> Result<Operand> {
        let sizes = Sizes { columns: PACKED_SUMS, ..pass.sizes };
        let sums = call.scratch(DType::I32, &[sizes.result_length()])?;
        let mut epilogue = pass.epilogue.clone();
        epilogue.columns = sizes.result_columns();
        let factors = [pass.factors[0], &Matrices::dense(ones.clone(), 0, 0)];
        self.launch(call, &Pass { sizes, factors, epilogue: &epilogue, partial: Some(&sums), ..*pass })?;
        Ok(sums)
    }
}

impl Emit for Way {
    fn emit(&self, call: &mut Call<'_>) -> Result<()> {
        let Product { form, epilogue } = &*self.product;
        let (sizes, [left, right]) = (form.sizes(call)?, form.factors(call)?);
        let plain = epilogue.bind(call, sizes.result_columns())?;
        let mut bound = plain.clone();
        let pass = Pass {
            sizes,
            factors: [&*left, &*right],
            epilogue: &plain,
            partial: None,
            split_chunks: sizes.chunks,
        };
        if let Some(corrections) = &mut bound.corrections
            && let Some(ones) =
                epilogue.corrections.as_ref().and_then(|corrections| corrections.ones.as_ref())
        {
            corrections.row_sums = Some(self.row_sums(call, &pass, ones)?);
        }
        if let Scheme::Tiled { tile, split: Some(finisher), .. } = &self.scheme {
            let split_chunks = tile.split_chunks(&sizes, call.info().multiprocessors);
            let shape = [sizes.chunks.div_ceil(split_chunks), sizes.result_length()];
            let partial = call.scratch(self.product.sum_type(), &shape)?;
            self.launch(call, &Pass { partial: Some(&partial), split_chunks, ..pass })?;
            finisher.finish(call, &bound, &partial)?;
        } else {
            self.launch(call, &Pass { epilogue: &bound, ..pass })?;
        }
        form.conclude(call, &bound.result)
    }

    fn name(&self) -> Cow<'static, str> {
        let Scheme::Tiled { tile, core, split, .. } = &self.scheme else { return "GEMV".into() };
        let depth = tile.step * chunk_terms(self.product.epilogue.terms);
        let split = if split.is_some() { ", split" } else { "" };
        format!("GEMM {}x{}x{depth}{}{split}", tile.rows, tile.columns, core.suffix()).into()
    }

    fn accepts(&self, call: &Call<'_>) -> bool {
        let multiprocessors = call.info().multiprocessors;
        self.product.form.sizes(call).is_ok_and(|sizes| match &self.scheme {
            Scheme::Tiled { tile, split, is_exhaustive, .. } => {
                (*is_exhaustive || tile.is_promising(&sizes, multiprocessors))
                    && (split.is_none() || tile.split_chunks(&sizes, multiprocessors) < sizes.chunks)
            }
            Scheme::FewRows => sizes.rows <= FEW_ROWS,
        })
    }
}
