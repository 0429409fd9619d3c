//! Copies whose source along each axis comes from a table, and `Pad`, which is one.

use sardonyx_ir::ops::PadMode;

use super::walk::{self, Divisor, MOST_AXES, dense, is_walkable, unit_elements};
use super::{kernel, listed, way};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    table.add(pad).reads_on_host(&[1, 3]).only_if(|node, _| is_walkable(node, 0));
    table.add(pad_about_centre).reads_on_host(&[1]).only_if(|node, _| is_walkable(node, 0));
}

/// For each position along an axis of the result, that in the input, or -1 for the filler. `None` leaves the axis as it is.
type Sources = Option<Vec<i64>>;

/// An `Axis` of `remap.cu`.
#[derive(Default)]
struct Axis {
    length: usize,
    stride: usize,
    sources: Option<Operand>,
}

impl Argument for Axis {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&Divisor(self.length)).push(&self.stride).push(&self.sources);
    }
}

pub(super) struct Remap(Function);

impl Remap {
    pub(super) fn new(setup: &mut Setup<'_>) -> Self {
        Self(setup.function(Source::new("remap", 256).text(walk::HEADER).text(kernel!("remap.cu"))))
    }

    /// Fills `y` from `x`, and from a filler that by default is zero. They have at most [`MOST_AXES`] axes.
    pub(super) fn run(
        &self,
        call: &mut Call<'_>,
        y: &Operand,
        x: &Operand,
        sources: Vec<Sources>,
        filler: Option<Operand>,
    ) -> Result<()> {
        let mut axes = Vec::<Axis>::new();
        for ((sources, &length), read) in sources.into_iter().zip(&y.shape).zip(dense(&x.shape)).rev() {
            let sources = sources.map(|sources| call.table(&Tensor::vector(sources))).transpose()?;
            match axes.last_mut() {
                Some(inner) if inner.sources.is_none() && sources.is_none() => inner.length *= length,
                _ => axes.push(Axis { length, stride: read.stride as usize, sources }),
            }
        }
        let mut unit = 1;
        if let [Axis { length, sources: None, .. }, outer @ ..] = &mut axes[..] {
            unit = unit_elements(x.dtype, [*length]);
            *length /= unit;
            outer.iter_mut().for_each(|axis| axis.stride /= unit);
        }
        let sizes = [y.len() / unit, unit * x.dtype.size(), x.dtype.size(), axes.len()];
        axes.resize_with(MOST_AXES, Axis::default);
        call.launch_over(&self.0, sizes[0], &[x, y, &filler, &sizes, &axes])
    }

    /// Crops the first input and then pads it to the output's shape, with these amounts before each axis.
    fn pad(&self, call: &mut Call<'_>, before: &[i64], mode: PadMode, filler: Option<Operand>) -> Result<()> {
        let (x, y) = (call.input(0)?, call.output(0)?);
        let sources = |axis: usize| {
            let (length, padded) = (x.shape[axis] as i64, y.shape[axis] as i64);
            let (first, margin) = (-before[axis].clamp(-length, 0), before[axis].clamp(0, padded));
            let kept = (length - first).min(padded - margin);
            let can_extend = kept > 0 || mode == PadMode::Constant;
            ensure!(
                can_extend,
                "cannot extend axis {axis} of {}{:?}: none of its elements is kept",
                x.dtype,
                x.shape
            );
            let source =
                |position| extended(position - margin, kept, mode).map_or(-1, |within| first + within);
            Ok((kept != length || padded != length).then(|| (0..padded).map(source).collect()))
        };
        let sources = (0..x.shape.len()).map(sources).collect::<Result<_>>()?;
        self.run(call, &y, &x, sources, filler)
    }
}

/// The position within an axis that one outside it stands for, if any does.
fn extended(position: i64, length: i64, mode: PadMode) -> Option<i64> {
    let period = (2 * (length - 1)).max(1);
    match mode {
        PadMode::Constant => (0..length).contains(&position).then_some(position),
        PadMode::Edge => Some(position.clamp(0, length - 1)),
        PadMode::Wrap => Some(position.rem_euclid(length)),
        PadMode::Reflect => Some(position.rem_euclid(period).min((-position).rem_euclid(period))),
    }
}

fn pad(op: &ops::Pad, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (remap, mode) = (Remap::new(setup), op.mode);
    way("remap", move |call| {
        let rank = call.shape(0)?.len();
        let axes = listed(call, 3)?.unwrap_or_else(|| (0..rank as i64).collect());
        let mut before = vec![0; rank];
        for (axis, amount) in ops::resolve_axes(&axes, rank)?.into_iter().zip(call.host(1)?.to_i64s()?) {
            before[axis] = amount;
        }
        let filler = call.optional(2)?.filter(|value| value.len() > 0);
        remap.pad(call, &before, mode, filler)
    })
}

fn pad_about_centre(_: &ops::CenterCropPad, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let remap = Remap::new(setup);
    way("remap", move |call| {
        let margin = |(&old, &new): (&usize, &usize)| (new as i64 - old as i64) / 2;
        let before: Vec<_> = call.shape(0)?.iter().zip(call.inferred(0)?.1).map(margin).collect();
        remap.pad(call, &before, PadMode::Constant, None)
    })
}
