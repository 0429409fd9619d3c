//! Kernels on text, and on encoded files.

#[cfg(feature = "image-decoder")]
mod image;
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
    #[cfg(feature = "image-decoder")]
    table.direct::<ops::ImageDecoder>();
    #[cfg(not(feature = "image-decoder"))]
    table.compiled(|_: &ops::ImageDecoder, _, _| {
        bail!(Unsupported, "this build lacks the Cargo feature `image-decoder`")
    });
}
