//! `Unique`.

use std::cmp::Ordering;

use num_complex::{Complex32, Complex64};

use super::select::{candidates, choose};
use crate::movement::cells::around;
use crate::prelude::*;

/// A total order in which the two zeros are equal, and so are all NaNs, which come last.
fn total<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

type Comparison<'a> = Box<dyn Fn(usize, usize) -> Ordering + 'a>;

/// Compares the slices along `axis` at two positions, element by element.
fn comparison<'a, T: Element>(
    input: &'a Tensor,
    axis: usize,
    order: impl Fn(&T, &T) -> Ordering + 'a,
) -> Result<Comparison<'a>> {
    let (elements, [outer, length, inner]) = (input.as_slice::<T>()?, around(input.shape(), axis));
    Ok(Box::new(move |a, b| {
        let slice =
            |at: usize| (0..outer).flat_map(move |row| &elements[(row * length + at) * inner..][..inner]);
        slice(a)
            .zip(slice(b))
            .map(|(x, y)| order(x, y))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }))
}

impl Compute for ops::Unique {
    fn compute(&self, cpu: &Cpu, inputs: Inputs<'_>, outputs: &mut Outputs<'_>) -> Result<()> {
        let (input, axis) = candidates(inputs.tensor(0)?, self.axis)?;
        let compare = if matches!(input.dtype(), DType::Complex64 | DType::Complex128) {
            dispatch!(input.dtype(), T in [Complex32, Complex64] => {
                comparison(&input, axis, |a: &T, b| total(&a.re, &b.re).then(total(&a.im, &b.im)))
            })
        } else {
            dispatch!(input.dtype(), T in [f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, bool, String] => {
                comparison(&input, axis, total::<T>)
            })
        }?;
        // Each group begins with its first occurrence. A stable sort would allocate, and abort if it could not.
        let mut ascending: Vec<usize> = (0..input.shape()[axis]).into_vec();
        ascending.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
        let mut groups: Vec<&[usize]> = ascending.chunk_by(|&a, &b| compare(a, b).is_eq()).into_vec();
        if !self.sorted {
            groups.sort_unstable_by_key(|group| group[0]);
        }
        let mut inverse = filled(0i64, ascending.len());
        for (number, &group) in (0..).zip(&groups) {
            group.iter().for_each(|&position| inverse[position] = number);
        }
        let firsts = groups.iter().map(|group| group[0] as i64).into_vec();
        let counts = groups.iter().map(|group| group.len() as i64).into_vec();
        choose(cpu, &input, axis, &firsts, outputs)?;
        for (index, values) in (1..).zip([firsts, inverse, counts]) {
            outputs.set(index, Tensor::new(&[values.len()], values)?);
        }
        Ok(())
    }
}
