//! The functions that a recurrent operator applies to its gates.

use super::Recurrence;
use crate::ops::prelude::*;

/// An activation, with its `alpha` and `beta` where it has them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are the activations of the specification")]
pub enum GateFunction {
    Relu,
    Tanh,
    Sigmoid,
    Affine(f32, f32),
    LeakyRelu(f32),
    ThresholdedRelu(f32),
    ScaledTanh(f32, f32),
    HardSigmoid(f32, f32),
    Elu(f32),
    Softsign,
    Softplus,
}

impl Recurrence {
    /// The activations of a cell with this many gates, one direction after the other.
    pub fn functions(&self, gates: usize) -> Result<Vec<GateFunction>> {
        use GateFunction as F;
        let defaults: &[F] = match gates {
            1 => &[F::Tanh],
            3 => &[F::Sigmoid, F::Tanh],
            _ => &[F::Sigmoid, F::Tanh, F::Tanh],
        };
        if self.activations.is_empty() {
            return Ok(defaults.repeat(self.directions()));
        }
        let (given, needed) = (self.activations.len(), defaults.len() * self.directions());
        // The default of `RNN` names two whatever the direction, and files repeat it.
        ensure!(
            given == needed || (gates, given) == (1, 2),
            Model,
            "{given} activations are given, but {needed} are needed"
        );

        let (mut alphas, mut betas) =
            (self.activation_alpha.iter().copied(), self.activation_beta.iter().copied());
        let mut alpha = |default| alphas.next().unwrap_or(default);
        let mut beta = |default| betas.next().unwrap_or(default);
        let parse = |name: &String| {
            Ok(match name.to_ascii_lowercase().as_str() {
                "relu" => F::Relu,
                "tanh" => F::Tanh,
                "sigmoid" => F::Sigmoid,
                "affine" => F::Affine(alpha(1.0), beta(0.0)),
                "leakyrelu" => F::LeakyRelu(alpha(0.01)),
                "thresholdedrelu" => F::ThresholdedRelu(alpha(1.0)),
                "scaledtanh" => F::ScaledTanh(alpha(1.0), beta(1.0)),
                "hardsigmoid" => F::HardSigmoid(alpha(0.2), beta(0.5)),
                "elu" => F::Elu(alpha(1.0)),
                "softsign" => F::Softsign,
                "softplus" => F::Softplus,
                _ => bail!(Model, "{name:?} is not an activation"),
            })
        };
        self.activations[..needed].iter().map(parse).collect()
    }
}
