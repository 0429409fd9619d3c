//! Taking slices out of tensors and stacking them, for loops.

use sardonyx_ir::ops::resolve_axis;
use sardonyx_ir::{DType, Fact, Lengths, Result, Tensor, ensure, error};

/// Copies `count` runs of `length` elements. Each side is a first position and the step from one run to the next.
fn copy_runs(
    (source, from, source_step): (&Tensor, usize, usize),
    (target, to, target_step): (&mut Tensor, usize, usize),
    count: usize,
    length: usize,
) -> Result<()> {
    fn copy<T: Clone>(
        source: &[T],
        target: &mut [T],
        runs: impl Iterator<Item = (usize, usize)>,
        length: usize,
    ) {
        runs.for_each(|(from, to)| target[to..][..length].clone_from_slice(&source[from..][..length]));
    }
    let width = source.dtype().size().max(1);
    let runs = (0..count).map(|run| ((from + run * source_step) * width, (to + run * target_step) * width));
    if source.dtype() == DType::String {
        copy::<String>(source.as_slice()?, target.as_mut_slice()?, runs, length);
    } else {
        copy(source.as_bytes()?, target.as_bytes_mut()?, runs, length * width);
    }
    Ok(())
}

/// The numbers of elements before and after a position in a shape.
fn around(shape: &[usize], position: usize) -> (usize, usize) {
    (shape[..position].iter().product(), shape[position..].iter().product())
}

/// The length of an axis that may count from the end.
pub(super) fn length(tensor: &Tensor, axis: i64) -> Result<usize> {
    Ok(tensor.shape()[resolve_axis(axis, tensor.rank())?])
}

/// The slice at `index` of an axis, without that axis.
pub(super) fn take(tensor: &Tensor, axis: i64, index: usize) -> Result<Tensor> {
    let (axis, mut shape) = (resolve_axis(axis, tensor.rank())?, Lengths::from(tensor.shape()));
    let rows = shape.remove(axis);
    ensure!(index < rows, "{tensor} has no slice {index} along axis {axis}");
    let (outer, inner) = around(&shape, axis);
    if outer == 1 {
        return tensor.part(index * inner, &shape);
    }
    let mut row = Tensor::zeros(tensor.dtype(), &shape)?;
    copy_runs((tensor, index * inner, rows * inner), (&mut row, 0, inner), outer, inner)?;
    Ok(row)
}

/// The rows along a new axis of `length` positions, of which those past the rows are zeros.
///
/// When there are no rows, `fact` gives their type and shape, with zero for a dimension that is not fixed.
pub(super) fn stack(rows: &[Tensor], axis: i64, length: usize, fact: Option<&Fact>) -> Result<Tensor> {
    let (dtype, mut shape) = match (rows.first(), fact) {
        (Some(first), _) => (first.dtype(), Lengths::from(first.shape())),
        (None, Some(fact)) => {
            let dims = fact.dims().unwrap_or_default();
            (fact.ty.dtype()?, dims.iter().map(|dim| dim.as_usize().unwrap_or(0)).collect())
        }
        (None, None) => return Err(error!("there are no rows to stack")),
    };
    let axis = resolve_axis(axis, shape.len() + 1)?;
    let (outer, inner) = around(&shape, axis);
    shape.insert(axis, length);
    let mut stacked = Tensor::zeros(dtype, &shape)?;
    for (index, row) in rows.iter().enumerate() {
        let first = &rows[0];
        ensure!(
            row.shape() == first.shape(),
            "trip {index} gives {row} to stack, but the first gave {first}"
        );
        copy_runs((row, 0, inner), (&mut stacked, index * inner, length * inner), outer, inner)?;
    }
    Ok(stacked)
}
