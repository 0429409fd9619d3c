//! Convolution and its transpose.

use super::{check_groups, check_per_channel, join_image, shared_float_type, split_image};
use crate::ops::prelude::*;

operator! {
    /// Correlates `[batch, channels, ...]` with weights `[filters, channels / group, ...]` and adds a bias.
    Conv(since 1, inputs 2..=3) { window: Window = Window::default(), group: usize = 1 }
}

operator! {
    /// The transpose of a [`Conv`], with weights `[channels, filters / group, ...]`.
    ConvTranspose(since 1, inputs 2..=3) {
        window: Window = Window::default(),
        group: usize = 1,
        output_padding: Vec<usize> = Vec::new(),
        output_shape: Vec<usize> = Vec::new(),
    }
}

impl Conv {
    /// The result's shape for an input and weights of these shapes.
    pub fn result_shape(&self, input: &[Dim], weights: &[Dim]) -> Result<Shape> {
        let ((batch, channels, space), (filters, depth, kernel)) =
            (split_image(input)?, split_image(weights)?);
        check_groups(self.group, "filters", filters)?;
        let expected = depth * self.group;
        ensure!(
            !channels.differs_from(&expected),
            "the input has {channels} channels, but the weights {weights:?} take {expected}"
        );
        Ok(join_image(batch, filters, &self.window.slide(space, Some(kernel), false)?))
    }
}

impl ConvTranspose {
    /// The windows for an input and a kernel of these spatial shapes.
    pub fn axes(&self, space: &[Dim], kernel: &[Dim]) -> Result<WindowAxes> {
        // Some exporters also list the batch and the channels.
        let listed = if self.output_shape.len() == space.len() + 2 { 2 } else { 0 };
        self.window.spread(space, Some(kernel), &self.output_padding, &self.output_shape[listed..])
    }

    /// The result's shape for an input and weights of these shapes.
    pub fn result_shape(&self, input: &[Dim], weights: &[Dim]) -> Result<Shape> {
        let ((batch, channels, space), (expected, filters, kernel)) =
            (split_image(input)?, split_image(weights)?);
        check_groups(self.group, "channels", expected)?;
        ensure!(
            !channels.differs_from(expected),
            "the input has {channels} channels, but the weights {weights:?} take {expected}"
        );
        Ok(join_image(batch, &(filters * self.group), &self.axes(space, kernel)?))
    }
}

/// Applies `rule` to the input and the weights, of which one is enough to tell the rank, and checks the bias.
fn convolved(operands: &Operands<'_>, rule: impl Fn(&[Dim], &[Dim]) -> Result<Shape>) -> Inferred {
    let rank = operands.shape(0).or_else(|_| operands.shape(1))?.len();
    let unknown: Shape = smallvec![Dim::UNKNOWN; rank];
    let shape = rule(operands.shape(0).unwrap_or(&unknown), operands.shape(1).unwrap_or(&unknown))?;
    check_per_channel(operands, 2, &shape[1])?;
    Ok(shape.into())
}

impl Operator for Conv {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 3)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        convolved(operands, |input, weights| self.result_shape(input, weights))
    }
}

impl Operator for ConvTranspose {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 3)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        convolved(operands, |input, weights| self.result_shape(input, weights))
    }
}
