//! Reading and writing at indices.

use std::ops::Range;

use sardonyx_ir::Op;
use sardonyx_ir::ops::ScatterReduction;

use super::types::{holds_indices, stored};
use super::walk::{self, Axis, Divisor, MOST_AXES, Walk, dense, is_walkable, unit_elements};
use super::{around, kernel, way};
use crate::DeviceInfo;
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    table.add(|op: &ops::Gather, setup| gather(setup, Form::Slices(op.axis))).only_if(is_supported);
    table.add(|op: &ops::GatherElements, setup| gather(setup, Form::Elements(op.axis))).only_if(is_supported);
    table.add(|op: &ops::GatherND, setup| gather(setup, Form::Tuples(op.batch_dims))).only_if(is_supported);
    table
        .add(|op: &ops::ScatterElements, setup| scatter(setup, Form::Elements(op.axis)))
        .only_if(is_supported);
    table.add(|_: &ops::ScatterND, setup| scatter(setup, Form::Tuples(0))).only_if(is_supported);
}

/// A scatter that reduces would need its updates in order.
fn is_supported(node: NodeRef<'_>, _: &DeviceInfo) -> bool {
    let reduction = match &node.op {
        Op::ScatterElements(op) => op.reduction,
        Op::ScatterND(op) => op.reduction,
        _ => ScatterReduction::None,
    };
    let has_few_axes = matches!(node.op, Op::Gather(_)) || is_walkable(node, 0);
    holds_indices(node, 1) && has_few_axes && reduction == ScatterReduction::None
}

/// What the indices address.
#[derive(Clone, Copy)]
enum Form {
    /// Each the slices at a position along this axis.
    Slices(i64),
    /// Each an element, along this axis.
    Elements(i64),
    /// Each tuple a slice, after so many axes of the batch.
    Tuples(usize),
}

/// The `Addresses` of `indices.h`.
struct Addresses {
    indices: Operand,
    unit_bytes: usize,
    /// The units of a slice.
    run: usize,
    tuple: Walk,
    rest: Walk,
    /// Each with its fault.
    axes: Vec<(Axis, Operand)>,
}

impl Addresses {
    /// Those of the second input in the first.
    fn new(call: &mut Call<'_>, form: Form) -> Result<Self> {
        let (x, indices) = (call.input(0)?, call.input(1)?);
        let (rank, read) = (x.shape.len(), dense(&x.shape));
        // The axes that visit the slices, with their strides among the indices and in the data.
        let (indexed, visited): (Range<usize>, Vec<[usize; 3]>) = match form {
            Form::Slices(axis) => {
                let axis = ops::resolve_axis(axis, rank)?;
                let [outer, length, inner] = around(&x.shape, axis);
                (axis..axis + 1, vec![[outer, 0, length * inner], [indices.len(), 1, 0]])
            }
            Form::Elements(axis) => {
                let axis = ops::resolve_axis(axis, rank)?;
                let strides = |(k, own): (usize, Axis)| {
                    [own.length, own.stride as usize, if k == axis { 0 } else { read[k].stride as usize }]
                };
                (axis..axis + 1, dense(&indices.shape).into_iter().enumerate().map(strides).collect())
            }
            Form::Tuples(batch) => {
                let [_, depth, _] = around(&indices.shape, indices.shape.len() - 1);
                let tuples: usize = indices.shape[batch..indices.shape.len() - 1].iter().product();
                let [items, each] =
                    [&x.shape[..batch], &x.shape[batch..]].map(|lengths| lengths.iter().product());
                (batch..batch + depth, vec![[items, tuples * depth, each], [tuples, depth, 0]])
            }
        };
        let run = if let Form::Elements(_) = form { 1 } else { x.shape[indexed.end..].iter().product() };
        let unit = unit_elements(x.dtype, [run]);
        let among_indices = visited.iter().map(|&[length, stride, _]| Axis::new(length, stride));
        let in_data = visited.iter().map(|&[length, _, stride]| Axis::new(length, stride / unit));
        let checked = |axis: usize| {
            let Axis { length, stride } = read[axis];
            let complaint = move |index| {
                error!("index {index} is out of range for axis {axis}, which has length {length}")
            };
            (Axis::new(length, stride as usize / unit), call.fault(complaint))
        };
        Ok(Self {
            indices,
            unit_bytes: unit * x.dtype.size(),
            run: run / unit,
            tuple: Walk::new(among_indices.chain([Axis::new(run / unit, 0)]))?,
            rest: Walk::new(in_data.chain([Axis::new(run / unit, 1)]))?,
            axes: indexed.map(checked).collect(),
        })
    }

    fn count(&self) -> usize {
        self.rest.len()
    }
}

impl Argument for Addresses {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.indices).push(&[self.count(), self.unit_bytes, self.axes.len()]);
        arguments.push(&self.tuple).push(&self.rest);
        for (axis, fault) in &self.axes {
            arguments.push(&[axis.length, axis.stride as usize]).push(fault);
        }
        arguments.push(&vec![[0u64; 3]; MOST_AXES - self.axes.len()]);
    }
}

fn declare(setup: &mut Setup<'_>, name: &'static str, text: &str) -> Result<Function> {
    let source = Source::new(name, 128).define("Index", stored(setup.input_type(1)?)?);
    Ok(setup.function(source.text(walk::HEADER).text(kernel!("indices.h")).text(text)))
}

fn gather(setup: &mut Setup<'_>, form: Form) -> Result<Box<dyn Emit>> {
    let function = declare(setup, "gather", kernel!("gather.cu"))?;
    way("gather", move |call| {
        let (x, y, addresses) = (call.input(0)?, call.output(0)?, Addresses::new(call, form)?);
        call.launch_over(&function, addresses.count(), &[&x, &y, &addresses])
    })
}

fn scatter(setup: &mut Setup<'_>, form: Form) -> Result<Box<dyn Emit>> {
    let function = declare(setup, "scatter", kernel!("scatter.cu"))?;
    way("scatter", move |call| {
        let (x, updates, y, addresses) =
            (call.input(0)?, call.input(2)?, call.output(0)?, Addresses::new(call, form)?);
        let (count, run) = (addresses.count(), addresses.run);
        // A claim is the number of an update.
        int(count / run)?;
        let claims = call.scratch(DType::I32, &[x.bytes() / addresses.unit_bytes / run])?;
        call.copy(&y, &x);
        call.clear(&claims);
        for (updates, visits) in [(None, count / run), (Some(updates), count)] {
            call.launch_over(
                &function,
                visits,
                &[&updates, &y, &claims, &visits, &Divisor(run), &addresses],
            )?;
        }
        Ok(())
    })
}
