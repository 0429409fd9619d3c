//! Operators whose result is their input read with other strides.

use sardonyx_ir::ops::BlockOrder;

use super::walk::{self, Axis, Divisor, MOST_AXES, Walk, broadcast, collapsed, dense, unit_elements};
use super::{kernel, listed, way};
use crate::memory::ALIGNMENT;
use crate::prelude::*;

const THREADS: usize = 256;

/// The side of a tile.
const SIDE: usize = 32;

pub(super) fn register(table: &mut Table) {
    table.add(transpose);
    table.add(depth_to_space);
    table.add(space_to_depth);
    table.add(slice).reads_on_host(&[1, 2, 3, 4]);
    table.add(expand).reads_on_host(&[1]);
    table.add(tile).reads_on_host(&[1]);
    table.add(fill).reads_on_host(&[0]);
}

struct Copier {
    strided: Function,
    tiled: Option<Function>,
}

impl Copier {
    fn new(setup: &mut Setup<'_>) -> Self {
        let source = Source::new("copy_strided", THREADS).text(walk::HEADER).text(kernel!("strided.cu"));
        Self { strided: setup.function(source), tiled: None }
    }

    fn transposing(setup: &mut Setup<'_>) -> Self {
        let source = Source::new("transpose", THREADS).define("SIDE", SIDE).text(walk::HEADER);
        Self { tiled: Some(setup.function(source.text(kernel!("transpose.cu")))), ..Self::new(setup) }
    }

