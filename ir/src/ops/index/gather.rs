//! Reading at indices.

use crate::ops::prelude::*;
use crate::ops::tracked::{Tracked, indexed_by};

operator! {
    /// Takes the slices along `axis` at each of the indices, which may count from the end.
    Gather(since 1, inputs 2..=2) { axis: i64 = 0 }
}

impl Operator for Gather {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (dims, indices) = (operands.shape(0)?, operands.shape(1)?);
        let axis = resolve_axis(self.axis, dims.len())?;
        Ok(dims[..axis].iter().chain(indices).chain(&dims[axis + 1..]).cloned().collect::<Shape>().into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let (input, indices) = (Tracked::of(operands, 0)?, Tracked::of(operands, 1)?);
        let axis = resolve_axis(self.axis, input.shape.len()).ok()?;
        let (length, inner) = (input.shape[axis], input.shape[axis + 1..].iter().product::<usize>());
        let mut taken = Vec::new();
        for row in 0..input.shape[..axis].iter().product() {
            for index in &indices.elements {
                let position = resolve_axis(index.as_i64()?, length).ok()?;
                taken.extend_from_slice(&input.elements[(row * length + position) * inner..][..inner]);
            }
        }
        Some(taken)
    }
}

/// Checks indices that each address one element along `axis`, and stand where that element does on the other axes.
pub(super) fn check_element_indices(dims: &[Dim], indices: &[Dim], axis: i64) -> Result<()> {
    let axis = resolve_axis(axis, dims.len())?;
    let fits = |k: usize| k == axis || !dims[k].is_less_than(&indices[k]);
    let all_fit = indices.len() == dims.len() && (0..dims.len()).all(fits);
    ensure!(all_fit, "indices of shape {indices:?} do not fit data of shape {dims:?} along axis {axis}");
    Ok(())
}

operator! {
    /// Takes one element along `axis` for each index.
    GatherElements(since 11, inputs 2..=2) { axis: i64 = 0 }
}

impl Operator for GatherElements {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let indices = operands.shape(1)?;
        if let Ok(dims) = operands.shape(0) {
            check_element_indices(dims, indices, self.axis)?;
        }
        Ok(indices.into())
    }
}

/// The shape of the slices that tuples of indices address, after `batch` axes that they share with the data.
pub(super) fn addressed_slices(operands: &Operands<'_>, batch: usize) -> Inferred<Shape> {
    let (dims, indices) = (operands.shape(0)?, operands.shape(1)?);
    let mismatch =
        || error!("indices of shape {indices:?} do not fit data of shape {dims:?} with {batch} batch axes");
    let (depth, tuples) =
        indices.split_last().filter(|(_, tuples)| tuples.len() >= batch).ok_or_else(mismatch)?;
    let rest = dims.get(batch + depth.as_usize().ok_or(Stop::Unknown)?..).ok_or_else(mismatch)?;
    let mut shape: Shape = tuples.iter().chain(rest).cloned().collect();
    for (dim, shared) in shape.iter_mut().zip(&dims[..batch]) {
        *dim = dim.unify(shared).ok_or_else(mismatch)?;
    }
    Ok(shape)
}

operator! {
    /// Takes the slice that each tuple on the indices' last axis addresses.
    GatherND(since 11, inputs 2..=2) { batch_dims: usize = 0 }
}

impl Operator for GatherND {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(addressed_slices(operands, self.batch_dims)?.into())
    }
}

operator! {
    /// Reverses the first so many steps of each sequence in a batch.
    ReverseSequence(since 10, inputs 2..=2) { batch_axis: usize = 1, time_axis: usize = 0 }
}

impl Operator for ReverseSequence {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let axes = [self.batch_axis, self.time_axis];
        ensure!(matches!(axes, [0, 1] | [1, 0]), Model, "the batch and time axes are {axes:?}, not 0 and 1");
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (dims, [lengths]) = (operands.shape(0)?, operands.dims(1)?);
        ensure!(dims.len() >= 2, "{dims:?} has no batch and time axes");
        unify("the numbers of sequences and of their lengths", &dims[self.batch_axis], &lengths)?;
        Ok(dims.into())
    }
}
