//! Convolution and pooling.

mod bands;
mod chain;
mod convolution;
mod filters;
mod plain;
mod pooling;

use convolution::Convolve;
use filters::Direction;
pub(crate) use pooling::slide;
use sardonyx_ir::Shape;
use sardonyx_simd::Window;
use smallvec::SmallVec;

use crate::prelude::*;

pub(crate) fn register(table: &mut Table) {
    table.compiled(|op: &ops::Conv, node, cpu| {
        Convolve::compile(Direction::Forward(op.clone()), None, node, cpu)
    });
    table.compiled(|op: &ops::ConvTranspose, node, cpu| {
        Convolve::compile(Direction::Transposed(op.clone()), None, node, cpu)
    });
    table.compiled(|op: &ops::ChannelsLastConv, node, cpu| {
        Convolve::compile(Direction::Forward(op.conv.clone()), Some(&op.epilogue), node, cpu)
    });
    table.compiled(|op: &ops::ChannelsLastConvTranspose, node, cpu| {
        Convolve::compile(Direction::Transposed(op.conv.clone()), Some(&op.epilogue), node, cpu)
    });
    table.compiled(|op: &ops::ConvChain, node, cpu| Ok(Box::new(chain::ConvChain::new(op, node, cpu)?)));
    table.direct::<ops::ChannelsLastPool>().only_if(has_few_axes);
    table.direct::<ops::MaxPool>();
    table.direct::<ops::AveragePool>();
    table.direct::<ops::LpPool>();
    table.direct::<ops::GlobalMaxPool>();
    table.direct::<ops::GlobalAveragePool>();
    table.direct::<ops::GlobalLpPool>();
    table.direct::<ops::MaxUnpool>();
}

/// Whether the tuned kernels take the first operand's number of spatial axes.
pub(crate) fn has_few_axes(node: NodeRef<'_>) -> bool {
    node.fact(0).and_then(|x| x.rank()).is_some_and(|rank| rank <= 2 + sardonyx_simd::conv::MAX_AXES)
}

/// The spatial axes of one run, outermost first.
pub(crate) type Windows = SmallVec<[Window; 3]>;

pub(crate) fn dims(lengths: &[usize]) -> Shape {
    lengths.iter().map(|&length| length.into()).collect()
}

/// Axes that were worked out from actual sizes, as numbers.
pub(crate) fn fixed(axes: &[ops::WindowAxis]) -> Result<Windows> {
    let window = |axis: &ops::WindowAxis| {
        Some(Window {
            input: axis.input.as_usize()?,
            output: axis.output.as_usize()?,
            kernel: axis.kernel.as_usize()?,
            stride: axis.stride,
            dilation: axis.dilation,
            pad_before: axis.pads[0].as_usize()?,
            pad_after: axis.pads[1].as_usize()?,
        })
    };
    axes.iter()
        .map(window)
        .collect::<Option<_>>()
        .ok_or_else(|| error!("the windows are too large: {axes:?}"))
}
