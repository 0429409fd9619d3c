//! `Reshape`.

use crate::ops::prelude::*;
use crate::ops::tracked::{indexed_by, same_elements};

operator! {
    /// The same elements under another shape. One length may be -1, for whatever remains; unless `allowzero` is set,
    /// a 0 stands for the operand's length on the same axis.
    Reshape(since 1, inputs 2..=2) { allowzero: bool = false }
}

/// Whether `dim` is zero whenever `cause` is.
fn vanishes_with(dim: &Dim, cause: &Dim) -> bool {
    let scale = cause.terms().and_then(|terms| Some(terms.first()?.coefficient));
    scale.is_some_and(|scale| (dim * scale).div_exact(cause).is_some())
}

impl Reshape {
    /// The length that one entry of the target stands for; unknown for -1 and for what may turn out to be 0 or -1.
    fn length(&self, target: &[Dim], axis: usize, input: Option<&[Dim]>) -> Result<Dim> {
        let entry = &target[axis];
        let is_a_length = input.is_some_and(|dims| dims.iter().any(|dim| dim.same_as(entry)));
        if !is_a_length && !entry.is_non_negative() {
            ensure!(!entry.is_less_than(&Dim::from(-1)), "the shape {target:?} has a negative length");
            return Ok(Dim::UNKNOWN);
        }
        if self.allowzero || Dim::ZERO.is_less_than(entry) {
            return Ok(entry.clone());
        }
        let Some(input) = input else { return Ok(Dim::UNKNOWN) };
        // When the entries account for every element, a 0 that copies another length leaves too many, and the run
        // fails. The one exception, a tensor that is empty along a second axis as well, is taken as written.
        let accounts_for_all = || target.iter().product::<Dim>().same_as(&input.iter().product());
        Ok(match input.get(axis) {
            None if *entry == 0 => bail!("the shape {target:?} copies axis {axis}, which {input:?} lacks"),
            Some(copied) if *entry == 0 => copied.clone(),
            Some(copied) if !vanishes_with(copied, entry) && !accounts_for_all() => Dim::UNKNOWN,
            _ => entry.clone(),
        })
    }
}

impl Operator for Reshape {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        draft.attribute_to_input("shape", 1)
    }

    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        indexed_by(operands, &[1])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let (fact, target) = (operands.fact(0)?, operands.contents(1)?);
        let wildcards = target.iter().filter(|&entry| *entry == -1).count();
        ensure!(wildcards <= 1, "the shape {target:?} has more than one -1");
        let lengths = (0..target.len()).map(|axis| self.length(&target, axis, fact.dims()));
        let mut shape = lengths.collect::<Result<Shape>>()?;
        let Some(input) = fact.dims() else { return Ok(shape.into()) };
        let mismatch = || error!("cannot reshape {fact} to {target:?}");

        let mut open = (0..shape.len()).filter(|&axis| shape[axis].is_unknown());
        match (open.next(), open.next()) {
            (None, _) => {
                let (count, wanted) = (fact.element_count(), shape.iter().product::<Dim>());
                let overflows = wanted.is_unknown() && shape.iter().all(|dim| dim.as_i64().is_some());
                if overflows || count.differs_from(&wanted) {
                    return Err(mismatch().into());
                }
            }
            (Some(axis), None) if wildcards == 1 => {
                shape[axis] = remainder(input, &shape, axis).ok_or_else(mismatch)?;
            }
            (Some(axis), None) => {
                let others: Dim = shape.iter().filter(|dim| !dim.is_unknown()).product();
                if Dim::ZERO.is_less_than(&others) {
                    shape[axis] = remainder(input, &shape, axis).ok_or_else(mismatch)?;
                }
            }
            _ => {}
        }
        Ok(shape.into())
    }

    fn contents(&self, operands: &Operands<'_>) -> Option<Vec<Dim>> {
        same_elements(operands)
    }
}

/// The length of axis `open` that gives `shape` as many elements as `input`, if there can be one.
///
/// Axes that keep their length cancel first, so that an empty batch still determines the rest.
fn remainder(input: &[Dim], shape: &[Dim], open: usize) -> Option<Dim> {
    let changes = |&axis: &usize| !input.get(axis).zip(shape.get(axis)).is_some_and(|(a, b)| a.same_as(b));
    let count: Dim = (0..input.len()).filter(changes).map(|axis| &input[axis]).product();
    let others: Dim = (0..shape.len()).filter(changes).filter(|&k| k != open).map(|k| &shape[k]).product();
    match (count.div_exact(&others), count.as_i64(), others.as_i64()) {
        (Some(length), ..) => Some(length),
        (None, Some(_), _) if shape.iter().all(|dim| dim.symbols().is_empty()) => None,
        (None, Some(_), Some(_)) => Some(Dim::UNKNOWN),
        _ => Some(count.div_floor(others)),
    }
}
