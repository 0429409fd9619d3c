//! `Det`, by Gaussian elimination with partial pivoting in `f64`.

use crate::prelude::*;
use crate::real::Real;

fn determinant(matrix: &mut [f64], side: usize) -> f64 {
    let mut product = 1.0;
    for k in 0..side {
        let magnitude = |row: &usize| matrix[row * side + k].abs();
        let best = (k..side).max_by(|a, b| magnitude(a).total_cmp(&magnitude(b))).unwrap_or(k);
        let (row, below) = matrix[k * side..].split_at_mut(side);
        if best != k {
            row.swap_with_slice(&mut below[(best - k - 1) * side..][..side]);
            product = -product;
        }
        product *= row[k];
        if row[k] != 0.0 {
            for other in below.chunks_exact_mut(side) {
                let factor = other[k] / row[k];
                other[k..].iter_mut().zip(&row[k..]).for_each(|(other, row)| *other -= factor * row);
            }
        }
    }
    product
}

impl Compute for ops::Det {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let side = x.shape()[x.rank() - 1];
        dispatch!(x.dtype(), T in floats => {
            let x = x.as_slice::<T>()?;
            cpu.pool.for_each_rows(outputs.slice::<T>(0)?, 1, side.saturating_pow(3), |first, y| {
                let mut matrix = filled(0.0, side * side);
                for (index, y) in (first..).zip(y) {
                    matrix.iter_mut().zip(&x[index * side * side..]).for_each(|(to, &from)| *to = from.wide());
                    *y = T::of(determinant(&mut matrix, side));
                }
            });
            Ok(())
        })
    }
}
