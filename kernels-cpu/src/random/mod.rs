//! Kernels that draw random numbers.

mod dropout;
mod generator;
mod sample;

use sample::Distribution::{Bernoulli, Multinomial, Normal, Uniform};

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.compiled(dropout::compile).takes_halves();
    table.compiled(|op: &ops::RandomNormal, _, _| Normal { mean: op.mean, scale: op.scale }.seeded(op.seed));
    table.compiled(|op: &ops::RandomNormalLike, _, _| {
        Normal { mean: op.mean, scale: op.scale }.seeded(op.seed)
    });
    // Rounding to a half afterwards could reach `high`.
    table
        .compiled(|op: &ops::RandomUniform, _, _| Uniform { low: op.low, high: op.high }.seeded(op.seed))
        .takes_halves();
    table
        .compiled(|op: &ops::RandomUniformLike, _, _| Uniform { low: op.low, high: op.high }.seeded(op.seed))
        .takes_halves();
    table.compiled(|op: &ops::Bernoulli, _, _| Bernoulli.seeded(op.seed)).takes_halves();
    table.compiled(|op: &ops::Multinomial, _, _| Multinomial.seeded(op.seed)).takes_halves();
}
