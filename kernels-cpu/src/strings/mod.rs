//! Kernels on text, and on encoded files.

mod matching;
mod ngrams;
mod normalize;
mod text;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.direct::<ops::StringConcat>();
    table.direct::<ops::StringSplit>();
    table.compiled(normalize::compile);
    table.compiled(matching::compile);
    table.compiled(ngrams::compile);
}
