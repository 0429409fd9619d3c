//! `MatMulInteger`, on the integer matrix product.

use std::borrow::Cow;

use sardonyx_simd::integer::{Activations, Bytes, IntegerOutput, IntegerWeights};

use super::bytes::{bytes, zero_points};
use crate::arrange::broadcast_position;
use crate::prelude::*;
use crate::product::out_of_memory;

const WEIGHTS: [usize; 2] = [1, 3];

/// The axes before the last two.
fn batch(shape: &[usize]) -> &[usize] {
    &shape[..shape.len().saturating_sub(2)]
}

/// Of the zero points of a batch of matrices, those for the product at `position` of `products`.
fn zero_points_at(all: Option<&Tensor>, position: usize, products: &[usize]) -> Result<Vec<i32>> {
    let Some(all) = all else { return zero_points(None) };
    let count = all.shape()[batch(all.shape()).len()..].iter().product();
    zero_points(Some(
        &all.part(broadcast_position(position, products, batch(all.shape())) * count, &[count])?,
    ))
}

struct Right {
    weights: IntegerWeights,
    shape: [usize; 2],
}

impl Right {
    /// Packs the matrix for the product at `position` of `products`.
    fn new(
        cpu: &Cpu,
        b: &Tensor,
        zeros: Option<&Tensor>,
        position: usize,
        products: &[usize],
    ) -> Result<Self> {
        let shape = match *b.shape() {
            [.., depth, columns] => [depth, columns],
            _ => [b.len(), 1],
        };
        let (all, len) = (bytes(b)?, shape[0] * shape[1]);
        let values = &all.values[broadcast_position(position, products, batch(b.shape())) * len..][..len];
        let zeros = zero_points_at(zeros, position, products)?;
        let weights = IntegerWeights::matrix(cpu, Bytes { values, ..all }, shape, &zeros);
        Ok(Self { weights: weights.map_err(out_of_memory)?, shape })
    }

    /// There is one zero point, or one for each row.
    fn multiply(&self, cpu: &Cpu, bytes: Bytes<'_>, zero_points: &[i32], sums: &mut [i32]) {
        let [depth, columns] = self.shape;
        let run = |bytes: Bytes<'_>, zero_point, sums: &mut [i32]| {
            let a = Activations { bytes, zero_point };
            self.weights.multiply(cpu, sums.len() / columns, a, IntegerOutput::Sums(sums));
        };
        if let [zero_point] = *zero_points {
            return run(bytes, zero_point, sums);
        }
        let mut totals = filled(0, columns);
        run(Bytes { values: &filled(1, depth), signed: false }, 0, &mut totals);
        run(bytes, 0, sums);
        for (sums, zero_point) in sums.chunks_exact_mut(columns).zip(zero_points) {
            for (sum, total) in sums.iter_mut().zip(&totals) {
                *sum = sum.wrapping_sub(total.wrapping_mul(*zero_point));
            }
        }
    }
}

/// Holds the right operand if that is one constant matrix.
struct Product(Option<Right>);

pub(super) fn compile(_: &ops::MatMulInteger, node: NodeRef<'_>, cpu: &Cpu) -> Result<Box<dyn Compute>> {
    let b = node.constant(1).filter(|b| b.rank() == 2 && !b.is_empty() && super::are_fixed(node, WEIGHTS));
    Ok(Box::new(Product(b.map(|b| Right::new(cpu, b, node.constant(3), 0, &[])).transpose()?)))
}

impl Compute for Product {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (a, a_zeros, shape) = (inputs.tensor(0)?, inputs.optional(2), outputs.shape(0)?);
        let sums = outputs.slice::<i32>(0)?;
        if a.is_empty() {
            sums.fill(0);
            return Ok(());
        }
        let (all, b_rank) = (bytes(a)?, inputs.optional(1).map_or(2, Tensor::rank));
        // A batch that shares its right operand and its zero point is one tall matrix.
        let is_tall = b_rank <= 2 && a_zeros.is_none_or(|zeros| zeros.len() == 1);
        let products = if is_tall { &[] } else { &shape[..a.rank().max(b_rank).saturating_sub(2)] };
        let a_batch = if is_tall { &[] } else { batch(a.shape()) };
        let (len, count) = (a.len() / a_batch.iter().product::<usize>(), products.iter().product::<usize>());
        let each = sums.len() / count;
        for (position, sums) in sums.chunks_exact_mut(each).enumerate() {
            let right = match &self.0 {
                Some(right) => right,
                None => &Right::new(cpu, inputs.tensor(1)?, inputs.optional(3), position, products)?,
            };
            let values = &all.values[broadcast_position(position, products, a_batch) * len..][..len];
            let zeros = zero_points_at(a_zeros, position, products)?;
            right.multiply(cpu, Bytes { values, ..all }, &zeros, sums);
        }
        Ok(())
    }

    fn name(&self) -> Cow<'static, str> {
        if self.0.is_some() { "packed integer GEMM" } else { "integer GEMM" }.into()
    }

    fn absorbs(&self, input: usize) -> bool {
        self.0.is_some() && WEIGHTS.contains(&input)
    }

    fn weight_bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |right| right.weights.bytes())
    }
}
