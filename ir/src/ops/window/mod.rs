//! Operators that slide a window over an image: convolution and pooling.

mod convolution;
mod geometry;
mod pooling;

pub use convolution::{Conv, ConvTranspose};
pub use geometry::{AutoPad, Window, WindowAxes, WindowAxis};
pub use pooling::{AveragePool, GlobalAveragePool, GlobalLpPool, GlobalMaxPool, LpPool, MaxPool, MaxUnpool};

use crate::ops::prelude::*;

/// The batch, the channels and the spatial axes of a channels-first shape.
pub(super) fn split_image(dims: &[Dim]) -> Result<(&Dim, &Dim, &[Dim])> {
    let [batch, channels, space @ ..] = dims else {
        bail!("a tensor of shape {dims:?} lacks a batch axis or a channel axis")
    };
    Ok((batch, channels, space))
}

/// The shape of the images that windows along `axes` give.
pub(super) fn join_image(batch: &Dim, channels: &Dim, axes: &[WindowAxis]) -> Shape {
    [batch, channels].into_iter().chain(axes.iter().map(|axis| &axis.output)).cloned().collect()
}

/// The floating-point type of the first `count` operands, as the type of one result.
pub(super) fn shared_float_type(operands: &Operands<'_>, count: usize) -> Result<Types> {
    let dtype = operands.common_dtype(0..count)?;
    ensure!(dtype.is_float(), "the operator takes floating-point tensors, not {dtype}");
    Ok([dtype.into()].into())
}

/// Checks that an operand, if it is given, is a vector with a value for each channel.
pub(super) fn check_per_channel(operands: &Operands<'_>, index: usize, channels: &Dim) -> Result<()> {
    if operands.has(index) {
        let [length] = operands.dims(index)?;
        ensure!(!length.differs_from(channels), "input {index} has {length} values for {channels} channels");
    }
    Ok(())
}

/// Checks that `count` things can be split evenly.
pub(super) fn check_groups(group: usize, what: &str, count: &Dim) -> Result<()> {
    let divides = group > 0 && count.as_usize().is_none_or(|count| count.is_multiple_of(group));
    ensure!(divides, "{count} {what} do not form {group} groups");
    Ok(())
}
