//! Kernels for sequences and optionals, which share the tensors that they hold.

mod optional;
mod sequence;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::Optional>().takes_halves();
    table.direct::<ops::OptionalGetElement>().takes_halves();
    table.direct::<ops::OptionalHasElement>().takes_halves();
    table.direct::<ops::SequenceEmpty>().takes_halves();
    table.direct::<ops::SequenceConstruct>().takes_halves();
    table.direct::<ops::SequenceInsert>().takes_halves();
    table.direct::<ops::SequenceErase>().takes_halves();
    table.direct::<ops::SequenceAt>().takes_halves();
    table.direct::<ops::SequenceLength>().takes_halves();
    table.direct::<ops::SplitToSequence>().takes_halves();
    table.direct::<ops::ConcatFromSequence>().takes_halves();
}
