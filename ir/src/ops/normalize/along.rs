//! Normalizations along some axes that have no learnt parameters.

use crate::ops::prelude::*;
use crate::ops::window::{shared_float_type, split_image};

operator! {
    /// `exp(x)`, divided by its sum along an axis.
    Softmax(since 1, inputs 1..=1) { axis: i64 = -1 }
}

operator! {
    /// The logarithm of [`Softmax`].
    LogSoftmax(since 1, inputs 1..=1) { axis: i64 = -1 }
}

operator! {
    /// `x`, divided by its `p`-norm along an axis unless that is zero.
    LpNormalization(since 1, inputs 1..=1) { axis: i64 = -1, p: usize = 2 }
}

operator! {
    /// `(x - mean) / (deviation + epsilon)` over some axes.
    MeanVarianceNormalization(since 9, inputs 1..=1) { axes: Vec<i64> = vec![0, 2, 3], epsilon: f32 = 1e-9 }
}

operator! {
    /// `x / (bias + alpha * m) ^ beta`, where `m` is the mean square of `size` neighbouring channels.
    LRN(since 1, inputs 1..=1) { size: usize, alpha: f32 = 1e-4, beta: f32 = 0.75, bias: f32 = 1.0 }
}

fn along(operands: &Operands<'_>, axes: &[i64]) -> Inferred {
    let dims = operands.shape(0)?;
    resolve_axes(axes, dims.len())?;
    Ok(dims.into())
}

impl Operator for Softmax {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        super::flatten_from_axis(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        along(operands, &[self.axis])
    }
}

impl Operator for LogSoftmax {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        super::flatten_from_axis(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        along(operands, &[self.axis])
    }
}

impl Operator for LpNormalization {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(matches!(self.p, 1 | 2), Model, "the order of the norm is {}, but must be 1 or 2", self.p);
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        along(operands, &[self.axis])
    }
}

impl Operator for MeanVarianceNormalization {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        super::upgrade::mean_variance_normalization(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        along(operands, &self.axes)
    }
}

impl Operator for LRN {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(self.size > 0, Model, "`size` is 0, but must be at least 1");
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        split_image(operands.shape(0)?)?;
        Ok(operands.shape(0)?.into())
    }
}
