//! `RotaryEmbedding`.

use sardonyx_simd::attention::Rotary;

use super::attend::Operand;
use crate::prelude::*;

/// The cosines and sines for each token.
pub(super) struct Angles<'a> {
    tables: [&'a [f32]; 2],
    pairs: usize,
    /// Each token's row of the tables.
    rows: Vec<i64>,
    interleaved: bool,
}

/// Broadcasts `ids`, or else the numbers from 0, from `shape` to `[batch, positions]`.
pub(super) fn token_ids(shape: &[usize], ids: Option<&[i64]>, [batch, positions]: [usize; 2]) -> Vec<i64> {
    let index = |token: usize| token / positions % shape[0] * shape[1] + token % positions % shape[1];
    (0..batch * positions).map(index).map(|index| ids.map_or(index as i64, |ids| ids[index])).into_vec()
}

impl<'a> Angles<'a> {
    pub(super) fn new(cos: &'a Tensor, sin: &'a Tensor, rows: Vec<i64>, interleaved: bool) -> Result<Self> {
        let (pairs, tables) = (cos.shape()[cos.rank() - 1], [cos.as_slice()?, sin.as_slice()?]);
        let count = cos.len().min(sin.len()).checked_div(pairs).map_or(i64::MAX, |count| count as i64);
        if let Some(row) = rows.iter().find(|row| !(0..count).contains(row)) {
            bail!("position {row} is outside the {count} that the cosines and sines cover");
        }
        Ok(Self { tables, pairs, rows, interleaved })
    }

    fn rotate(&self, cpu: &Cpu, token: usize, head_size: usize, input: &[f32], output: &mut [f32]) {
        let [cos, sin] =
            self.tables.map(|table| &table[self.rows[token] as usize * self.pairs..][..self.pairs]);
        Rotary { head_size, interleaved: self.interleaved }.apply(cpu.isa, input, cos, sin, output);
    }

    /// Writes the rotated heads of `x` as `[batch, heads, positions, size]`.
    pub(super) fn rotate_heads(&self, cpu: &Cpu, x: Operand<'_>, output: &mut [f32]) {
        let [_, heads, positions, size] = x.sizes;
        cpu.pool.for_each_rows(output, size, 2 * size, |first, part| {
            for (index, output) in (first..).zip(part.chunks_exact_mut(size)) {
                let (item, head, position) =
                    (index / positions / heads, index / positions % heads, index % positions);
                self.rotate(cpu, item * positions + position, size, x.vector(item, head, position), output);
            }
        });
    }
}

impl Compute for ops::RotaryEmbedding {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (x, cos, output) = (inputs.tensor(0)?, inputs.tensor(1)?, outputs.slice(0)?);
        let (shape, values) = (x.shape(), x.as_slice()?);
        let ids = inputs.optional(3).map(Tensor::to_i64s).transpose()?;
        let rows = token_ids(
            inputs.optional(3).unwrap_or(cos).shape(),
            ids.as_deref(),
            [shape[0], shape[x.rank() - 2]],
        );
        let angles = Angles::new(cos, inputs.tensor(2)?, rows, self.interleaved)?;
        if let &[batch, heads, positions, size] = shape {
            angles.rotate_heads(cpu, Operand::heads_first(values, [batch, heads, positions, size]), output);
            return Ok(());
        }
        let width = shape[2];
        cpu.pool.for_each_rows(output, width, width, |first, part| {
            for (token, output) in (first..).zip(part.chunks_exact_mut(width)) {
                angles.rotate(cpu, token, width / self.num_heads, &values[token * width..][..width], output);
            }
        });
        Ok(())
    }
}
