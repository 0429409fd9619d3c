//! The portable attention, in which each query has its own blocks.

use std::borrow::Cow;
use std::sync::Arc;

use super::Attention;
use super::problem::Problem;
use crate::prelude::*;
use crate::products::terms::{Radix, chunk_terms, launch_blocks};

const THREADS: usize = 128;
/// Fewer keys take less time than the kernel that joins the parts.
const FEWEST_SPLIT_KEYS: usize = 3 * THREADS;
/// As in `problem.h`.
const PARTIAL_HEADER: usize = 2;

pub(super) fn prepare(setup: &mut Setup<'_>, attention: Arc<Attention>) -> Result<Box<dyn Emit>> {
    // Left to itself, the compiler saves registers by waiting for each load in turn.
    let source = attention.source("attend_by_query", THREADS)?.resident_blocks(4);
    let attend = setup.function(source.text(header!("attention/by_query.h")));
    let merge =
        setup.function(attention.source("merge_attention", THREADS)?.text(header!("attention/merge.h")));
    Ok(Box::new(ByQuery { attention, attend, merge }))
}

struct ByQuery {
    attention: Arc<Attention>,
    attend: Function,
    merge: Function,
}

impl Emit for ByQuery {
    fn emit(&self, call: &mut Call<'_>) -> Result<()> {
        let problem = Problem::new(&self.attention, call)?;
        let [batch, heads, queries, value_size] = problem.result_sizes();
        let (rows, chunks) =
            (batch * heads * queries, value_size.div_ceil(chunk_terms(self.attention.dtype)));
        let lanes = chunks.next_power_of_two().min(THREADS);
        let blocks = rows * chunks.div_ceil(lanes);
        if blocks == 0 {
            return Ok(());
        }
        // A few queries with many keys fill the device only if their keys are split.
        let wanted =
            if problem.keys > FEWEST_SPLIT_KEYS { 2 * call.info().multiprocessors / blocks } else { 1 };
        let split_keys = problem.keys.max(1).div_ceil(wanted.max(1)).next_multiple_of(THREADS);
        let splits = problem.keys.max(1).div_ceil(split_keys);
        let partial = (splits > 1)
            .then(|| call.scratch(DType::F32, &[rows, splits, PARTIAL_HEADER + value_size]))
            .transpose()?;
        let radices = [Radix::new(blocks / rows)?, Radix::new(splits)?, Radix::new(queries)?];
        let counts = [int(split_keys)?, int(lanes)?];
        launch_blocks(call, &self.attend, blocks * splits, &[&problem, &partial, &radices, &counts])?;
        let count = if splits > 1 { rows * value_size } else { 0 };
        call.launch_over(
            &self.merge,
            count,
            &[&0usize, &problem, &partial, &count, &radices[2], &int(splits)?],
        )
    }

    fn name(&self) -> Cow<'static, str> {
        "attention by query".into()
    }

    /// Lengths of zero would hide every key, and any candidate would pass.
    fn sample(&self, call: &Call<'_>, input: usize) -> Result<i64> {
        let [_, _, keys, _] = super::problem::sizes(&self.attention.op, call, 1)?;
        Ok(if input == super::LENGTHS { keys as i64 } else { 0 })
    }
}
