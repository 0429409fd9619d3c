//! Attention for a few queries, where reading the keys and values takes the time.
//!
//! The keys are cut into chunks that stay in the cache while every column of their group uses them. Each chunk
//! gives a softmax of its own, on any thread, and these are merged in order.

use std::ops::Range;

use super::problem::{Column, Problem, Rows};
use crate::Cpu;
use crate::math::{Floats, in_steps};
use crate::pool::with_scratch;
use crate::rows::exponentiate;
use crate::simd::{MAX_LANES, Simd, kernel};

const CHUNK: usize = 64;
/// A column's result for a chunk is the largest score and the sum of the weights, then the weighted values.
const HEADER: usize = 2;

pub(super) fn run(cpu: &Cpu, problem: &Problem) {
    let (spec, columns) = (&problem.spec, problem.columns);
    let (chunks, result_len) = (spec.keys.div_ceil(CHUNK), HEADER + spec.value_size);
    with_scratch(problem.groups * chunks * columns * result_len, |results: &mut [f32]| {
        let cost = CHUNK.min(spec.keys) * (spec.head_size + spec.value_size) * (1 + columns / 2);
        cpu.pool.for_each_rows(results, columns * result_len, cost, |first, results| {
            cpu.isa.dispatch(kernel!(|s, problem: &'a Problem<'a>, first: usize, results: &'a mut [f32]| {
                attend_chunks(s, problem, first, results);
            }));
        });
        let results = &*results;
        cpu.pool.for_each_range(problem.groups, (chunks + 1) * columns * result_len, &|groups| {
            cpu.isa.dispatch(kernel!(|s,
                                      problem: &'a Problem<'a>,
                                      groups: Range<usize>,
                                      results: &'a [f32]| {
                for group in groups {
                    merge(s, problem, group, results);
                }
            }));
        });
    });
}

#[inline(always)]
fn attend_chunks<S: Simd>(s: S, problem: &Problem, first: usize, results: &mut [f32]) {
    let spec = &problem.spec;
    let (chunks, result_len) = (spec.keys.div_ceil(CHUNK), HEADER + spec.value_size);
    for (index, results) in (first..).zip(results.chunks_exact_mut(problem.columns * result_len)) {
        let (group, start) = (index / chunks, index % chunks * CHUNK);
        let [keys, values] = problem.keys_and_values(group);
        let columns = problem.columns_of(group, 0..problem.columns);
        for (column, result) in columns.zip(results.chunks_exact_mut(result_len)) {
            let range = start..column.end.clamp(start, start + CHUNK);
            let mut weights = [0.0; CHUNK];
            let weights = &mut weights[..range.len()];
            // SAFETY: the problem was checked, and `range` is among its keys.
            unsafe {
                score(s, problem, column, keys, range, weights);
                let at = weights.as_mut_ptr();
                (result[0], result[1]) = exponentiate(s, at, at, weights.len());
                let weights = if result[1] == 0.0 { &[] } else { &*weights };
                weigh(s, weights, values.skip(start), &mut result[HEADER..]);
            }
        }
    }
}

/// Writes the column's masked scores for the keys in `range`.
#[inline(always)]
unsafe fn score<S: Simd>(
    s: S,
    problem: &Problem,
    column: Column,
    keys: Rows,
    range: Range<usize>,
    scores: &mut [f32],
) {
    let spec = &problem.spec;
    for (key, scores) in range.clone().step_by(S::LANES).zip(scores.chunks_mut(S::LANES)) {
        let terms = match spec.mask {
            Some(mask) => mask.terms(s, column.mask_row, key, range.end),
            None => s.zero(),
        };
        let hidden = s.splat(f32::NEG_INFINITY);
        if s.reduce_sum(s.select(s.eq(terms, hidden), s.splat(1.0), s.zero())) as usize == scores.len() {
            s.write(scores, hidden);
            continue;
        }
        // SAFETY: the caller vouches for the query and these keys.
        let products = unsafe { dot_products(s, column.query, keys.skip(key), scores.len(), spec.head_size) };
        let capped = problem.cap(Floats { s, vectors: [products] } * problem.query_scale());
        s.write(scores, s.add(capped.vectors[0], terms));
    }
}

