//! Pooling.

use super::{join_image, shared_float_type, split_image};
use crate::ops::prelude::*;

operator! {
    /// The largest value of each window, and its position in the whole input.
    MaxPool(since 1, inputs 1..=1) {
        window: Window,
        ceil_mode: bool = false,
        /// Whether positions count the spatial axes in column-major order.
        storage_order: bool = false,
    }
}

operator! {
    /// The mean of each window.
    AveragePool(since 1, inputs 1..=1) { window: Window, ceil_mode: bool = false, count_include_pad: bool = false }
}

operator! {
    /// The `p`-norm of each window.
    LpPool(since 1, inputs 1..=1) { window: Window, ceil_mode: bool = false, p: usize = 2 }
}

operator! {
    /// The largest value of each channel.
    GlobalMaxPool(since 1, inputs 1..=1)
}

operator! {
    /// The mean of each channel.
    GlobalAveragePool(since 1, inputs 1..=1)
}

operator! {
    /// The `p`-norm of each channel.
    GlobalLpPool(since 1, inputs 1..=1) { p: usize = 2 }
}

operator! {
    /// Puts values back at the positions that a [`MaxPool`] reported, among zeros.
    MaxUnpool(since 9, inputs 2..=3) { window: Window }
}

impl Window {
    /// The shape that pooling gives for a channels-first input.
    pub fn pooled_shape(&self, input: &[Dim], ceil_mode: bool) -> Result<Shape> {
        let (batch, channels, space) = split_image(input)?;
        Ok(join_image(batch, channels, &self.slide(space, None, ceil_mode)?))
    }

    fn pooled(&self, operands: &Operands<'_>, ceil_mode: bool) -> Inferred {
        let unknown: Shape = smallvec![Dim::UNKNOWN; self.kernel_shape.len() + 2];
        let shape = self.pooled_shape(operands.shape(0).unwrap_or(&unknown), ceil_mode)?;
        Ok(std::iter::repeat_n(shape, operands.output_count()).collect())
    }
}

fn globally_pooled(operands: &Operands<'_>) -> Inferred {
    let (batch, channels, space) = split_image(operands.shape(0)?)?;
    Ok([batch.clone(), channels.clone()]
        .into_iter()
        .chain(space.iter().map(|_| Dim::ONE))
        .collect::<Shape>()
        .into())
}

/// The first version has a float for the order of the norm.
fn upgrade_order(draft: &mut Draft<'_>) -> Result<()> {
    if let Some(&Attribute::Float(p)) = draft.attributes.get("p") {
        ensure!(p.fract() == 0.0, Unsupported, "the order of the norm is {p}, but must be a whole number");
        draft.set("p", p as i64);
    }
    Ok(())
}

fn norm_type(operands: &Operands<'_>, p: usize) -> Result<Types> {
    ensure!(p > 0, Model, "the order of the norm is 0, but must be at least 1");
    shared_float_type(operands, 1)
}

impl Operator for MaxPool {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let dtype = operands.dtype(0)?;
        ensure!(
            dtype.is_float() || matches!(dtype, DType::I8 | DType::U8),
            "cannot pool elements of type {dtype}"
        );
        Ok(smallvec![dtype.into(), DType::I64.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        self.window.pooled(operands, self.ceil_mode)
    }
}

impl Operator for AveragePool {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        self.window.pooled(operands, self.ceil_mode)
    }
}

impl Operator for LpPool {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        upgrade_order(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        norm_type(operands, self.p)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        self.window.pooled(operands, self.ceil_mode)
    }
}

impl Operator for GlobalMaxPool {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        globally_pooled(operands)
    }
}

impl Operator for GlobalAveragePool {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        globally_pooled(operands)
    }
}

impl Operator for GlobalLpPool {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        upgrade_order(draft)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        norm_type(operands, self.p)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        globally_pooled(operands)
    }
}

impl Operator for MaxUnpool {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(
            operands.common_dtype(1..3)? == DType::I64,
            "the positions are {}, not i64",
            operands.fact(1)?
        );
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (values, positions) = (operands.shape(0)?, operands.shape(1)?);
        let alike =
            values.len() == positions.len() && values.iter().zip(positions).all(|(a, b)| !a.differs_from(b));
        ensure!(alike, "the values have shape {values:?}, but their positions {positions:?}");
        let (batch, channels, space) = split_image(values)?;
        if !operands.has(2) {
            return Ok(join_image(batch, channels, &self.window.spread(space, None, &[], &[])?).into());
        }
        let wanted = operands.contents(2)?;
        ensure!(wanted.len() == values.len(), "cannot unpool {values:?} to {wanted:?}");
        Ok(wanted[..].into())
    }
}
