//! `Concat` and `Split`.

use crate::ops::prelude::*;
use crate::ops::tracked::{Tracked, if_known, indexed_by};

operator! {
    /// Joins tensors along an axis.
    Concat(since 1, inputs 1..) { axis: i64 }
}

impl Concat {
    /// The shape of tensors of these shapes once joined. Those of unknown rank are `None`.
    fn joined<'a>(&self, shapes: impl Iterator<Item = Option<&'a [Dim]>> + Clone) -> Inferred<Shape> {
        let first = shapes.clone().flatten().next().ok_or(Stop::Unknown)?;
        let axis = resolve_axis(self.axis, first.len())?;
        let mut joined = Shape::from(first);
        for dims in shapes.clone().flatten() {
            let mismatch = || error!("cannot join {first:?} and {dims:?} along axis {axis}");
            if dims.len() != first.len() {
                return Err(mismatch().into());
            }
            for k in (0..dims.len()).filter(|&k| k != axis) {
                joined[k] = joined[k].unify(&dims[k]).ok_or_else(mismatch)?;
            }
        }
        joined[axis] = shapes.map(|dims| dims.map_or(Dim::UNKNOWN, |dims| dims[axis].clone())).sum();
        Ok(joined)
    }
}

impl Operator for Concat {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        if draft.opset < 4 {
            draft.default_to("axis", 1i64);
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        (0..operands.count()).try_for_each(|index| operands.fact(index).map(drop))?;
        Ok(smallvec![operands.common_dtype(0..operands.count())?.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(self.joined((0..operands.count()).map(|index| operands.shape(index).ok()))?.into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let parts: Vec<_> = (0..operands.count()).map(|k| Tracked::of(operands, k)).collect::<Option<_>>()?;
        let axis = resolve_axis(self.axis, parts[0].shape.len()).ok()?;
        let mut joined = Vec::new();
        for row in 0..parts[0].shape[..axis].iter().product() {
            for part in &parts {
                let length: usize = part.shape[axis..].iter().product();
                joined.extend_from_slice(&part.elements[row * length..][..length]);
            }
        }
        Some(joined)
    }
}

operator! {
    /// Cuts a tensor along an axis: into the given lengths, or else evenly with what is left over last.
    Split(since 1, inputs 1..=2) { axis: i64 = 0, num_outputs: Option<usize> = None }
}

/// Checks that parts of these lengths make up an axis.
fn check_parts(lengths: &[Dim], total: &Dim) -> Result<()> {
    let fit = !lengths.iter().any(|length| length.is_less_than(&Dim::ZERO))
        && !lengths.iter().sum::<Dim>().differs_from(total)
        && lengths.iter().filter_map(Dim::as_i64).try_fold(0, i64::checked_add).is_some();
    ensure!(fit, "cannot split an axis of length {total} into {lengths:?}");
    Ok(())
}

impl Operator for Split {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        // The first version takes the lengths in the type of the data.
        if let (1, Ok(lengths)) = (draft.opset, draft.required(1))
            && let Some(lengths) = draft.graph.fact(lengths).constant()
        {
            draft.set("split", lengths.to_f64s()?.into_iter().map(|x| x as i64).collect::<Vec<_>>());
        }
        draft.attribute_to_input("split", 1)?;
        if draft.required(1).is_err() {
            draft.default_to("num_outputs", draft.outputs);
        }
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let count = operands.output_count();
        if let Some(stated) = self.num_outputs {
            ensure!(stated == count, Model, "`num_outputs` is {stated}, but the node has {count} outputs");
        }
        Ok(smallvec![indexed_by(operands, &[1])?.remove(0); count])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (dims, count) = (operands.shape(0)?, operands.output_count());
        let axis = resolve_axis(self.axis, dims.len())?;
        let total = &dims[axis];
        let lengths = if operands.has(1) {
            if_known(operands.contents(1))?.map_or_else(|| vec![Dim::UNKNOWN; count], Into::into)
        } else {
            let full = total.div_ceil(count);
            (0..count).map(|k| (total - &full * k).minimum(&full).maximum(0)).collect()
        };
        ensure!(lengths.len() == count, "the lengths {lengths:?} are not for {count} outputs");
        check_parts(&lengths, total)?;
        let part = |length: Dim| {
            let mut shape = Shape::from(dims);
            shape[axis] = length;
            shape
        };
        Ok(lengths.into_iter().map(part).collect())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        Tracked::of(operands, 0)?.rearranged(self, operands, &|at| Some(at.into()))
    }
}
