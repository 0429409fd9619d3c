//! Kernels of classical machine learning.

mod categories;
mod features;
mod linear;
mod lookup;
mod scores;
mod svm;
mod trees;

use std::borrow::Cow;

use crate::prelude::*;
use crate::real::Real;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::Binarizer>();
    table.direct::<ops::FeatureVectorizer>();
    table.direct::<ops::Imputer>();
    table.direct::<ops::Normalizer>();
    table.direct::<ops::Scaler>();
    table.direct::<ops::CastMap>();
    categories::register(table);
    table.compiled(linear::classifier);
    table.compiled(linear::regressor);
    table.compiled(svm::classifier);
    table.compiled(svm::regressor);
    table.compiled(trees::classifier);
    table.compiled(trees::regressor);
    table.compiled(trees::ensemble);
}

/// A tensor of features, as rows of the type that a model computes in.
struct Samples<'a, T: Clone> {
    values: Cow<'a, [T]>,
    rows: usize,
    width: usize,
}

impl<'a, T: Real> Samples<'a, T> {
    fn of(tensor: &'a Tensor) -> Result<Self> {
        let values = if tensor.dtype() == T::DTYPE {
            Cow::Borrowed(tensor.as_slice()?)
        } else {
            tensor.to_f64s()?.into_iter().map(T::of).collect()
        };
        let rows = if let [rows, _, ..] = *tensor.shape() { rows } else { 1 };
        Ok(Self { values, rows, width: tensor.len() / rows.max(1) })
    }

    fn row(&self, index: usize) -> &[T] {
        &self.values[index * self.width..][..self.width]
    }
}
