//! Fourier transforms, windows and filter banks.

mod fourier;
mod lines;
mod streaming;
mod windows;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.compiled::<ops::Dft>(fourier::compile);
    table.compiled::<ops::Stft>(fourier::compile);
    table.direct::<ops::HannWindow>().takes_halves();
    table.direct::<ops::HammingWindow>().takes_halves();
    table.direct::<ops::BlackmanWindow>().takes_halves();
    table.direct::<ops::MelWeightMatrix>().takes_halves();
    table.direct::<ops::CausalConvWithState>();
    table.direct::<ops::LinearAttention>();
}
