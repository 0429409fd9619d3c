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
