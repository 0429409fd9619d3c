//! The forms that lowering makes for a back end. They take `f32`, `f16` and `bf16`.
//!
//! A product or a convolution has three inputs of its own, the last an optional bias. Any others are read by its
//! epilogue: a [`Formula`] in which each step takes [`Argument::Running`]. Such an input holds one value, a value for
//! each position of the result's last axis, or one for each element of the result.

mod conv_chain;
mod formula;
mod quantized;

pub use conv_chain::{ConvChain, Link, Links};
pub use formula::{Argument, Formula, Function, Step};
pub use quantized::*;

use super::window::{check_per_channel, shared_float_type};
use crate::ops::prelude::*;

operator! {
    /// A [`MatMul`] of operands whose last two axes may be exchanged, plus a bias for each column, then an epilogue.
    /// In a product of `f32`, the right operand may be `f16` or `bf16`.
    Product(LOWERED, since 1, inputs 2..) {
        transpose_a: bool = false,
        transpose_b: bool = false,
        epilogue: Formula = Formula::default(),
    }
}

operator! {
    /// A [`Conv`] from and to `[batch, ..., channels]`, then an epilogue. The weights keep their layout.
    ChannelsLastConv(LOWERED, since 1, inputs 2..) { conv: Conv, epilogue: Formula = Formula::default() }
}

operator! {
    /// A [`ConvTranspose`] from and to `[batch, ..., channels]`, then an epilogue. The weights keep their layout.
    ChannelsLastConvTranspose(LOWERED, since 1, inputs 2..) { conv: ConvTranspose, epilogue: Formula = Formula::default() }
}

keywords! {
    /// What a [`ChannelsLastPool`] makes of a window. Only `padded_average` counts the padding, as zeros.
    PoolStatistic { Max = "max", Average = "average", PaddedAverage = "padded_average" }
}

operator! {
    /// A pooling from and to `[batch, ..., channels]`. Without a `kernel_shape`, the window is the whole image.
    ChannelsLastPool(LOWERED, since 1, inputs 1..=1) { statistic: PoolStatistic, window: Window, ceil_mode: bool = false }
}

operator! {
    /// Elementwise steps over inputs that broadcast together. The result is that of the last step.
    Chain(LOWERED, since 1, inputs 1..) { steps: Formula }
}

/// The position of the first input that an epilogue may read.
pub const FIRST_EPILOGUE_INPUT: usize = 3;

/// Applies a shape rule for channels-first images to the first operand, which has its channels last.
fn with_channels_last(
    operands: &Operands<'_>,
    rule: impl FnOnce(&[Dim]) -> Result<Shape>,
) -> Inferred<Shape> {
    let mut dims = Shape::from(operands.shape(0)?);
    ensure!(dims.len() > 2, "a tensor of shape {dims:?} has no spatial axis");
    dims[1..].rotate_right(1);
    let mut result = rule(&dims)?;
    result[1..].rotate_left(1);
    Ok(result)
}

fn type_with_epilogue(operands: &Operands<'_>, epilogue: &Formula) -> Result<Types> {
    check_epilogue(operands, epilogue, FIRST_EPILOGUE_INPUT)?;
    shared_float_type(operands, operands.count())
}

/// Checks the steps of an epilogue that may read the inputs from `first` on.
fn check_epilogue(operands: &Operands<'_>, epilogue: &Formula, first: usize) -> Result<()> {
    epilogue.check(|argument, _| match argument {
        Argument::Input(index) => index >= first && operands.has(index),
        other => !matches!(other, Argument::Step(_)),
    })?;
    for step in &epilogue.0 {
        let uses = step.arguments.iter().filter(|&&argument| argument == Argument::Running).count();
        ensure!(uses == 1, Model, "the step {step} of an epilogue must read `_` once");
    }
    Ok(())
}

/// Checks the bias and the inputs of the epilogue against the result's shape.
fn shape_with_epilogue(operands: &Operands<'_>, shape: Shape, first: usize) -> Inferred {
    check_per_channel(operands, 2, shape.last().unwrap_or(&Dim::ONE))?;
    check_epilogue_shapes(operands, &shape, first)?;
    Ok(shape.into())
}

fn check_epilogue_shapes(operands: &Operands<'_>, shape: &[Dim], first: usize) -> Inferred<()> {
    for index in first..operands.count() {
        let dims = operands.shape(index)?;
        check_broadcasts_to("an input of the epilogue", dims, shape)?;
        let is_row = dims.iter().rev().skip(1).all(|dim| *dim == 1);
        let is_partial = !is_row && dims.iter().product::<Dim>().differs_from(&shape.iter().product());
        ensure!(!is_partial, "an epilogue cannot repeat {dims:?} to fill {shape:?}");
    }
    Ok(())
}

impl Operator for Product {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        if operands.dtype(0)? == DType::F32 && operands.dtype(1)?.is_half() {
            check_epilogue(operands, &self.epilogue, FIRST_EPILOGUE_INPUT)?;
            return Ok(
                [operands.common_dtype((0..operands.count()).filter(|&index| index != 1))?.into()].into()
            );
        }
        type_with_epilogue(operands, &self.epilogue)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (a, b) = (operands.shape(0)?, operands.shape(1)?);
        ensure!(b.len() > 1, "the right operand has shape {b:?}, but must have columns");
        shape_with_epilogue(
            operands,
            product_shape(a, b, [self.transpose_a, self.transpose_b])?,
            FIRST_EPILOGUE_INPUT,
        )
    }
}

impl Operator for ChannelsLastConv {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        type_with_epilogue(operands, &self.epilogue)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let weights = operands.shape(1)?;
        shape_with_epilogue(
            operands,
            with_channels_last(operands, |dims| self.conv.result_shape(dims, weights))?,
            FIRST_EPILOGUE_INPUT,
        )
    }
}

impl Operator for ChannelsLastConvTranspose {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        type_with_epilogue(operands, &self.epilogue)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let weights = operands.shape(1)?;
        shape_with_epilogue(
            operands,
            with_channels_last(operands, |dims| self.conv.result_shape(dims, weights))?,
            FIRST_EPILOGUE_INPUT,
        )
    }
}

impl ChannelsLastPool {
    /// Whether the window is the whole image.
    pub fn is_global(&self) -> bool {
        self.window.kernel_shape.is_empty()
    }
}

impl Operator for ChannelsLastPool {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 1)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let pooled = |dims: &[Dim]| match self.is_global() {
            true => Ok(dims[..2].iter().cloned().chain(dims[2..].iter().map(|_| Dim::ONE)).collect()),
            false => self.window.pooled_shape(dims, self.ceil_mode),
        };
        Ok(with_channels_last(operands, pooled)?.into())
    }
}

impl Operator for Chain {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(!self.steps.0.is_empty(), Model, "a chain needs a step");
        self.steps.check(|argument, position| match argument {
            Argument::Input(index) => operands.has(index),
            Argument::Step(earlier) => earlier < position,
            other => other != Argument::Running,
        })?;
        shared_float_type(operands, operands.count())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::new();
        for index in 0..operands.count() {
            let dims = operands.shape(index)?;
            shape =
                broadcast(&shape, dims).ok_or_else(|| error!("cannot broadcast {shape:?} with {dims:?}"))?;
        }
        Ok(shape.into())
    }
}
