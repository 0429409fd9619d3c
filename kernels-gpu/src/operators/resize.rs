//! `Resize`, from tables of the taps along each axis.

use sardonyx_ir::ops::{CoordinateMode, Interpolation, Resize, ResizeAxis, Variant};

use super::fold::ITEMS;
use super::remap::Remap;
use super::types::{is_real, stored, widened};
use super::walk::{self, Divisor, is_walkable};
use super::{kernel, way};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    let entry = table.add(|op: &Resize, setup| match op.mode {
        Interpolation::Nearest => nearest(op.clone(), setup),
        _ => interpolate(op.clone(), setup),
    });
    entry.reads_on_host(&[Resize::ROI, Resize::SCALES, Resize::SIZES]).only_if(|node, _| {
        let is_real = node.dtype(0).is_some_and(is_real);
        Resize::of(&node.op).is_some_and(|op| match op.mode {
            Interpolation::Nearest => is_walkable(node, 0) && (is_real || !crops(op)),
            // A later pass filters what an earlier one extrapolated.
            _ => is_real && !op.extrapolation_value.is_infinite(),
        })
    });
}

fn crops(op: &Resize) -> bool {
    op.coordinate_transformation_mode == CoordinateMode::TfCropAndResize
}

fn plan<'a>(op: &'a Resize, call: &Call<'a>) -> Result<Vec<ResizeAxis<'a>>> {
    let operands: Vec<_> =
        (1..=Resize::SIZES).map(|index| call.optional_host(index)).collect::<Result<_>>()?;
    Ok(ResizeAxis::plan(op, &|index| operands[index - 1], call.shape(0)?, call.inferred(0)?.1)?.to_vec())
}

fn nearest(op: Resize, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let remap = Remap::new(setup);
    way("remap", move |call| {
        let (x, y) = (call.input(0)?, call.output(0)?);
        let sources = |axis: &ResizeAxis<'_>| {
            let source =
                |index| if crops(&op) && axis.is_outside(index) { -1 } else { axis.nearest(index) as i64 };
            (!axis.is_untouched()).then(|| (0..axis.output).map(source).collect())
        };
        let sources = plan(&op, call)?.iter().map(sources).collect();
        let outside = || call.table(&Tensor::from_f64s(x.dtype, &[], &[op.extrapolation_value.into()])?);
        let outside = crops(&op).then(outside).transpose()?;
        remap.run(call, &y, &x, sources, outside)
    })
}

/// An `Axis` of `interpolate.cu`.
struct Filter {
    runs: Operand,
    weights: Operand,
    input: usize,
}

impl Filter {
    fn new(call: &mut Call<'_>, op: &Resize, axis: &ResizeAxis<'_>, wide: DType) -> Result<Self> {
        let (taps, mut runs, mut weights) = (axis.taps(|weight| weight)?, Vec::new(), Vec::new());
        for index in 0..axis.output {
            let (first, run) = taps.at(index);
            runs.extend([
                first as i64,
                if crops(op) && axis.is_outside(index) { -1 } else { run.len() as i64 },
            ]);
            weights.extend(run);
            weights.resize((index + 1) * taps.widest, 0.0);
        }
        let weights = call.table(&Tensor::from_f64s(wide, &[axis.output, taps.widest], &weights)?)?;
        Ok(Self { runs: call.table(&Tensor::vector(runs))?, weights, input: axis.input })
    }
}

impl Argument for Filter {
    fn append_to(&self, arguments: &mut Arguments) {
        let (output, widest) = (self.weights.shape[0], self.weights.shape[1]);
        arguments.push(&self.runs).push(&self.weights).push(&[self.input, widest]).push(&Divisor(output));
    }
}

/// Filters two neighbouring axes in each pass, from the innermost that changes.
fn interpolate(op: Resize, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let dtype = setup.input_type(0)?;
    let source = Source::new("interpolate", 128)
        .define("Stored", stored(dtype)?)
        .define("Wide", stored(widened(dtype))?);
    let function =
        setup.function(source.define("ITEMS", ITEMS).text(walk::HEADER).text(kernel!("interpolate.cu")));
    way("interpolate", move |call| {
        let (axes, mut x, mut is_first) = (plan(&op, call)?, call.input(0)?, true);
        let last_resized = |end: usize| axes[..end].iter().rposition(|axis| !axis.is_untouched());
        let mut next = last_resized(axes.len());
        while let Some(last) = next {
            let (columns, first, mut shape) = (axes[last], last.saturating_sub(1), x.shape.clone());
            let rows = if last > 0 { axes[first] } else { columns.unit() };
            (shape[first], next) = (rows.output, last_resized(first));
            shape[last] = columns.output;
            let y = if next.is_none() { call.output(0)? } else { call.scratch(widened(dtype), &shape)? };
            let pixel: usize = shape[last + 1..].iter().product();
            let items = if pixel.is_multiple_of(ITEMS) { ITEMS } else { 1 };
            let filters = [
                Filter::new(call, &op, &rows, widened(dtype))?,
                Filter::new(call, &op, &columns, widened(dtype))?,
            ];
            let (count, packs, ends) = (y.len() / items, Divisor(pixel / items), [is_first, next.is_none()]);
            call.launch_over(
                &function,
                count,
                &[&x, &y, &count, &pixel, &packs, &filters, &ends, &op.extrapolation_value],
            )?;
            (x, is_first) = (y, false);
        }
        call.view(0, &x)
    })
}
