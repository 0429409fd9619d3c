//! Elementwise maths, reductions, normalization, pooling and data movement.

mod view;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    view::register(table);
}
