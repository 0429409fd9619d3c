//! Matrix products, convolution and attention.

use crate::prelude::*;

pub(crate) fn register(_table: &mut Table) {}
