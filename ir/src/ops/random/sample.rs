//! Samples of distributions. Each run draws new ones; a `seed` makes a new session repeat them.

use crate::ops::prelude::*;

/// Declares a distribution's two operators: one with a shape of its own, and one that takes an operand's.
macro_rules! distribution {
    ($what:literal, $shaped:ident, $like:ident, { $($parameter:ident = $default:literal),+ }) => {
        operator! {
            #[doc = concat!("A tensor of the given `shape`, drawn from ", $what, ".")]
            $shaped(since 1, inputs 0..=0) {
                shape: Vec<usize>,
                dtype: DType = DType::F32,
                seed: Option<f32> = None,
                $($parameter: f32 = $default,)+
            }
        }

        impl Operator for $shaped {
            fn types(&self, _: &Operands<'_>) -> Result<Types> {
                floats(self.dtype)
            }

            fn shapes(&self, _: &Operands<'_>) -> Inferred {
                Ok(self.shape.iter().map(|&length| length.into()).collect::<Shape>().into())
            }

            fn is_random(&self, _: NodeRef<'_>) -> bool {
                true
            }
        }

        operator! {
            #[doc = concat!("A tensor of the operand's shape, drawn from ", $what, ".")]
            $like(since 1, inputs 1..=1) {
                dtype: Option<DType> = None,
                seed: Option<f32> = None,
                $($parameter: f32 = $default,)+
            }
        }

        impl Operator for $like {
            fn types(&self, operands: &Operands<'_>) -> Result<Types> {
                floats(self.dtype.unwrap_or(operands.dtype(0)?))
            }

            fn shapes(&self, operands: &Operands<'_>) -> Inferred {
                Ok(operands.shape(0)?.into())
            }

            fn is_random(&self, _: NodeRef<'_>) -> bool {
                true
            }
        }
    };
}

fn floats(dtype: DType) -> Result<Types> {
    ensure!(dtype.is_float(), "cannot draw real numbers of type {dtype}");
    Ok(smallvec![dtype.into()])
}

distribution!("a normal distribution", RandomNormal, RandomNormalLike, { mean = 0.0, scale = 1.0 });
distribution!("`low..high`", RandomUniform, RandomUniformLike, { low = 0.0, high = 1.0 });

operator! {
    /// Ones with the given probabilities, and otherwise zeros.
    Bernoulli(since 15, inputs 1..=1) { dtype: Option<DType> = None, seed: Option<f32> = None }
}

impl Operator for Bernoulli {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok(smallvec![self.dtype.unwrap_or(operands.dtype(0)?).into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }

    fn is_random(&self, _: NodeRef<'_>) -> bool {
        true
    }
}

operator! {
    /// Draws classes from each row of unnormalized log-probabilities.
    Multinomial(since 7, inputs 1..=1) { dtype: DType = DType::I32, sample_size: usize = 1, seed: Option<f32> = None }
}

impl Operator for Multinomial {
    fn types(&self, _: &Operands<'_>) -> Result<Types> {
        ensure!(matches!(self.dtype, DType::I32 | DType::I64), "classes cannot be of type {}", self.dtype);
        Ok(smallvec![self.dtype.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let [batch, _] = operands.dims(0)?;
        Ok([batch, self.sample_size.into()][..].into())
    }

    fn is_random(&self, _: NodeRef<'_>) -> bool {
        true
    }
}