    /// The way to compute a node from where its input is first read and along which axes, given the two shapes.
    fn of_node(
        self,
        read: impl Fn(&Call<'_>, &[usize], &[usize]) -> Result<(usize, Vec<Axis>)> + Send + Sync + 'static,
    ) -> Result<Box<dyn Emit>> {
        way("copy", move |call| {
            let x = call.input(0)?;
            let (start, axes) = read(call, &x.shape, call.inferred(0)?.1)?;
            self.run(call, &x, start, axes)
        })
    }

    fn run(&self, call: &mut Call<'_>, x: &Operand, start: usize, axes: Vec<Axis>) -> Result<()> {
        let mut axes = collapsed(axes);
        let is_contiguous = matches!(axes[..], [] | [Axis { stride: 1, .. }]);
        if is_contiguous && (start * x.dtype.size()).is_multiple_of(ALIGNMENT) {
            return call.view(0, &x.part(start, &[]));
        }
        let mut unit = 1;
        if let [outer @ .., Axis { length, stride: 1 }] = &mut axes[..] {
            let strides = outer.iter().map(|axis| axis.stride.unsigned_abs());
            unit = unit_elements(x.dtype, strides.chain([start, *length]));
            outer.iter_mut().for_each(|axis| axis.stride /= unit as isize);
            *length /= unit;
        }
        let y = call.output(0)?;
        self.copy(call, &y, x, start as isize, unit, &collapsed(axes))
    }

    /// Copies units of so many elements, which the axes count in. `start` counts elements.
    fn copy(
        &self,
        call: &mut Call<'_>,
        y: &Operand,
        x: &Operand,
        start: isize,
        unit: usize,
        axes: &[Axis],
    ) -> Result<()> {
        if axes.len() > MOST_AXES {
            let (Axis { length, stride }, each) = (axes[0], y.len() / axes[0].length);
            return (0..length).try_for_each(|step| {
                let start = start + (step * unit) as isize * stride;
                self.copy(call, &y.part(step * each, &[each]), x, start, unit, &axes[1..])
            });
        }
        let (x, unit_bytes, count) = (x.part(start as usize, &[]), unit * x.dtype.size(), y.len() / unit);
        // Tiles pay if the result's rows, and those of the input, fill a good part of one.
        let is_long = |axis: &Axis| axis.length >= SIDE / 4;
        let (columns, outer) = axes.split_last().map_or((None, axes), |(last, outer)| (Some(last), outer));
        let across = outer.iter().position(|axis| axis.stride == 1 && is_long(axis));
        let (Some(tiled), Some(across), Some(columns)) =
            (&self.tiled, across, columns.filter(|axis| is_long(axis)))
        else {
            return call.launch_over(
                &self.strided,
                count,
                &[&x, y, &count, &unit_bytes, &Walk::new(axes.to_vec())?],
            );
        };
        let written = dense(&Vec::from_iter(axes.iter().map(|axis| axis.length)));
        let starts = |axes: &[Axis]| Walk::new((0..outer.len()).filter(|&k| k != across).map(|k| axes[k]));
        let (rows, starts) = (written[across], [starts(axes)?, starts(&written)?]);
        let [tiles_across, tiles_down] = [columns.length, rows.length].map(|length| length.div_ceil(SIDE));
        let tiles = starts[0].len() * tiles_across * tiles_down;
        let sizes =
            [tiles, rows.length, columns.length, columns.stride as usize, rows.stride as usize, unit_bytes];
        call.launch_over(
            tiled,
            tiles * THREADS,
            &[&x, y, &sizes, &Divisor(tiles_across), &Divisor(tiles_down), &starts],
        )
    }
}

fn permuted(shape: &[usize], order: &[usize]) -> Result<(usize, Vec<Axis>)> {
    let axes = dense(shape);
    Ok((0, order.iter().map(|&axis| axes[axis]).collect()))
}

fn transpose(op: &ops::Transpose, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let op = op.clone();
    Copier::transposing(setup).of_node(move |_, x, _| permuted(x, &op.permutation(x.len())?))
}

fn depth_to_space(op: &ops::DepthToSpace, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (side, mode) = (op.blocksize, op.mode);
    Copier::new(setup).of_node(move |_, x, y| match mode {
        BlockOrder::DepthColumnRow => permuted(&[x[0], side, side, y[1], x[2], x[3]], &[0, 3, 4, 1, 5, 2]),
        BlockOrder::ColumnRowDepth => permuted(&[x[0], y[1], side, side, x[2], x[3]], &[0, 1, 4, 2, 5, 3]),
    })
}

fn space_to_depth(op: &ops::SpaceToDepth, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (side, is_channel_first) = (op.blocksize, op.mode == BlockOrder::ColumnRowDepth);
    let order = if is_channel_first { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    Copier::new(setup).of_node(move |_, x, y| permuted(&[x[0], x[1], y[2], side, y[3], side], &order))
}

fn slice(_: &ops::Slice, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    Copier::new(setup).of_node(|call, x, y| {
        let (sliced, steps, mut offset, mut axes) = (listed(call, 3)?, listed(call, 4)?, 0, dense(x));
        for (k, start) in call.host(1)?.to_i64s()?.into_iter().enumerate() {
            let at = ops::resolve_axis(sliced.as_ref().map_or(k as i64, |sliced| sliced[k]), x.len())?;
            let (step, stride) = (steps.as_ref().map_or(1, |steps| steps[k]), axes[at].stride);
            let first = ops::Slice::first(&start.into(), step, &x[at].into()).as_usize();
            offset += first.ok_or_else(|| error!(Internal, "a slice has no start"))? * stride as usize;
            // A step that is taken only once may be of any size.
            axes[at] = Axis { length: y[at], stride: stride.wrapping_mul(step as isize) };
        }
        Ok((offset, axes))
    })
}

fn expand(_: &ops::Expand, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    Copier::new(setup).of_node(|_, x, y| Ok((0, broadcast(x, y))))
}

fn tile(_: &ops::Tile, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let repeated = |(axis, &tiled): (Axis, &usize)| [Axis::new(tiled / axis.length, 0), axis];
    Copier::new(setup)
        .of_node(move |_, x, y| Ok((0, dense(x).into_iter().zip(y).flat_map(repeated).collect())))
}

fn fill(op: &ops::ConstantOfShape, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (copier, value) = (Copier::new(setup), op.value.clone().unwrap_or_else(|| Tensor::scalar(0f32)));
    way("fill", move |call| {
        let count = call.output(0)?.len();
        let unit = unit_elements(value.dtype(), [count]);
        let pattern = call.table(&Tensor::vector(value.as_bytes()?.repeat(unit)))?;
        let axes = vec![Axis::new(count / unit, 0), Axis::new(unit, 1)];
        copier.run(call, &Operand { dtype: value.dtype(), ..pattern }, 0, axes)
    })
}
