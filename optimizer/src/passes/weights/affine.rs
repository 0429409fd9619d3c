//! Nodes that scale and shift each channel by constants.

use crate::prelude::*;

/// `x * scale + shift`. Each list has a number for each channel, or one for all.
pub(super) struct Affine {
    pub(super) scale: Vec<f64>,
    pub(super) shift: Vec<f64>,
}

impl Affine {
    /// What `node` does to its operand `x`, whose channels lie along `axis`.
    pub(super) fn of(found: &Match<'_, '_>, node: NodeRef<'_>, x: ValueId, axis: usize) -> Option<Self> {
        let (scale, shift) = if let Op::BatchNormalization(norm) = &node.op {
            found
                .require(!norm.training_mode && axis == 1, "it is in training mode, or along another axis")?;
            let [gain, bias, mean, variance] = [1, 2, 3, 4].map(|slot| node.constant(slot)?.to_f64s().ok());
            let (gain, bias, mean, variance) = (gain?, bias?, mean?, variance?);
            let scale: Vec<_> =
                gain.iter().zip(variance).map(|(g, v)| g / (v + f64::from(norm.epsilon)).sqrt()).collect();
            let shift = bias.iter().zip(mean).zip(&scale).map(|((b, m), s)| b - m * s).collect();
            (scale, shift)
        } else {
            let numbers = per_channel(found, node.constant(usize::from(node.input(0) == Some(x)))?, x, axis)?;
            match node.op.kind() {
                OpKind::Mul => (numbers, vec![0.0]),
                OpKind::Div => (numbers.into_iter().map(f64::recip).collect(), vec![0.0]),
                OpKind::Add => (vec![1.0], numbers),
                OpKind::Sub => (vec![1.0], numbers.into_iter().map(|number| -number).collect()),
                _ => return None,
            }
        };
        let is_usable = |list: &Vec<f64>| !list.is_empty() && list.iter().all(|number| number.is_finite());
        found.require(is_usable(&scale) && is_usable(&shift), "a constant is not finite")?;
        Some(Self { scale, shift })
    }

    pub(super) fn scales(&self) -> bool {
        self.scale.iter().any(|&scale| scale != 1.0)
    }

    pub(super) fn shifts(&self) -> bool {
        self.shift.iter().any(|&shift| shift != 0.0)
    }

    /// The scale and shift of a channel.
    pub(super) fn at(&self, channel: usize) -> (f64, f64) {
        (self.scale[channel % self.scale.len()], self.shift[channel % self.shift.len()])
    }
}

/// The elements of a constant that varies only along an axis of `x`, and does not widen it.
fn per_channel(found: &Match<'_, '_>, tensor: &Tensor, x: ValueId, axis: usize) -> Option<Vec<f64>> {
    let dims = found.dims(x)?;
    let skipped = dims.len().checked_sub(tensor.rank())?;
    let fits =
        |(k, &length): (usize, &usize)| length == 1 || (skipped + k == axis && dims[axis] == length as i64);
    found.require(
        tensor.shape().iter().enumerate().all(fits),
        format_args!("{tensor} is not one number a channel"),
    )?;
    tensor.to_f64s().ok()
}