/// The products of `query` with `count` keys, at most a vector's worth, of `size` values each.
#[inline(always)]
unsafe fn dot_products<S: Simd>(s: S, query: *const f32, keys: Rows, count: usize, size: usize) -> S::F32 {
    let mut sums = [s.zero(); MAX_LANES];
    let mut at = 0;
    // SAFETY: only the first `size` values of the query and of `count` keys are read.
    unsafe {
        while count == S::LANES && at + S::LANES <= size {
            let query = s.load(query.add(at));
            for (key, sum) in sums[..S::LANES].iter_mut().enumerate() {
                *sum = s.mul_add(s.load(keys.row(key).add(at)), query, *sum);
            }
            at += S::LANES;
        }
        while at < size {
            let query = s.load_up_to(query.add(at), size - at);
            for (key, sum) in sums[..S::LANES].iter_mut().enumerate() {
                if key < count {
                    *sum = s.mul_add(s.load_up_to(keys.row(key).add(at), size - at), query, *sum);
                }
            }
            at += S::LANES;
        }
    }
    // Each round halves both the vectors and the lanes that one key is spread over.
    for round in 1..=S::LANES.ilog2() {
        let half = S::LANES >> round;
        for i in 0..half {
            let (low, high) = s.zip(sums[i], sums[i + half]);
            sums[i] = s.add(low, high);
        }
    }
    sums[0]
}

/// Writes the sum of as many rows of `values` as there are `weights`, each as long as `output`.
#[inline(always)]
unsafe fn weigh<S: Simd>(s: S, weights: &[f32], values: Rows, output: &mut [f32]) {
    let (pairs, last) = weights.as_chunks::<2>();
    // SAFETY: the caller vouches for the rows, and the steps stay within one.
    unsafe {
        in_steps!(S, 4, output.len(), |at, count, N| {
            let [mut even, mut odd] = [Floats::<S, N>::splat(s, 0.0); 2];
            for (pair, &[first, second]) in pairs.iter().enumerate() {
                even = Floats::load(s, values.row(2 * pair).add(at), count).mul_add(first, even);
                odd = Floats::load(s, values.row(2 * pair + 1).add(at), count).mul_add(second, odd);
            }
            if let &[weight] = last {
                even = Floats::load(s, values.row(2 * pairs.len()).add(at), count).mul_add(weight, even);
            }
            (even + odd).store(output.as_mut_ptr().add(at), count)
        });
    }
}

/// Writes the outputs of a group from the results of its chunks.
#[inline(always)]
fn merge<S: Simd>(s: S, problem: &Problem, group: usize, results: &[f32]) {
    let (size, chunks) = (problem.spec.value_size, problem.spec.keys.div_ceil(CHUNK));
    for (index, column) in problem.columns_of(group, 0..problem.columns).enumerate() {
        let result =
            |chunk| &results[((group * chunks + chunk) * problem.columns + index) * (HEADER + size)..];
        let largest = (0..chunks).map(|chunk| result(chunk)[0]).fold(f32::MIN, f32::max);
        // SAFETY: the problem was checked, and each group belongs to one task.
        let output = unsafe { std::slice::from_raw_parts_mut(column.output, size) };
        output.fill(0.0);
        let mut total = Floats::<S, 1>::splat(s, 0.0);
        for result in (0..chunks).map(result) {
            let factor = total.constant(result[0] - largest).exp_of_difference();
            total = factor.mul_add(result[1], total);
            for (output, values) in output.chunks_mut(S::LANES).zip(result[HEADER..][..size].chunks(S::LANES))
            {
                s.write(output, s.mul_add(s.read(values), factor.vectors[0], s.read(output)));
            }
        }
        for output in output.chunks_mut(S::LANES) {
            s.write(output, problem.finish(Floats { s, vectors: [s.read(output)] }, total).vectors[0]);
        }
    }
}
