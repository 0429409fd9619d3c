//! Kernels that select or place elements by index.

pub(crate) mod combine;
mod gather;
mod pattern;
mod positions;
mod scatter;
mod select;
mod unique;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::Gather>().takes_halves();
    table.direct::<ops::GatherElements>().takes_halves();
    table.direct::<ops::GatherND>().takes_halves();
    table.direct::<ops::ReverseSequence>().takes_halves();
    table
        .compiled(|op: &ops::ScatterElements, node, _| Ok(scatter::compile(op.clone(), op.reduction, node)))
        .takes_halves();
    table
        .compiled(|op: &ops::ScatterND, node, _| Ok(scatter::compile(op.clone(), op.reduction, node)))
        .takes_halves();
    table.direct::<ops::TensorScatter>().takes_halves();
    table.direct::<ops::NonZero>().takes_halves();
    table.direct::<ops::Compress>().takes_halves();
    table.direct::<ops::Unique>();
    table.direct::<ops::OneHot>().takes_halves();
    table.direct::<ops::EyeLike>().takes_halves();
    table.direct::<ops::Trilu>().takes_halves();
}
