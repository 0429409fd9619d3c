//! Fourier transforms, windows and filter banks.

mod fourier;
mod streaming;
mod windows;

use fourier::Fourier;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.compiled(|op: &ops::Dft, _, _| Ok(Box::new(Fourier::new(op.clone()))));
    table.compiled(|op: &ops::Stft, _, _| Ok(Box::new(Fourier::new(op.clone()))));
    table.direct::<ops::HannWindow>().takes_halves();
    table.direct::<ops::HammingWindow>().takes_halves();
    table.direct::<ops::BlackmanWindow>().takes_halves();
    table.direct::<ops::MelWeightMatrix>().takes_halves();
    table.direct::<ops::CausalConvWithState>();
    table.direct::<ops::LinearAttention>();
}
