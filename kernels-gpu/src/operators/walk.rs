//! The structs of `walk.h`, by which a kernel finds where an element lies.

use super::types::rank;
use crate::prelude::*;

pub(super) const HEADER: &str = super::kernel!("walk.h");

/// The axes that a [`Walk`] can have.
pub(super) const MOST_AXES: usize = 8;

/// The bytes of the widest load.
const WIDEST_UNIT: usize = 16;

/// Whether an input is known to have no more axes than a walk.
pub(super) fn is_walkable(node: NodeRef<'_>, input: usize) -> bool {
    rank(node, input).is_some_and(|rank| rank <= MOST_AXES)
}

/// How many elements can move as one unit, if all these counts of elements must be whole units.
pub(super) fn unit_elements(dtype: DType, counts: impl IntoIterator<Item = usize>) -> usize {
    1 << counts.into_iter().fold(WIDEST_UNIT / dtype.size(), |bits, count| bits | count).trailing_zeros()
}

/// Divides by a number. Nothing is divided by the length of an empty axis, so 0 counts as 1.
struct Reciprocal(usize);

impl Reciprocal {
    fn multiplier_and_shift(&self) -> [u64; 2] {
        let divisor = self.0.max(1) as u128;
        let power = divisor.next_power_of_two();
        [(((power - divisor) << 64) / divisor + 1) as u64, power.ilog2().into()]
    }
}

impl Argument for Reciprocal {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.multiplier_and_shift());
    }
}

pub(super) struct Divisor(pub(super) usize);

impl Argument for Divisor {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&self.0).push(&Reciprocal(self.0));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Axis {
    pub(super) length: usize,
    pub(super) stride: isize,
}

impl Axis {
    pub(super) fn new(length: usize, stride: usize) -> Self {
        Self { length, stride: stride as isize }
    }
}

/// The axes of a row-major tensor.
pub(super) fn dense(shape: &[usize]) -> Vec<Axis> {
    let axis = |k: usize| {
        Axis::new(shape[k], shape[k + 1..].iter().fold(1, |all, &length| length.wrapping_mul(all)))
    };
    (0..shape.len()).map(axis).collect()
}

/// The axes of `target`, with the strides of a row-major tensor that broadcasts to it.
pub(super) fn broadcast(shape: &[usize], target: &[usize]) -> Vec<Axis> {
    let mut axes: Vec<_> = target.iter().map(|&length| Axis::new(length, 0)).collect();
    for (axis, own) in axes.iter_mut().rev().zip(dense(shape).iter().rev()).filter(|(_, own)| own.length != 1)
    {
        axis.stride = own.stride;
    }
    axes
}

/// The fewest axes that visit the same offsets.
pub(super) fn collapsed(axes: impl IntoIterator<Item = Axis>) -> Vec<Axis> {
    let mut kept = Vec::<Axis>::new();
    for axis in axes.into_iter().filter(|axis| axis.length != 1) {
        match kept.last_mut() {
            Some(outer) if outer.stride == axis.stride.wrapping_mul(axis.length as isize) => {
                *outer = Axis { length: outer.length.wrapping_mul(axis.length), ..axis };
            }
            _ => kept.push(axis),
        }
    }
    kept
}

/// The offsets that some axes visit in row-major order.
#[derive(Clone)]
pub(super) struct Walk(Vec<Axis>);

impl Walk {
    pub(super) fn new(axes: impl IntoIterator<Item = Axis>) -> Result<Self> {
        let axes = collapsed(axes);
        ensure!(axes.len() <= MOST_AXES, Internal, "a GPU kernel cannot walk {} axes", axes.len());
        Ok(Self(axes))
    }

    pub(super) fn innermost(&self) -> Axis {
        self.0.last().copied().unwrap_or(Axis::new(1, 0))
    }

    pub(super) fn rank(&self) -> usize {
        self.0.len()
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|axis| axis.length).product()
    }

    pub(super) fn offset(&self, index: usize) -> isize {
        let step = |(rest, offset): (usize, isize), axis: &Axis| {
            (rest / axis.length, offset + (rest % axis.length) as isize * axis.stride)
        };
        self.0.iter().rev().fold((index, 0), step).1
    }
}

impl Argument for Walk {
    fn append_to(&self, arguments: &mut Arguments) {
        arguments.push(&(self.innermost().stride as i64)).push(&self.rank().saturating_sub(1));
        let mut turns = self.0.windows(2).rev().map(|pair| {
            let (outer, inner) = (pair[0], pair[1]);
            (inner.length, outer.stride.wrapping_sub(inner.stride.wrapping_mul(inner.length as isize)))
        });
        for _ in 1..MOST_AXES {
            let (length, jump) = turns.next().unwrap_or((1, 0));
            arguments.push(&Reciprocal(length)).push(&(jump as i64));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reciprocal_divides_exactly_up_to_the_largest_index() {
        let most = i64::MAX as u64;
        for divisor in [1, 2, 3, 7, 641, (1 << 31) - 1, 1 << 32, (1 << 32) + 1, (1 << 62) + 1, most] {
            let [multiplier, shift] = Reciprocal(divisor as usize).multiplier_and_shift();
            let last_multiple = most / divisor * divisor;
            for number in [0, 1, divisor - 1, divisor, 1 << 32, last_multiple - 1, last_multiple, most] {
                let high = ((u128::from(number) * u128::from(multiplier)) >> 64) as u64;
                assert_eq!((high + number) >> shift, number / divisor, "{number} / {divisor}");
            }
        }
    }

    #[test]
    fn neighbours_that_broadcast_alike_collapse() {
        let axes = collapsed(broadcast(&[5, 1, 1, 1], &[2, 3, 5, 4, 1, 6]));
        assert_eq!(axes, [Axis::new(6, 0), Axis::new(5, 1), Axis::new(24, 0)]);
    }
}
