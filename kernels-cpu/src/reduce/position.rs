//! The position of the extreme element of each lane: a fold finds its value, and a second pass finds it again.

use super::{Fold, Folded, Lanes};
use crate::prelude::*;

/// The elements that are compared at once, without a branch between them.
const GROUP: usize = 32;

fn positions<T: Folded>(cpu: &Cpu, fold: Fold, input: &[T], lanes: Lanes, last: bool, positions: &mut [i64]) {
    // If there is a NaN, the extreme is one.
    let matches = |x: T, extreme: T| (x == extreme) | x.is_nan();
    if lanes.inner == 1 {
        return cpu.pool.for_each_rows(positions, 1, 2 * lanes.length, |first, positions| {
            for (position, row) in
                positions.iter_mut().zip(input[first * lanes.length..].chunks_exact(lanes.length))
            {
                let extreme = T::fold_row(cpu.isa, fold, row);
                let has_it = |group: &[T]| group.iter().fold(false, |found, &x| found | matches(x, extreme));
                let start = find(row.chunks(GROUP), last, has_it) * GROUP;
                *position =
                    (start + find(row[start..].iter().take(GROUP), last, |&x| matches(x, extreme))) as i64;
            }
        });
    }
    let mut extremes = filled(T::ZERO, positions.len());
    fold.lanes(cpu, input, lanes, &mut extremes);
    cpu.pool.for_each_rows(positions, 1, lanes.length, |first, positions| {
        for (lane, positions) in lanes.runs(first, positions) {
            // The match that is wanted is the last to be written.
            for step in (0..lanes.length).map(|step| if last { step } else { lanes.length - 1 - step }) {
                let row = input[lanes.start(lane) + step * lanes.inner..].iter().zip(&extremes[lane..]);
                for (position, (&x, &extreme)) in positions.iter_mut().zip(row) {
                    *position = if matches(x, extreme) { step as i64 } else { *position };
                }
            }
        }
    });
}

fn find<I: DoubleEndedIterator + ExactSizeIterator>(
    mut items: I,
    last: bool,
    test: impl Fn(I::Item) -> bool,
) -> usize {
    if last { items.rposition(test) } else { items.position(test) }.unwrap_or(0)
}

macro_rules! extremes {
    ($($name:ident $fold:ident),*) => {$(
        impl Compute for ops::$name {
            fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
                let x = inputs.tensor(0)?;
                let lanes = Lanes::along(self.axis, x.shape())?;
                dispatch!(x.dtype(), T in numbers => {
                    positions::<T>(cpu, Fold::$fold, x.as_slice()?, lanes, self.select_last_index, outputs.slice(0)?);
                    Ok(())
                })
            }
        }
    )*};
}

extremes!(ArgMax Max, ArgMin Min);

impl Compute for ops::Hardmax {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let x = inputs.tensor(0)?;
        let lanes = Lanes::along(self.axis, x.shape())?;
        let mut winners = filled(0, x.len() / lanes.length);
        dispatch!(x.dtype(), T in floats => {
            positions::<T>(cpu, Fold::Max, x.as_slice()?, lanes, false, &mut winners);
            let output = outputs.slice::<T>(0)?;
            output.fill(0.0);
            for (lane, &step) in winners.iter().enumerate() {
                output[lanes.start(lane) + step as usize * lanes.inner] = 1.0;
            }
            Ok(())
        })
    }
}
