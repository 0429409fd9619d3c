//! Where windows lie, for symbolic and actual sizes alike.

use smallvec::SmallVec;

use crate::ops::prelude::*;

keywords! {
    /// How padding follows from the size of the input.
    AutoPad { NotSet = "NOTSET" | "", SameUpper = "SAME_UPPER", SameLower = "SAME_LOWER", Valid = "VALID" }
}

attributes! {
    /// The attributes that convolutions and poolings share. An empty list stands for the default on every axis.
    Window {
        auto_pad: AutoPad = AutoPad::NotSet,
        kernel_shape: Vec<usize> = Vec::new(),
        strides: Vec<usize> = Vec::new(),
        dilations: Vec<usize> = Vec::new(),
        pads: Vec<usize> = Vec::new(),
    }
}

/// A [`Window`] along one axis of a given input.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowAxis {
    /// The length of the operand.
    pub input: Dim,
    /// The length of the result.
    pub output: Dim,
    /// The number of taps.
    pub kernel: Dim,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before and after the operand or, in a transposed convolution, what is cut from the result.
    pub pads: [Dim; 2],
}

/// The spatial axes, outermost first.
pub type WindowAxes = SmallVec<[WindowAxis; 3]>;

impl WindowAxis {
    /// The positions from the first tap to the last.
    fn extent(&self) -> Dim {
        (&self.kernel - 1) * self.dilation + 1
    }
}

impl Window {
    /// The axes with the padding that is written down, and without their outputs.
    fn axes(&self, input: &[Dim], kernel: Option<&[Dim]>) -> Result<WindowAxes> {
        /// Keeps every position that a kernel computes far from overflow.
        const LARGEST: usize = i32::MAX as usize;
        let rank = input.len();
        ensure!(rank > 0, "the input has no spatial axis");
        for (name, list, len, least) in [
            ("kernel_shape", &self.kernel_shape, rank, 1),
            ("strides", &self.strides, rank, 1),
            ("dilations", &self.dilations, rank, 1),
            ("pads", &self.pads, 2 * rank, 0),
        ] {
            ensure!(list.is_empty() || list.len() == len, "`{name}` is {list:?}, but must have {len} values");
            let in_range = list.iter().all(|value| (least..=LARGEST).contains(value));
            ensure!(in_range, "`{name}` is {list:?}, but its values must be from {least} to {LARGEST}");
        }
        let declared: Shape = self.kernel_shape.iter().map(|&taps| taps.into()).collect();
        let kernel = kernel.unwrap_or(&declared);
        ensure!(kernel.len() == rank, "a kernel of shape {kernel:?} cannot slide over {input:?}");
        let axis = |k: usize| {
            let taps = unify(
                "`kernel_shape` and the weights' shape",
                &kernel[k],
                declared.get(k).unwrap_or(&kernel[k]),
            )?;
            ensure!(taps != 0, "a kernel of shape {kernel:?} has no taps");
            let pad = |at| {
                self.pads
                    .get(at)
                    .filter(|_| self.auto_pad == AutoPad::NotSet)
                    .map_or(Dim::ZERO, |&pad| Dim::from(pad))
            };
            Ok(WindowAxis {
                input: input[k].clone(),
                output: Dim::UNKNOWN,
                kernel: taps,
                stride: self.strides.get(k).copied().unwrap_or(1),
                dilation: self.dilations.get(k).copied().unwrap_or(1),
                pads: [pad(k), pad(rank + k)],
            })
        };
        (0..rank).map(axis).collect()
    }

    fn is_same(&self) -> bool {
        matches!(self.auto_pad, AutoPad::SameUpper | AutoPad::SameLower)
    }

    fn share_padding(&self, total: Dim) -> [Dim; 2] {
        let total = total.maximum(0);
        let less = total.div_floor(2);
        let more = total - &less;
        if self.auto_pad == AutoPad::SameUpper { [less, more] } else { [more, less] }
    }

    /// Slides the window over spatial axes of these sizes. `kernel` is the weights' spatial shape, if there are any.
    ///
    /// With `ceil_mode`, a last window may reach past the padding, provided that it starts before the input ends.
    pub fn slide(&self, input: &[Dim], kernel: Option<&[Dim]>, ceil_mode: bool) -> Result<WindowAxes> {
        let mut axes = self.axes(input, kernel)?;
        for axis in &mut axes {
            let (extent, stride) = (axis.extent(), axis.stride);
            if self.is_same() {
                axis.output = axis.input.div_ceil(stride);
                axis.pads = self.share_padding((&axis.output - 1) * stride + extent - &axis.input);
                continue;
            }
            let end = &axis.input + &axis.pads[0];
            let padded = &end + &axis.pads[1];
            let room = &padded - &extent;
            axis.output = match ceil_mode && stride > 1 {
                true => (room.div_ceil(stride) + 1).minimum(end.div_ceil(stride)),
                false => room.div_floor(stride) + 1,
            };
            if axis.output.as_i64().is_some_and(|count| count < 1) {
                ensure!(
                    axis.input == 0,
                    "a window of {extent} does not fit into {input:?}, which is padded to {padded}"
                );
                axis.output = Dim::ZERO;
            }
        }
        Ok(axes)
    }

    /// [`slide`](Self::slide) for a pooling, whose padding is that which an average may count.
    pub fn pool(&self, input: &[Dim], ceil_mode: bool) -> Result<WindowAxes> {
        let mut axes = self.slide(input, None, ceil_mode)?;
        // PyTorch and ONNX Runtime leave what `ceil_mode` adds out of an average's divisor. PyTorch has no dilated
        // average, and ONNX's own test of one counts it as padding.
        if axes.iter().any(|axis| axis.dilation > 1) {
            for axis in &mut axes {
                let end = (&axis.output - 1).maximum(0) * axis.stride + axis.extent();
                axis.pads[1] = axis.pads[1].maximum(end - &axis.pads[0] - &axis.input);
            }
        }
        Ok(axes)
    }

    /// The reverse of [`slide`](Self::slide): each input position spreads over a window of the result.
    ///
    /// `extra` lengthens the result at its end, and `wanted` sets its size. Either may be empty.
    pub fn spread(
        &self,
        input: &[Dim],
        kernel: Option<&[Dim]>,
        extra: &[usize],
        wanted: &[usize],
    ) -> Result<WindowAxes> {
        let mut axes = self.axes(input, kernel)?;
        for (name, list) in [("output_padding", extra), ("output_shape", wanted)] {
            ensure!(
                list.is_empty() || list.len() == axes.len(),
                "`{name}` is {list:?}, but must have {} values",
                axes.len()
            );
        }
        for (k, axis) in axes.iter_mut().enumerate() {
            let whole = (&axis.input - 1) * axis.stride + axis.extent() + extra.get(k).copied().unwrap_or(0);
            let wanted = wanted.get(k).map(|&size| Dim::from(size));
            if let Some(output) = wanted.or_else(|| self.is_same().then(|| &axis.input * axis.stride)) {
                (axis.pads, axis.output) = (self.share_padding(whole - &output), output);
            } else {
                axis.output = &whole - &axis.pads[0] - &axis.pads[1];
                ensure!(
                    axis.output.as_i64().is_none_or(|size| size >= 0),
                    "cannot cut {:?} from {whole} positions",
                    axis.pads
                );
            }
        }
        Ok(axes)
    }
}
