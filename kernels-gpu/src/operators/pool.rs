//! Pooling, with the channels first or last.

use sardonyx_ir::ops::{PoolStatistic, Window, WindowAxis};
use sardonyx_ir::{Dim, Op};

use super::fold::{Fold, ITEMS, Parameters};
use super::map::given_inputs;
use super::reducer::Reducer;
use super::types::{has_real_types, is_real};
use super::walk::Divisor;
use super::{kernel, way};
use crate::DeviceInfo;
use crate::prelude::*;

/// The spatial axes that the kernel has.
const AXES: usize = 3;

pub(super) fn register(table: &mut Table) {
    table.add(channels_last).only_if(is_supported);
    table.add(quantized).only_if(is_supported);
    table.add(max).only_if(is_supported);
    table.add(average).only_if(is_supported);
    table.add(norm).only_if(is_supported);
    table
        .add(|_: &ops::GlobalMaxPool, setup| global(setup, &Fold::max(setup.input_type(0)?)?, false))
        .only_if(is_supported);
    table
        .add(|_: &ops::GlobalAveragePool, setup| global(setup, &Fold::mean(setup.input_type(0)?)?, false))
        .only_if(is_supported);
    table
        .add(|op: &ops::GlobalLpPool, setup| global(setup, &Fold::norm(setup.input_type(0)?, op.p)?, false))
        .only_if(is_supported);
}

fn is_supported(node: NodeRef<'_>, _: &DeviceInfo) -> bool {
    let fits = |window: &Window| window.kernel_shape.len() <= AXES;
    match &node.op {
        Op::MaxPool(op) => {
            let has_column_major_positions = op.storage_order && wants_positions(node);
            fits(&op.window)
                && node.dtype(0).is_some_and(|of| is_real(of) || of.is_integer())
                && !has_column_major_positions
        }
        // Only then is the greatest byte the greatest number.
        Op::QuantizedPool(op) => {
            fits(&op.pool.window)
                && node.constant(1).is_some_and(|scale| scale.to_f64().is_ok_and(|scale| scale > 0.0))
        }
        Op::ChannelsLastPool(op) => fits(&op.window) && has_real_types(node),
        Op::AveragePool(op) => fits(&op.window) && has_real_types(node),
        Op::LpPool(op) => fits(&op.window) && has_real_types(node),
        _ => has_real_types(node),
    }
}

fn wants_positions(node: NodeRef<'_>) -> bool {
    node.outputs.len() > 1 && node.is_used(1)
}

/// Folds whole images. Any inputs after the first are the fold's parameters.
fn global(setup: &mut Setup<'_>, fold: &Fold, has_channels_last: bool) -> Result<Box<dyn Emit>> {
    let reducer = Reducer::new(setup, fold)?;
    way("reduce", move |call| {
        let (y, operands) = (call.output(0)?, given_inputs(call)?);
        let space = if has_channels_last { 1..y.shape.len() - 1 } else { 2..y.shape.len() };
        reducer.run(call, &y, &operands[0], &|axis| space.contains(&axis), None, &operands[1..])
    })
}

/// An `Axis` of `pool.cu`: the output, the dilation, the input, the taps, the stride and the two pads.
struct Axis([usize; 7]);

impl Axis {
    const UNIT: Self = Self([1, 1, 1, 1, 1, 0, 0]);

    fn new(axis: &WindowAxis) -> Result<Self> {
        let fixed = |dim: &Dim| dim.as_usize().ok_or_else(|| error!("the windows are too large: {axis:?}"));
        let WindowAxis { input, output, kernel, stride, dilation, pads: [before, after] } = axis;
        Ok(Self([
            fixed(output)?,
            *dilation,
            fixed(input)?,
            fixed(kernel)?,
            *stride,
            fixed(before)?,
            fixed(after)?,
        ]))
    }
}

impl Argument for Axis {
    fn append_to(&self, arguments: &mut Arguments) {
        let [output, dilation, rest @ ..] = self.0;
        arguments.push(&Divisor(output)).push(&Divisor(dilation)).push(&rest);
    }
}

/// Windows that slide over images.
struct Sliding {
    window: Window,
    ceil_mode: bool,
    counts_padding: bool,
    has_channels_last: bool,
}

