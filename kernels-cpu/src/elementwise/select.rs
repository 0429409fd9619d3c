//! `Where` and `Clip`.

use sardonyx_simd::math::Unary;

use super::loops::{BLOCK, Spread};
use super::{Number, map};
use crate::prelude::*;

pub(super) fn register(table: &mut Table) {
    table.direct::<ops::Where>().takes_halves();
    table.direct::<ops::Clip>();
}

impl Compute for ops::Where {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (condition, yes, no, shape) =
            (inputs.tensor(0)?, inputs.tensor(1)?, inputs.tensor(2)?, outputs.shape(0)?);
        let condition = Spread::new(condition.as_bytes()?, condition.shape(), &shape);
        macro_rules! select {
            ($elements:expr, $output:expr, $choose:expr) => {{
                let sides = [
                    Spread::new($elements(yes)?, yes.shape(), &shape),
                    Spread::new($elements(no)?, no.shape(), &shape),
                ];
                select(cpu, &condition, &sides, $output, $choose);
            }};
            ($word:ty) => {
                select!(words, outputs.tensor(0)?.as_bytes_mut()?.as_chunks_mut().0, |holds, yes, no| {
                    // A mask, so that an unpredictable condition costs no branches.
                    let mask = <$word>::from(holds).wrapping_neg();
                    (<$word>::from_ne_bytes(*yes) & mask | <$word>::from_ne_bytes(*no) & !mask).to_ne_bytes()
                })
            };
        }
        match yes.dtype().size() {
            1 => select!(u8),
            2 => select!(u16),
            4 => select!(u32),
            8 => select!(u64),
            16 => select!(u128),
            _ => select!(Tensor::as_slice::<String>, outputs.slice(0)?, |holds, yes, no| if holds {
                yes
            } else {
                no
            }
            .clone()),
        }
        Ok(())
    }
}

fn words<const N: usize>(tensor: &Tensor) -> Result<&[[u8; N]]> {
    Ok(tensor.as_bytes()?.as_chunks().0)
}

fn select<T: Clone + Send + Sync>(
    cpu: &Cpu,
    condition: &Spread<'_, u8>,
    sides: &[Spread<'_, T>; 2],
    output: &mut [T],
    choose: impl Fn(bool, &T, &T) -> T + Sync,
) {
    cpu.pool.for_each_rows(output, 1, 2, |first, output| {
        let (mut condition, [mut yes, mut no]) = (condition.clone(), sides.clone());
        for (start, block) in (first..).step_by(BLOCK).zip(output.chunks_mut(BLOCK)) {
            let count = block.len();
            let sides = yes.read(start, count).iter().zip(no.read(start, count));
            for ((chosen, &holds), (yes, no)) in block.iter_mut().zip(condition.read(start, count)).zip(sides)
            {
                *chosen = choose(holds != 0, yes, no);
            }
        }
    });
}

impl Compute for ops::Clip {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        if x.dtype() == DType::F32
            && let (min, max) = bounds::<f32>(inputs)?
            && !(min.is_nan() || max.is_nan())
        {
            let x = x.as_slice()?;
            cpu.pool.for_each_rows(outputs.slice(0)?, 1, 1, |first, y| {
                Unary::Clip { min, max }.apply(cpu.isa, &x[first..][..y.len()], y);
            });
            return Ok(());
        }
        dispatch!(x.dtype(), T in numbers => {
            let (min, max) = bounds::<T>(inputs)?;
            map(cpu, x.as_slice::<T>()?, outputs.slice(0)?, |x| x.greater(min).lesser(max));
            Ok(())
        })
    }
}

fn bounds<T: Number>(inputs: Inputs<'_>) -> Result<(T, T)> {
    let bound =
        |index, default| inputs.optional_slice(index).map(|given| given.map_or(default, |given| given[0]));
    Ok((bound(1, T::LOWEST)?, bound(2, T::HIGHEST)?))
}
