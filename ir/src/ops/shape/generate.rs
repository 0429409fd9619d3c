//! Tensors made from a shape or from bounds.

use crate::ops::prelude::*;
use crate::ops::tracked::{if_known, indexed_by};

operator! {
    /// A tensor of the given shape that repeats one `value`, by default an `f32` zero.
    ConstantOfShape(since 9, inputs 1..=1) { value: Option<Tensor> = None }
}

impl Operator for ConstantOfShape {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[0])?;
        let Some(value) = &self.value else { return Ok(smallvec![DType::F32.into()]) };
        ensure!(value.len() == 1, Model, "attribute `value` is {value}, but must have one element");
        Ok(smallvec![value.dtype().into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.contents(0)?[..].into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let count = operands.contents(0).ok()?.iter().product::<Dim>().as_usize()?;
        Some(vec![self.value.as_ref()?.to_i64().ok()?.into(); count])
    }
}

operator! {
    /// The numbers from `start` up to `limit` in steps of `delta`. Half-precision ones are computed as `stash_type`.
    Range(since 11, inputs 3..=3) { stash_type: DType = DType::F32 }
}

impl Range {
    fn integer_count(operands: &Operands<'_>) -> Result<Dim> {
        let (start, limit, delta) = (operands.scalar(0)?, operands.scalar(1)?, operands.scalar(2)?);
        ensure!(delta != 0, "the step of a range cannot be 0");
        let [Some(start), Some(limit), Some(delta)] = [&start, &limit, &delta].map(Dim::as_i64) else {
            return Ok((limit - start).div_ceil(delta).maximum(0));
        };
        let count = limit.abs_diff(start).div_ceil(delta.unsigned_abs());
        Ok(if (limit > start) == (delta > 0) { (count as usize).into() } else { Dim::ZERO })
    }

    fn float_count(operands: &Operands<'_>) -> Inferred<Dim> {
        let bound = |index| Ok::<_, Stop>(operands.constant(index)?.to_f64()?);
        let (start, limit, delta) = (bound(0)?, bound(1)?, bound(2)?);
        let span = limit - start;
        let span = if operands.dtype(0)? == DType::F64 { span } else { f64::from(span as f32) };
        let count = (span / delta).ceil();
        ensure!(count.is_finite(), "cannot count from {start} to {limit} in steps of {delta}");
        Ok((count as usize).into())
    }
}

impl Operator for Range {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let dtype = operands.common_dtype(0..3)?;
        ensure!(dtype.is_integer() || dtype.is_float(), "cannot make a range of {dtype}");
        let stash = self.stash_type;
        let is_valid = !dtype.is_half() || matches!(stash, DType::F32 | DType::F64);
        ensure!(is_valid, Unsupported, "attribute `stash_type` is {stash}, but must be f32 or f64");
        Ok(smallvec![dtype.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let count = if operands.dtype(0)?.is_integer() {
            Self::integer_count(operands)?
        } else {
            if_known(Self::float_count(operands))?.unwrap_or(Dim::UNKNOWN)
        };
        Ok([count][..].into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let (start, delta) = (operands.scalar(0).ok()?, operands.scalar(2).ok()?);
        Some((0..Self::integer_count(operands).ok()?.as_usize()?).map(|k| &start + &delta * k).collect())
    }
}
