//! `TfIdfVectorizer`.

use std::ops::Range;

use crate::ops::prelude::*;

keywords! {
    /// Whether a [`TfIdfVectorizer`] gives counts, weights, or their products.
    TfIdfMode { Tf = "TF", Idf = "IDF", TfIdf = "TFIDF" }
}

operator! {
    /// Counts, in each row of tokens, the n-grams of a pool.
    TfIdfVectorizer(since 9, inputs 1..=1) {
        mode: TfIdfMode,
        min_gram_length: usize,
        max_gram_length: usize,
        max_skip_count: usize,
        /// Where the n-grams of each length begin in the pool.
        ngram_counts: Vec<usize>,
        /// The place of each n-gram in the result.
        ngram_indexes: Vec<usize>,
        pool_int64s: Vec<i64> = Vec::new(),
        pool_strings: Vec<String> = Vec::new(),
        /// The weight of each n-gram, in the order of the pool.
        weights: Vec<f32> = Vec::new(),
    }
}

impl TfIdfVectorizer {
    /// The tokens of the pool that make up each n-gram.
    pub fn ngrams(&self) -> Result<Vec<Range<usize>>> {
        let (starts, pool) = (&self.ngram_counts, self.pool_int64s.len() + self.pool_strings.len());
        let mut ngrams = Vec::new();
        for (length, &start) in (1..).zip(starts) {
            let end = starts.get(length).copied().unwrap_or(pool);
            let divides = start <= end && end <= pool && (end - start).is_multiple_of(length);
            ensure!(
                divides,
                Model,
                "`ngram_counts` is {starts:?}, which does not divide a pool of {pool} tokens"
            );
            ngrams.extend((start..end).step_by(length).map(|first| first..first + length));
        }
        Ok(ngrams)
    }
}

impl Operator for TfIdfVectorizer {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (dtype, lengths) = (operands.dtype(0)?, self.min_gram_length..=self.max_gram_length);
        ensure!(
            !lengths.is_empty() && !lengths.contains(&0),
            Model,
            "n-grams cannot have lengths {lengths:?}"
        );
        let suits_pool = if dtype == DType::String {
            self.pool_int64s.is_empty()
        } else {
            dtype.is_integer() && self.pool_strings.is_empty()
        };
        ensure!(suits_pool, "tokens of type {dtype} are not of the pool's type");
        let (count, indexes, weights) = (self.ngrams()?.len(), self.ngram_indexes.len(), self.weights.len());
        let agree = indexes == count && (weights == 0 || weights == count);
        ensure!(
            agree,
            Model,
            "the pool has {count} n-grams, but there are {indexes} indexes and {weights} weights"
        );
        Ok(smallvec![DType::F32.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let width = self.ngram_indexes.iter().max().map_or(0, |last| last + 1).into();
        match operands.shape(0)? {
            [] | [_] => Ok([width][..].into()),
            [rows, _] => Ok([rows.clone(), width][..].into()),
            dims => bail!("tokens must have shape [C] or [N, C], not {dims:?}"),
        }
    }
}
