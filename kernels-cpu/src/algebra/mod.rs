//! Linear algebra beyond the plain product, and losses.

mod determinant;
mod grouped;
mod loss;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::Det>();
    table.direct::<ops::NegativeLogLikelihoodLoss>();
    table.compiled(grouped::Grouped::compile);
}
