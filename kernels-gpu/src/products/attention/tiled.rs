//! Attention in tiles, whose queries share the keys and values that a block loads.

use std::borrow::Cow;
use std::sync::Arc;

use super::problem::{Problem, sizes};
use super::{Attention, known_heads};
use crate::prelude::*;
use crate::products::terms::{CHUNK_BYTES, Core, Radix, chunk_terms, launch_blocks};

const THREADS: usize = 256;
const QUERIES: usize = 32;
/// With fewer, nearly all of a tile is wasted.
const FEWEST_QUERIES: usize = 4;
/// The keys of a round, and the fewest terms of a value, that give each wave a whole fragment.
const WIDE: usize = 64;

/// The sizes that `tiled.h` is compiled for.
#[derive(Clone, Copy)]
struct Capacity {
    keys: usize,
    head_chunks: usize,
    value_terms: usize,
}

impl Capacity {
    /// The size of `Memory`, and of the factors beside it.
    fn shared_bytes(self, dtype: DType) -> usize {
        let tile = |rows: usize, chunks: usize| rows * (chunks + 1) * CHUNK_BYTES;
        let staged = |columns: usize| QUERIES * (columns + 4) * size_of::<f32>();
        let key_chunks = self.keys / chunk_terms(dtype);
        let round = tile(QUERIES, self.head_chunks)
            + tile(self.keys, self.head_chunks).max(tile(self.value_terms, key_chunks))
            + staged(self.keys)
            + tile(QUERIES, key_chunks);
        round.max(staged(self.value_terms)) + QUERIES * size_of::<f32>()
    }
}

/// Offers it if the sizes of the heads are known, and their tiles fit.
pub(super) fn offer(setup: &mut Setup<'_>, attention: &Arc<Attention>) -> Result<()> {
    let ([query, value], dtype) =
        ([0, 2].map(|operand| known_heads(&attention.op, setup.node, operand)), attention.dtype);
    let ([.., queries, Some(head_size @ 1..=256)], [.., Some(value_size @ 1..=256)]) = (query, value) else {
        return Ok(());
    };
    let head_chunks = head_size.div_ceil(chunk_terms(dtype)).next_multiple_of(2);
    let capacity =
        |keys| Capacity { keys, head_chunks, value_terms: value_size.next_power_of_two().max(WIDE) };
    // Each thread of the softmax has whole chunks of keys.
    let fits = |capacity: &Capacity| {
        capacity.keys >= THREADS / QUERIES * chunk_terms(dtype)
            && capacity.shared_bytes(dtype) <= setup.info().shared_bytes
    };
    let best = [WIDE, WIDE / 2].map(capacity).into_iter().find(fits);
    let Some(capacity) = best.filter(|_| queries.is_none_or(|queries| queries >= FEWEST_QUERIES)) else {
        return Ok(());
    };
    let core = if capacity.keys == WIDE { Core::best(setup, dtype) } else { Core::Lanes };
    let source = core
        .declare(attention.source("attend_in_tiles", THREADS)?)
        .define("QUERIES", QUERIES)
        .define("KEYS", capacity.keys)
        .define("HEAD_CHUNKS", capacity.head_chunks)
        .define("VALUE_TERMS", capacity.value_terms);
    let function = setup.function(source.text(header!("attention/tiled.h")));
    setup.offer(Tiled { attention: attention.clone(), function, core });
    Ok(())
}

struct Tiled {
    attention: Arc<Attention>,
    function: Function,
    core: Core,
}

impl Emit for Tiled {
    fn emit(&self, call: &mut Call<'_>) -> Result<()> {
        let problem = Problem::new(&self.attention, call)?;
        let [batch, heads, queries, _] = problem.result_sizes();
        let blocks = queries.div_ceil(QUERIES);
        launch_blocks(call, &self.function, batch * heads * blocks, &[&problem, &Radix::new(blocks)?])
    }

    fn name(&self) -> Cow<'static, str> {
        format!("attention in tiles{}", self.core.suffix()).into()
    }

    fn accepts(&self, call: &Call<'_>) -> bool {
        sizes(&self.attention.op, call, 0).is_ok_and(|[_, _, queries, _]| queries >= FEWEST_QUERIES)
    }
}
