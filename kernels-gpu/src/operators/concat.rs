//! `Concat` and `Split`, each as one launch for up to sixteen parts.

use super::walk::{self, Divisor, unit_elements};
use super::{around, kernel, way};
use crate::memory::ALIGNMENT;
use crate::prelude::*;

const THREADS: usize = 256;
const RECTANGLES: usize = 16;

pub(super) fn register(table: &mut Table) {
    table.add(concat);
    table.add(split).reads_on_host(&[1]);
}

/// A `Rectangle` of `rectangles.cu`.
#[derive(Clone)]
struct Rectangle {
    /// Where it is read and where it is written, each with the distance between rows.
    ends: [(Operand, usize); 2],
    count: usize,
    unit_bytes: usize,
    width: usize,
}

impl Rectangle {
    /// From a part to the columns of `whole` that begin at `start`. Both have so many rows.
    fn new(part: &Operand, whole: &Operand, rows: usize, start: usize) -> Self {
        let (width, whole_width) = (part.len() / rows, whole.len() / rows);
        let unit = unit_elements(part.dtype, [width, start, if rows > 1 { whole_width } else { 0 }]);
        let ends = [(part.clone(), width / unit), (whole.part(start, &[]), whole_width / unit)];
        Self { ends, count: part.len() / unit, unit_bytes: unit * part.dtype.size(), width: width / unit }
    }

    fn reversed(mut self) -> Self {
        self.ends.reverse();
        self
    }
}

impl Argument for Rectangle {
    fn append_to(&self, arguments: &mut Arguments) {
        let [(x, x_stride), (y, y_stride)] = &self.ends;
        arguments
            .push(x)
            .push(y)
            .push(&[self.count, self.unit_bytes, *x_stride, *y_stride])
            .push(&Divisor(self.width));
    }
}

fn declare(setup: &mut Setup<'_>) -> Function {
    let source = Source::new("copy_rectangles", THREADS).define("RECTANGLES", RECTANGLES);
    setup.function(source.text(walk::HEADER).text(kernel!("rectangles.cu")))
}

fn copy(call: &mut Call<'_>, function: &Function, mut rectangles: Vec<Rectangle>) -> Result<()> {
    rectangles.retain(|rectangle| rectangle.count > 0);
    for batch in rectangles.chunks(RECTANGLES) {
        let largest = batch.iter().map(|rectangle| rectangle.count).fold(0, usize::max);
        // Beyond what fills the device, more blocks would mostly be idle ones of the smaller parts.
        let blocks = largest.div_ceil(THREADS).min(16 * call.info().multiprocessors);
        let array: Vec<_> = batch.iter().cycle().take(RECTANGLES).cloned().collect();
        call.launch(function, [blocks, batch.len(), 1], &[&array])?;
    }
    Ok(())
}

fn concat(op: &ops::Concat, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (function, axis) = (declare(setup), op.axis);
    way("copy", move |call| {
        let (y, mut start, mut rectangles) = (call.output(0)?, 0, Vec::new());
        let [rows, ..] = around(&y.shape, ops::resolve_axis(axis, y.shape.len())?);
        for index in 0..call.input_count() {
            let part = call.input(index)?;
            rectangles.push(Rectangle::new(&part, &y, rows, start));
            start += part.len() / rows;
        }
        copy(call, &function, rectangles)
    })
}

fn split(op: &ops::Split, setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let (function, axis) = (declare(setup), op.axis);
    way("copy", move |call| {
        let (x, mut start, mut rectangles) = (call.input(0)?, 0, Vec::new());
        let axis = ops::resolve_axis(axis, x.shape.len())?;
        let [rows, _, inner] = around(&x.shape, axis);
        for index in 0..call.output_count() {
            if rows == 1 && (start * x.dtype.size()).is_multiple_of(ALIGNMENT) {
                call.view(index, &x.part(start, &[]))?;
            } else if let Some(part) = call.optional_output(index)? {
                rectangles.push(Rectangle::new(&part, &x, rows, start).reversed());
            }
            start += call.inferred(index)?.1[axis] * inner;
        }
        copy(call, &function, rectangles)
    })
}
