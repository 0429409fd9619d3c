//! Kernels that copy elements in a pattern that does not depend on the data.

pub(crate) mod cells;
mod col2im;
pub(crate) mod concat;
mod pad;
mod slice;
pub(crate) mod strided;
mod transpose;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::Transpose>().takes_halves();
    table.direct::<ops::Concat>().takes_halves();
    table.direct::<ops::Split>().takes_halves();
    table.direct::<ops::Slice>().takes_halves();
    table.direct::<ops::Expand>().takes_halves();
    table.direct::<ops::Tile>().takes_halves();
    table.direct::<ops::Pad>().takes_halves();
    table.direct::<ops::CenterCropPad>().takes_halves();
    table.direct::<ops::DepthToSpace>().takes_halves();
    table.direct::<ops::SpaceToDepth>().takes_halves();
    table.direct::<ops::Col2Im>();
}
