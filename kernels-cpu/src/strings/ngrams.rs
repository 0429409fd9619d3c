//! `TfIdfVectorizer`.

use std::hash::Hash;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use sardonyx_ir::ops::TfIdfMode;

use crate::movement::cells::integers;
use crate::prelude::*;

/// The pool's n-grams as a trie over numbered tokens. Node 0 is the root.
struct Vectorizer {
    strings: FxHashMap<String, usize>,
    numbers: FxHashMap<i64, usize>,
    /// The child of a node for a token.
    children: FxHashMap<(usize, usize), usize>,
    /// For each node where an n-gram ends, its place in the result.
    places: Vec<Option<usize>>,
    /// The weight of each place in the result, if counts are weighted.
    weights: FxHashMap<usize, f32>,
    lengths: RangeInclusive<usize>,
    max_skip: usize,
    counts_once: bool,
}

/// Numbers each distinct token by one of its positions in the pool.
fn vocabulary<T: Clone + Eq + Hash>(pool: &[T]) -> FxHashMap<T, usize> {
    pool.iter().cloned().zip(0..).collect()
}

pub(super) fn compile(op: &ops::TfIdfVectorizer, _: NodeRef<'_>, _: &Cpu) -> Result<Box<dyn Compute>> {
    let (strings, numbers) = (vocabulary(&op.pool_strings), vocabulary(&op.pool_int64s));
    let pool: Vec<usize> = op
        .pool_strings
        .iter()
        .map(|token| strings[token])
        .chain(op.pool_int64s.iter().map(|token| numbers[token]))
        .collect();
    let (mut children, mut places) = (FxHashMap::default(), vec![None]);
    for (ngram, &place) in op.ngrams()?.into_iter().zip(&op.ngram_indexes) {
        let end = pool[ngram.clone()].iter().fold(0, |node, &token| {
            *children.entry((node, token)).or_insert_with(|| {
                places.push(None);
                places.len() - 1
            })
        });
        ensure!(places[end].replace(place).is_none(), Model, "the n-gram at {ngram:?} is in the pool twice");
    }
    let weights = op.ngram_indexes.iter().copied().zip(op.weights.iter().copied());
    Ok(Box::new(Vectorizer {
        strings,
        numbers,
        children,
        places,
        weights: weights.filter(|_| op.mode != TfIdfMode::Tf).collect(),
        lengths: op.min_gram_length..=op.max_gram_length,
        max_skip: op.max_skip_count,
        counts_once: op.mode == TfIdfMode::Idf,
    }))
}

impl Vectorizer {
    /// Adds the place of each n-gram in `tokens` to `found`.
    fn find(&self, tokens: &[Option<usize>], found: &mut Vec<usize>) {
        for skip in 0..=self.max_skip.min(tokens.len()) {
            for start in 0..tokens.len() {
                let mut node = 0;
                for (length, token) in (1..=*self.lengths.end()).zip(tokens[start..].iter().step_by(skip + 1))
                {
                    let Some(&child) = token.and_then(|token| self.children.get(&(node, token))) else {
                        break;
                    };
                    node = child;
                    // A single token is the same whatever is skipped after it.
                    if self.lengths.contains(&length) && (length > 1 || skip == 0) {
                        found.extend(self.places[node]);
                    }
                }
            }
        }
    }

    fn write(&self, found: &mut [usize], row: &mut [f32]) {
        row.fill(0.0);
        found.sort_unstable();
        for same in found.chunk_by(usize::eq) {
            let count = if self.counts_once { 1.0 } else { same.len() as f32 };
            row[same[0]] = count * self.weights.get(&same[0]).unwrap_or(&1.0);
        }
    }
}

impl Compute for Vectorizer {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, output) = (inputs.tensor(0)?, outputs.tensor(0)?);
        let tokens: Vec<_> = match input.dtype() {
            DType::String => {
                input.as_slice::<String>()?.iter().map(|token| self.strings.get(token).copied()).into_vec()
            }
            _ => integers(input)?.iter().map(|token| self.numbers.get(token).copied()).into_vec(),
        };
        let [length, width] = [input.shape(), output.shape()].map(|shape| shape.last().copied().unwrap_or(1));
        cpu.pool.for_each_rows(output.as_mut_slice()?, width, width + 20 * length, |first, share| {
            let mut found = Vec::new();
            for (number, row) in (first..).zip(share.chunks_exact_mut(width)) {
                found.clear();
                self.find(&tokens[number * length..][..length], &mut found);
                self.write(&mut found, row);
            }
        });
        Ok(())
    }
}