impl Sliding {
    fn channels_first(window: &Window, ceil_mode: bool) -> Self {
        Self { window: window.clone(), ceil_mode, counts_padding: false, has_channels_last: false }
    }

    /// Gives the node's outputs from these folds. Any inputs after the first are their parameters.
    fn prepare(self, setup: &mut Setup<'_>, folds: &[Fold]) -> Result<Box<dyn Emit>> {
        let mut declare = |fold: &Fold| {
            let source = fold.source("pool", 128)?.define("AXES", self.window.kernel_shape.len());
            Ok(setup.function(source.text(kernel!("pool.cu"))))
        };
        let functions: Vec<_> = folds.iter().map(&mut declare).collect::<Result<_>>()?;
        way("pool", move |call| {
            functions
                .iter()
                .enumerate()
                .try_for_each(|(output, function)| self.launch(call, function, output))
        })
    }

    fn launch(&self, call: &mut Call<'_>, function: &Function, output: usize) -> Result<()> {
        let (y, operands) = (call.output(output)?, given_inputs(call)?);
        let (x, rank) = (&operands[0], y.shape.len());
        let (space, channels) = if self.has_channels_last {
            (&x.shape[1..rank - 1], x.shape[rank - 1])
        } else {
            (&x.shape[2..], 1)
        };
        let slid =
            self.window.pool(&Vec::from_iter(space.iter().map(|&length| length.into())), self.ceil_mode)?;
        let unused = (slid.len()..AXES).map(|_| Ok(Axis::UNIT));
        let axes: Vec<_> = unused.chain(slid.iter().map(Axis::new)).collect::<Result<_>>()?;
        let items = if channels.is_multiple_of(ITEMS) { ITEMS } else { 1 };
        let (count, packs, counts_padding) =
            (y.len() / items, Divisor(channels / items), usize::from(self.counts_padding));
        let parameters = Parameters { count: 1, operands: &operands[1..] };
        call.launch_over(
            function,
            count,
            &[x, &y, &count, &channels, &packs, &counts_padding, &parameters, &axes],
        )
    }
}

fn with_channels_last(
    setup: &mut Setup<'_>,
    op: &ops::ChannelsLastPool,
    fold: Fold,
) -> Result<Box<dyn Emit>> {
    if op.is_global() {
        return global(setup, &fold, true);
    }
    let (first, counts_padding) =
        (Sliding::channels_first(&op.window, op.ceil_mode), op.statistic == PoolStatistic::PaddedAverage);
    Sliding { counts_padding, has_channels_last: true, ..first }.prepare(setup, &[fold])
}

fn channels_last(op: &ops::ChannelsLastPool, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let fold = if op.statistic == PoolStatistic::Max { Fold::max } else { Fold::mean };
    with_channels_last(setup, op, fold(setup.input_type(0)?)?)
}

fn quantized(op: &ops::QuantizedPool, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (fold, real) = match op.pool.statistic {
        PoolStatistic::Max => (Fold::max(DType::F32)?, "total * scope.parameter<float>(0)"),
        _ => (Fold::sum(DType::F32)?, "total * (scope.parameter<float>(0) / scope.count)"),
    };
    let finish =
        format!("maths::byte_level<Result>({real} / scope.parameter<float>(2), scope.parameter<Result>(3))");
    let fold = fold.of("x - scope.parameter<Input>(1)").finish(finish);
    with_channels_last(
        setup,
        &op.pool,
        Fold { input: setup.input_type(0)?, result: setup.output_type(0)?, ..fold },
    )
}

fn max(op: &ops::MaxPool, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let dtype = setup.input_type(0)?;
    let mut folds = vec![Fold::max(dtype)?];
    folds.extend(wants_positions(setup.node).then(|| Fold::position(dtype, true, false)));
    Sliding::channels_first(&op.window, op.ceil_mode).prepare(setup, &folds)
}

fn average(op: &ops::AveragePool, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let sliding =
        Sliding { counts_padding: op.count_include_pad, ..Sliding::channels_first(&op.window, op.ceil_mode) };
    sliding.prepare(setup, &[Fold::mean(setup.input_type(0)?)?])
}

fn norm(op: &ops::LpPool, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    Sliding::channels_first(&op.window, op.ceil_mode)
        .prepare(setup, &[Fold::norm(setup.input_type(0)?, op.p)?])
}
