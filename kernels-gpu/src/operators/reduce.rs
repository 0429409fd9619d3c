//! The `Reduce` operators, and the positions of extremes.

use sardonyx_ir::{Op, OpKind};

use super::fold::Fold;
use super::reducer::Reducer;
use super::types::{is_real, widened};
use super::walk::is_walkable;
use super::{listed, misplaced, way};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    use OpKind::*;
    for kind in [ReduceSum, ReduceMean, ReduceProd, ReduceMax, ReduceMin, ReduceL1, ReduceSumSquare] {
        table.enter(kind, reduce).reads_on_host(&[1]).only_if(|node, _| can_reduce(node));
    }
    // Of integers, these are decomposed.
    for kind in [ReduceL2, ReduceLogSum, ReduceLogSumExp] {
        let entry = table.enter(kind, reduce).reads_on_host(&[1]);
        entry.only_if(|node, _| can_reduce(node) && node.dtype(0).is_some_and(is_real));
    }
    table.add(|op: &ops::ArgMax, setup| position(setup, op.axis, true, op.select_last_index));
    table.add(|op: &ops::ArgMin, setup| position(setup, op.axis, false, op.select_last_index));
}

fn can_reduce(node: NodeRef<'_>) -> bool {
    node.input(1).is_none() || is_walkable(node, 0)
}

fn reduce(setup: &mut Setup<'_>) -> Result<Box<dyn Emit>> {
    let dtype = setup.input_type(0)?;
    let (sum, mut centre) = (Fold::sum(dtype)?, None);
    let (fold, noop_with_empty_axes) = match &setup.node.get().op {
        Op::ReduceSum(op) => (sum, op.noop_with_empty_axes),
        Op::ReduceMean(op) => (Fold::mean(dtype)?, op.noop_with_empty_axes),
        Op::ReduceProd(op) => (Fold::product(dtype)?, op.noop_with_empty_axes),
        Op::ReduceMax(op) => (Fold::max(dtype)?, op.noop_with_empty_axes),
        Op::ReduceMin(op) => (Fold::min(dtype)?, op.noop_with_empty_axes),
        Op::ReduceL1(op) => (sum.of("maths::magnitude(x)"), op.noop_with_empty_axes),
        Op::ReduceSumSquare(op) => (sum.of("maths::times(x, x)"), op.noop_with_empty_axes),
        Op::ReduceL2(op) => (sum.of("x * x").finish("sqrt(total)"), op.noop_with_empty_axes),
        Op::ReduceLogSum(op) => (sum.finish("log(total)"), op.noop_with_empty_axes),
        Op::ReduceLogSumExp(op) => {
            // A finite shift, because subtracting an infinity from itself would give NaN.
            let shift = Fold::max(dtype)?.unrounded().finish("fabs(total) < INFINITE ? total : 0");
            centre = Some(Reducer::new(setup, &shift)?);
            (sum.of("exp(x - scope.centre)").finish("log(total) + scope.centre"), op.noop_with_empty_axes)
        }
        _ => return Err(misplaced(setup.node)),
    };
    let needs_elements = dtype.is_integer() && matches!(setup.node.op, Op::ReduceMean(_));
    let reducer = Reducer::new(setup, &fold)?;
    way("reduce", move |call| {
        let (x, y) = (call.input(0)?, call.output(0)?);
        let is_defined = !needs_elements || x.len() > 0;
        ensure!(is_defined, "integer division by zero: the mean is over no elements of {dtype}{:?}", x.shape);
        let axes =
            ops::reduced_axes(&listed(call, 1)?.unwrap_or_default(), noop_with_empty_axes, x.shape.len())?;
        let (reduced, mut centres) = (|axis: usize| axes[axis], None);
        if let Some(centre) = &centre {
            let shifts = call.scratch(widened(dtype), &y.shape)?;
            centre.run(call, centres.insert(shifts), &x, &reduced, None, &[])?;
        }
        reducer.run(call, &y, &x, &reduced, centres, &[])
    })
}

fn position(setup: &mut Setup<'_>, axis: i64, is_greatest: bool, is_last: bool) -> Result<Box<dyn Emit>> {
    let reducer = Reducer::new(setup, &Fold::position(setup.input_type(0)?, is_greatest, is_last))?;
    way("reduce", move |call| {
        let (x, y) = (call.input(0)?, call.output(0)?);
        let axis = ops::resolve_axis(axis, x.shape.len())?;
        reducer.run(call, &y, &x, &|other| other == axis, None, &[])
    })
}
