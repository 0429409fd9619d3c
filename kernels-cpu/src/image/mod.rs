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

/// The cubic convolution kernel with parameter `a`, at some distance from its centre.
fn cubic(a: f64, distance: f64) -> f64 {
    match distance.abs() {
        d if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
        d if d < 2.0 => (((d - 5.0) * d + 8.0) * d - 4.0) * a,
        _ => 0.0,
    }
}
