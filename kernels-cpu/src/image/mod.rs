//! Resizing, sampling and detection.

mod deform;
mod elements;
mod grid;
mod regions;
mod resize;
mod samples;
mod suppression;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::Resize>();
    table.direct::<ops::GridSample>();
    table.direct::<ops::AffineGrid>();
    table.direct::<ops::DeformConv>();
    table.direct::<ops::RoiAlign>();
    table.direct::<ops::MaxRoiPool>();
    table.direct::<ops::NonMaxSuppression>();
}
