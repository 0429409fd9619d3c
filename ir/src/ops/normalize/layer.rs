//! Normalizations over the last axes.

use crate::ops::prelude::*;
use crate::ops::window::shared_float_type;

operator! {
    /// `(x - mean) / sqrt(variance + epsilon) * scale + bias` over the axes from `axis` on; then the mean and the
    /// reciprocal of that root.
    LayerNormalization(since 1, inputs 2..=3) { axis: i64 = -1, epsilon: f32 = 1e-5, stash_type: DType = DType::F32 }
}

operator! {
    /// `x / sqrt(mean(x * x) + epsilon) * scale` over the axes from `axis` on, in the type of the scale.
    RMSNormalization(since 23, inputs 2..=2) { axis: i64 = -1, epsilon: f32 = 1e-5, stash_type: DType = DType::F32 }
}

fn normalized_from(operands: &Operands<'_>, axis: i64) -> Inferred {
    let dims = operands.shape(0)?;
    let axis = resolve_axis(axis, dims.len())?;
    for (index, what) in [(1, "the scale"), (2, "the bias")] {
        if operands.has(index)
            && let Ok(parameter) = operands.shape(index)
        {
            check_broadcasts_to(what, parameter, dims)?;
        }
    }
    let statistics =
        || dims.iter().enumerate().map(|(k, dim)| if k < axis { dim.clone() } else { Dim::ONE }).collect();
    Ok(std::iter::once(Shape::from(dims)).chain((1..operands.output_count()).map(|_| statistics())).collect())
}

impl Operator for LayerNormalization {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        ensure!(
            self.stash_type.is_float(),
            Model,
            "`stash_type` is {}, not a floating-point type",
            self.stash_type
        );
        let mut types = shared_float_type(operands, 3)?;
        types.extend([self.stash_type.into(), self.stash_type.into()]);
        Ok(types)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        normalized_from(operands, self.axis)
    }
}

impl Operator for RMSNormalization {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        shared_float_type(operands, 1)?;
        let dtype = operands.dtype(1)?;
        ensure!(dtype.is_float(), "the scale is of type {dtype}, not a floating-point one");
        Ok([dtype.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        normalized_from(operands, self.axis)
    }
}
