//! `Shape` and `Size`.

use std::ops::Range;

use crate::ops::prelude::*;

operator! {
    /// The lengths of the axes from `start` up to `end`. ONNX calls it `Shape`.
    ShapeOf(ONNX "Shape", since 1, inputs 1..=1) { start: i64 = 0, end: Option<i64> = None }
}

impl ShapeOf {
    /// The axes that are measured of a tensor of this rank.
    pub fn axes(&self, rank: usize) -> Range<usize> {
        let rank = rank as i64;
        let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
        let start = clamp(self.start);
        start..clamp(self.end.unwrap_or(rank)).max(start)
    }
}

impl Operator for ShapeOf {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        operands.dtype(0).map(|_| smallvec![DType::I64.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let length = operands.fact(0)?.rank().map_or(Dim::UNKNOWN, |rank| self.axes(rank).len().into());
        Ok([length][..].into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let dims = operands.shape(0).ok()?;
        Some(dims[self.axes(dims.len())].to_vec())
    }
}

operator! {
    /// The number of elements.
    Size(since 1, inputs 1..=1)
}

impl Operator for Size {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        operands.dtype(0).map(|_| smallvec![DType::I64.into()])
    }

    fn shapes(&self, _: &Operands<'_>) -> Inferred {
        Ok(Shape::new().into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        Some(vec![operands.fact(0).ok()?.element_count()])
    }
}
