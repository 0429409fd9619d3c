//! Where a convolution's windows lie, and how its operands are arranged for them.

use sardonyx_ir::Shape;

use super::layout::{Arranger, Layout};
use super::terms::Radix;
use crate::prelude::*;

/// The most spatial axes.
const MOST_AXES: usize = 3;

#[derive(Clone)]
pub(super) enum Direction {
    Forward(ops::Conv),
    Transposed(ops::ConvTranspose),
}

/// One spatial axis at one set of shapes.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) inputs: usize,
    pub(super) outputs: usize,
    pub(super) taps: usize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
    pub(super) pads: [usize; 2],
}

impl Axis {
    /// One that changes nothing.
    pub(super) const UNIT: Self =
        Self { inputs: 1, outputs: 1, taps: 1, stride: 1, dilation: 1, pads: [0; 2] };

    fn of(axis: &ops::WindowAxis) -> Option<Self> {
        Some(Self {
            inputs: axis.input.as_usize()?,
            outputs: axis.output.as_usize()?,
            taps: axis.kernel.as_usize()?,
            stride: axis.stride,
            dilation: axis.dilation,
            pads: [axis.pads[0].as_usize()?, axis.pads[1].as_usize()?],
        })
    }
}

/// The spatial axes of a node, if their number is known and the kernels take it.
pub(super) fn axis_count(node: NodeRef<'_>) -> Option<usize> {
    let rank = [0, 1].into_iter().find_map(|input| node.fact(input)?.rank())?;
    rank.checked_sub(2).filter(|axes| (1..=MOST_AXES).contains(axes))
}

impl Direction {
    pub(super) fn groups(&self) -> usize {
        match self {
            Self::Forward(op) => op.group,
            Self::Transposed(op) => op.group,
        }
    }

    /// Weights of this shape as `[groups, filters of a group, taps, channels of a group]`, if they form groups.
    pub(super) fn weights(&self, shape: &[usize]) -> Option<Layout> {
        let (&[first, second, ref kernel @ ..], groups) = (shape, self.groups()) else { return None };
        let each = first.checked_div(groups).filter(|each| each * groups == first)?;
        let order = if matches!(self, Self::Forward(_)) { [0, 1, 3, 2] } else { [0, 2, 3, 1] };
        Some(Layout::permuted([groups, each, second, kernel.iter().product()], order))
    }

    /// The same for a node's weights, if their shape is known.
    pub(super) fn known_weights(&self, node: NodeRef<'_>) -> Option<Layout> {
        self.weights(&node.fact(1)?.fixed_shape()?)
    }
}

/// The windows of one node.
pub(super) struct Windows {
    pub(super) direction: Direction,
    axes: usize,
    /// If the channels come first, what moves those of the result back there.
    channels_first: Option<Arranger>,
}

impl Windows {
    pub(super) fn new(setup: &mut Setup<'_>, direction: Direction, is_channels_first: bool) -> Result<Self> {
        let axes =
            axis_count(setup.node).ok_or_else(|| error!(Internal, "the rank of the image is unknown"))?;
        let dtype = setup.output_type(0)?;
        Ok(Self { direction, axes, channels_first: is_channels_first.then(|| Arranger::new(setup, dtype)) })
    }

    pub(super) fn is_transposed(&self) -> bool {
        matches!(self.direction, Direction::Transposed(_))
    }

    pub(super) fn declare(&self, source: Source) -> Source {
        let source = source.define("AXES", self.axes).define("IS_TRANSPOSED", self.is_transposed());
        source.text(header!("products/windows.h"))
    }

    /// The batch, the channels and the spatial part of an image's shape.
    pub(super) fn split<'a, T>(&self, shape: &'a [T]) -> Option<(&'a T, &'a T, &'a [T])> {
        match (shape, &self.channels_first) {
            ([batch, channels, space @ ..], Some(_)) | ([batch, space @ .., channels], None) => {
                Some((batch, channels, space))
            }
            _ => None,
        }
    }

    /// An image of this shape as `[batch, positions, groups, channels of a group]`, if they form groups.
    pub(super) fn image(&self, shape: &[usize]) -> Option<Layout> {
        let ((&batch, &channels, space), groups) = (self.split(shape)?, self.direction.groups());
        let each = channels.checked_div(groups).filter(|each| each * groups == channels)?;
        Some(match self.channels_first {
            Some(_) => Layout::permuted([batch, groups, each, space.iter().product()], [0, 3, 1, 2]),
            None => Layout::permuted([batch, space.iter().product(), groups, each], [0, 1, 2, 3]),
        })
    }

    /// The layouts of the image and the weights at the shapes of a call.
    pub(super) fn layouts(&self, call: &Call<'_>) -> Result<[Layout; 2]> {
        let layouts = self.image(call.shape(0)?).zip(self.direction.weights(call.shape(1)?));
        layouts.map(Into::into).ok_or_else(|| error!(Internal, "the channels do not form groups"))
    }

    pub(super) fn axes(&self, call: &Call<'_>) -> Result<Vec<Axis>> {
        let dims = |lengths: &[usize]| lengths.iter().map(|&length| length.into()).collect::<Shape>();
        let space = dims(self.split(call.shape(0)?).map_or(&[], |(.., space)| space));
        let kernel = dims(&call.shape(1)?[2..]);
        let axes = match &self.direction {
            Direction::Forward(op) => op.window.slide(&space, Some(&kernel), false)?,
            Direction::Transposed(op) => op.axes(&space, &kernel)?,
        };
        axes.iter()
            .map(Axis::of)
            .collect::<Option<_>>()
            .ok_or_else(|| error!("the windows are too large: {axes:?}"))
    }

    pub(super) fn geometry(&self, call: &Call<'_>) -> Result<Geometry> {
        let (axes, batch) = (self.axes(call)?, call.shape(0)?[0]);
        for length in [|axis: &Axis| axis.inputs, |axis: &Axis| axis.outputs] {
            int(axes.iter().map(length).fold(batch, usize::saturating_mul))?;
        }
        let fields = |axis: &Axis| {
            // No position that a kernel computes is past the end of the padded image or result.
            int(axis.inputs.max(axis.outputs) + axis.pads[0] + axis.pads[1])?;
            int((axis.taps - 1).saturating_mul(axis.dilation))?;
            let radices = [Radix::new(axis.outputs)?, Radix::new(axis.taps)?, Radix::new(axis.stride)?];
            Ok((radices, [int(axis.inputs)?, int(axis.dilation)?, int(axis.pads[0])?]))
        };
        axes.iter().map(fields).collect::<Result<_>>().map(Geometry)
    }

    /// Makes the node's output of results that have their channels last.
    pub(super) fn conclude(&self, call: &mut Call<'_>, results: &Operand) -> Result<()> {
        let Some(arranger) = &self.channels_first else { return call.view(0, results) };
        let shape = &results.shape;
        let layout = Layout::permuted([1, shape[0], shape[2..].iter().product(), shape[1]], [0, 1, 3, 2]);
        let output = arranger.arrange(call, results, &layout)?;
        call.view(0, &output)
    }
}

/// The fields of a `Geometry`.
pub(super) struct Geometry(Vec<([Radix; 3], [i32; 3])>);

impl Argument for Geometry {
    fn append_to(&self, arguments: &mut Arguments) {
        for (radices, numbers) in &self.0 {
            arguments.push(radices).push(numbers);
        }
    }
}
