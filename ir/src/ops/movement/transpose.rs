//! `Transpose`.

use crate::Lengths;
use crate::ops::prelude::*;
use crate::ops::tracked::{Tracked, unknown_dims};

operator! {
    /// Axis `k` of the result is axis `perm[k]` of the operand. By default the axes are reversed.
    Transpose(since 1, inputs 1..=1) { perm: Option<Vec<i64>> = None }
}

impl Transpose {
    /// The transposition with this permutation.
    pub fn new(permutation: &[usize]) -> Self {
        Self { perm: Some(permutation.iter().map(|&axis| axis as i64).collect()) }
    }

    /// The permutation for an operand of this rank.
    pub fn permutation(&self, rank: usize) -> Result<Lengths> {
        let Some(perm) = &self.perm else { return Ok((0..rank).rev().collect()) };
        ensure!(perm.len() == rank, "{perm:?} is not a permutation of {rank} axes");
        resolve_axes(perm, rank)
    }
}

impl Operator for Transpose {
    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let Some(dims) = operands.fact(0)?.dims() else {
            return Ok(unknown_dims(self.perm.as_ref().ok_or(Stop::Unknown)?.len()).into());
        };
        Ok(self.permutation(dims.len())?.iter().map(|&axis| dims[axis].clone()).collect::<Shape>().into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        let input = Tracked::of(operands, 0)?;
        let permutation = self.permutation(input.shape.len()).ok()?;
        input.rearranged(self, operands, &|at| {
            (0..at.len()).map(|axis| Some(at[permutation.iter().position(|&k| k == axis)?])).collect()
        })
    }
}
