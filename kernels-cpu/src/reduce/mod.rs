//! Reductions, running totals and ranking along axes.

mod cumulative;
mod fold;
mod position;
mod reduction;
mod top_k;

pub(crate) use fold::{Fold, Folded};

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::ReduceSum>();
    table.direct::<ops::ReduceMean>();
    table.direct::<ops::ReduceProd>();
    table.direct::<ops::ReduceMax>();
    table.direct::<ops::ReduceMin>();
    table.direct::<ops::ArgMax>();
    table.direct::<ops::ArgMin>();
    table.direct::<ops::Hardmax>();
    table.direct::<ops::TopK>();
    table.direct::<ops::CumSum>();
    table.direct::<ops::CumProd>();
    table.direct::<ops::LogCumSumExp>();
}

/// A tensor seen as matrices whose columns run along the axis of interest.
#[derive(Clone, Copy)]
pub(crate) struct Lanes {
    /// The length of the axis.
    pub(crate) length: usize,
    /// The number of elements in one step along it.
    pub(crate) inner: usize,
}

impl Lanes {
    pub(crate) fn along(axis: i64, shape: &[usize]) -> Result<Self> {
        let axis = ops::resolve_axis(axis, shape.len())?;
        Ok(Self { length: shape[axis], inner: shape[axis + 1..].iter().product() })
    }

    /// Where a lane's first element is, when the lanes are counted in row-major order.
    fn start(self, lane: usize) -> usize {
        lane / self.inner * self.length * self.inner + lane % self.inner
    }

    /// Cuts the results of the lanes from `first` on into runs whose lanes lie side by side, and gives the first of each.
    fn runs<T>(self, mut first: usize, mut results: &mut [T]) -> impl Iterator<Item = (usize, &mut [T])> {
        std::iter::from_fn(move || {
            let count = results.len().min(self.inner - first % self.inner);
            first += count;
            results.split_off_mut(..count).filter(|_| count > 0).map(|run| (first - count, run))
        })
    }
}
