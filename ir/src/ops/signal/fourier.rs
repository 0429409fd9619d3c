//! `DFT` and `STFT`. The last axis of a signal holds a real number, or the two parts of a complex one.

use super::count;
use crate::ops::prelude::*;

fn check_parts(parts: &Dim) -> Result<()> {
    ensure!(
        matches!(parts.as_i64(), None | Some(1 | 2)),
        "the signal's last axis has length {parts}, not 1 or 2"
    );
    Ok(())
}

operator! {
    /// The discrete Fourier transform. The operands are the signal, the transform's length and the axis.
    Dft(ONNX "DFT", since 17, inputs 1..=3) { inverse: bool = false, onesided: bool = false }
}

impl Dft {
    /// The axis that is transformed if the operand is left out.
    pub const DEFAULT_AXIS: i64 = -2;
}

impl Operator for Dft {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 20 {
            draft.default_to("axis", 1i64);
            draft.attribute_to_input("axis", 2)?;
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.float_dtype([0])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let mut shape = Shape::from(operands.shape(0)?);
        ensure!(shape.len() >= 2, "the signal's shape {shape:?} must have at least 2 axes");
        let (last, gives_reals) = (shape.len() - 1, self.inverse && self.onesided);
        check_parts(&shape[last])?;
        let halves_complex = self.onesided && !self.inverse && shape[last] == 2;
        ensure!(!halves_complex, "a one-sided transform needs a real signal, but its shape is {shape:?}");
        shape[last] = if gives_reals { 1 } else { 2 }.into();
        let axis = if operands.has(2) { operands.scalar(2)?.as_i64() } else { Some(Self::DEFAULT_AXIS) };
        let Some(axis) = axis else {
            if self.onesided || operands.has(1) {
                shape[..last].fill(Dim::UNKNOWN);
            }
            return Ok(shape.into());
        };
        let axis = resolve_axis(axis, shape.len())?;
        ensure!(axis != last, "axis {axis} holds the real and imaginary parts, and cannot be transformed");
        let length = match &shape[axis] {
            _ if operands.has(1) => count(operands, "dft_length", 1, 1)?,
            bins if gives_reals => (bins - 1) * 2,
            samples => samples.clone(),
        };
        shape[axis] = if self.onesided && !self.inverse { length.div_floor(2) + 1 } else { length };
        Ok(shape.into())
    }
}

operator! {
    /// The transforms of a signal's frames. The operands are the signal, the step, the window and the frames' length.
    Stft(ONNX "STFT", since 17, inputs 2..=4) { onesided: bool = true }
}

impl Operator for Stft {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.float_dtype([0, 2])?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        // PyTorch exports a real signal without the last axis.
        let (batch, samples) = match operands.shape(0)? {
            [batch, samples] => (batch, samples),
            [batch, samples, parts] => check_parts(parts).map(|()| (batch, samples))?,
            other => bail!("the signal's shape {other:?} must have 3 axes"),
        };
        let length = match (operands.has(3), operands.has(2)) {
            (true, _) => count(operands, "frame_length", 3, 1)?,
            (false, true) => operands.dims::<1>(2)?[0].clone(),
            (false, false) => samples.clone(),
        };
        operands.expect_shape("the window", 2, std::slice::from_ref(&length))?;
        let fits = length != 0 && !samples.is_less_than(&length);
        ensure!(fits, "a signal of {samples} samples has no frames of {length}");
        let frames = (samples - &length).div_floor(count(operands, "frame_step", 1, 1)?) + 1;
        let bins = if self.onesided { length.div_floor(2) + 1 } else { length };
        Ok([batch.clone(), frames, bins, 2.into()][..].into())
    }
}
