//! Writing at indices.

use super::gather::{addressed_slices, check_element_indices};
use crate::ops::prelude::*;
use crate::ops::tracked::{if_known, indexed_by};

keywords! {
    /// How a scatter combines an element with the updates that address it.
    ScatterReduction { None = "none", Add = "add", Mul = "mul", Max = "max", Min = "min", Mean = "mean" }
}

fn scatter_types(operands: &Operands<'_>, reduction: ScatterReduction) -> Result<Types> {
    use ScatterReduction::{Add, Mean, Mul, None};
    let dtype = operands.common_dtype([0, 2])?;
    let is_defined = match dtype {
        DType::String => reduction == None,
        DType::Complex64 | DType::Complex128 => matches!(reduction, None | Add | Mul),
        DType::Bool => reduction != Mean,
        _ => true,
    };
    ensure!(is_defined, "the reduction {reduction:?} is not defined for {dtype}");
    indexed_by(operands, &[1])
}

fn check_updates(updates: &Fact, wanted: &[Dim]) -> Result<()> {
    let fit =
        |dims: &[Dim]| dims.len() == wanted.len() && !dims.iter().zip(wanted).any(|(a, b)| a.differs_from(b));
    ensure!(updates.dims().is_none_or(fit), "the updates are {updates}, but must have shape {wanted:?}");
    Ok(())
}

operator! {
    /// A copy of the data with one element along `axis` updated for each index.
    ScatterElements(since 11, inputs 3..=3) { axis: i64 = 0, reduction: ScatterReduction = ScatterReduction::None }
}

impl Operator for ScatterElements {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        scatter_types(operands, self.reduction)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        if let Ok(indices) = operands.shape(1) {
            check_element_indices(dims, indices, self.axis)?;
            check_updates(operands.fact(2)?, indices)?;
        }
        Ok(dims.into())
    }
}

operator! {
    /// The earlier name of [`ScatterElements`], which it becomes at import.
    Scatter(since 9, inputs 3..=3) { axis: i64 = 0 }
}

impl Scatter {
    fn renamed(&self) -> ScatterElements {
        ScatterElements { axis: self.axis, ..ScatterElements::default() }
    }
}

impl Operator for Scatter {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        draft.kind = OpKind::ScatterElements;
        Ok(())
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        self.renamed().types(operands)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        self.renamed().shapes(operands)
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        Ok(vec![graph.apply(self.renamed(), node.inputs.iter().copied())?])
    }
}

operator! {
    /// A copy of the data with the slice updated that each tuple on the indices' last axis addresses.
    ScatterND(since 11, inputs 3..=3) { reduction: ScatterReduction = ScatterReduction::None }
}

impl Operator for ScatterND {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        scatter_types(operands, self.reduction)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        if let Some(slices) = if_known(addressed_slices(operands, 0))? {
            check_updates(operands.fact(2)?, &slices)?;
        }
        Ok(operands.shape(0)?.into())
    }
}

keywords! {
    /// Whether the writes of a [`TensorScatter`] wrap round at the end of the cache.
    CacheWriteMode { Linear = "linear", Circular = "circular" }
}

operator! {
    /// A copy of a cache with new steps written along `axis`, from an index of its own for each item of the batch.
    TensorScatter(since 24, inputs 2..=3) { axis: i64 = -2, mode: CacheWriteMode = CacheWriteMode::Linear }
}

impl Operator for TensorScatter {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        operands.common_dtype(0..2)?;
        indexed_by(operands, &[2])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let dims = operands.shape(0)?;
        let axis = resolve_axis(self.axis, dims.len())?;
        ensure!(axis > 0, "axis {} of {dims:?} is the batch, not the sequence", self.axis);
        if let Ok(update) = operands.shape(1) {
            let clashes = |k: usize| {
                if k == axis { dims[k].is_less_than(&update[k]) } else { dims[k].differs_from(&update[k]) }
            };
            let fits = update.len() == dims.len() && !(0..dims.len()).any(clashes);
            ensure!(
                fits,
                "an update of shape {update:?} does not fit a cache of shape {dims:?} along axis {axis}"
            );
        }
        if operands.has(2) {
            let [indices] = operands.dims(2)?;
            unify("the batch size and the number of write indices", &dims[0], &indices)?;
        }
        Ok(dims.into())
    }
}
