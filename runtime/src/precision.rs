//! The arithmetic of products.

use std::fmt;
use std::str::FromStr;

use sardonyx_ir::error;

use crate::{DType, Error, Result};

/// The type that the operands of `f32` products and convolutions are rounded to. Sums stay in `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Nothing is rounded.
    #[default]
    F32,
    /// On a GPU, weights and activations are kept in `f16`.
    F16,
    /// On a GPU, weights and activations are kept in `bf16`. On a CPU, which must have the instructions, only the
    /// operands of attention, and of products and convolutions with constant weights, are rounded.
    Bf16,
}

impl Precision {
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::F32 => DType::F32,
            Self::F16 => DType::F16,
            Self::Bf16 => DType::BF16,
        }
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let found =
            [Self::F32, Self::F16, Self::Bf16].into_iter().find(|precision| precision.to_string() == text);
        found.ok_or_else(|| error!(Options, "there is no precision {text:?}; choose from f32, f16 and bf16"))
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dtype().fmt(f)
    }
}
