//! From keys to positions, and from positions to values.

use rustc_hash::FxHashMap;

use crate::prelude::*;

/// The position of a key that is not there.
pub(super) const ABSENT: usize = usize::MAX;
const LOOKUP_COST: usize = 32;

/// Where each key is in a list; the last place, if it is repeated.
pub(super) enum Index {
    Text(FxHashMap<String, usize>),
    Numbers(FxHashMap<i64, usize>),
}

/// Integers that are equal just when the numbers are, or both are NaN.
fn codes(numbers: &Tensor) -> Result<Vec<i64>> {
    if !numbers.dtype().is_float() {
        return numbers.to_i64s();
    }
    let code = |x: f64| if x.is_nan() { -1 } else { (x + 0.0).to_bits() as i64 };
    Ok(numbers.to_f64s()?.into_iter().map(code).into_vec())
}

impl Index {
    pub(super) fn of(keys: &Tensor) -> Result<Self> {
        Ok(match keys.dtype() {
            DType::String => Self::Text(keys.as_slice::<String>()?.iter().cloned().zip(0..).collect()),
            _ => Self::Numbers(codes(keys)?.into_iter().zip(0..).collect()),
        })
    }

    /// The position of each element of a tensor of the keys' type.
    pub(super) fn find(&self, cpu: &Cpu, wanted: &Tensor) -> Result<Vec<usize>> {
        fn find<K: std::hash::Hash + Eq + Sync>(
            cpu: &Cpu,
            map: &FxHashMap<K, usize>,
            keys: &[K],
        ) -> Vec<usize> {
            let mut positions = filled(ABSENT, keys.len());
            cpu.pool.for_each_rows(&mut positions, 1, LOOKUP_COST, |first, part| {
                for (position, key) in part.iter_mut().zip(&keys[first..]) {
                    *position = map.get(key).copied().unwrap_or(ABSENT);
                }
            });
            positions
        }
        Ok(match self {
            Self::Text(map) => find(cpu, map, wanted.as_slice()?),
            Self::Numbers(map) => find(cpu, map, &codes(wanted)?),
        })
    }
}

/// Fills `output` with the `values` at `positions`, and with `default` for those that are absent.
pub(super) fn pick(
    values: &Tensor,
    default: &Tensor,
    positions: &[usize],
    output: &mut Tensor,
) -> Result<()> {
    dispatch!(values.dtype(), T in [String, f32, f64, i16, i32, i64] => {
        let (values, default) = (values.as_slice::<T>()?, &default.as_slice::<T>()?[0]);
        for (element, &position) in output.as_mut_slice::<T>()?.iter_mut().zip(positions) {
            element.clone_from(values.get(position).unwrap_or(default));
        }
        Ok(())
    })
}
