//! Two moves or casts in a row that one can do.

use OpKind::*;
use sardonyx_ir::Lengths;

use super::shapes::{reshaped, wildcard_of};
use crate::prelude::*;

/// Keeps the flattening of nested concatenations linear.
const CONCAT_LIMIT: usize = 64;

pub(super) fn rules() -> Vec<Rule> {
    vec![
        transposes(),
        undone_transpose(),
        views(),
        casts(),
        slices(),
        Rule::new("concat-chain", op(Concat, []), concats),
        rejoined(),
    ]
}

/// A transposition that moves only axes of length one is a change of shape, which copies nothing.
pub(super) fn finishing_rules() -> Vec<Rule> {
    let x = any();
    vec![Rule::new("unit-transpose", op(Transpose, [x]), move |found| {
        if moves_elements(found.dims(found.output())?, &permutation_of(found.root())?) {
            return None;
        }
        let value = reshaped(found, found[x], None)?;
        found.replace_by(value)
    })]
}

/// The permutation of a `Transpose`.
pub(crate) fn permutation_of(node: NodeRef<'_>) -> Option<Lengths> {
    let Op::Transpose(transpose) = &node.op else { return None };
    transpose.permutation(node.graph().fact(node.output()).rank()?).ok()
}

/// Whether the transposition that gives a result of shape `dims` changes the order of the elements.
pub(super) fn moves_elements(dims: &[Dim], permutation: &[usize]) -> bool {
    !permutation.iter().zip(dims).filter(|(_, dim)| **dim != 1).map(|(axis, _)| axis).is_sorted()
}

fn transposes() -> Rule {
    let x = any();
    let inner = op(Transpose, [x]);
    Rule::new("transpose-chain", op(Transpose, [inner]), move |found| {
        let (first, second) = (permutation_of(found.node(inner)?)?, permutation_of(found.root())?);
        let both: Lengths = second.iter().map(|&axis| first.get(axis).copied()).collect::<Option<_>>()?;
        if both.is_sorted() { found.replace_by(x) } else { found.replace(ops::Transpose::new(&both), [x]) }
    })
}

/// Two transpositions that cancel, although a reshape between them merges axes.
fn undone_transpose() -> Rule {
    let x = any();
    let inner = op(Transpose, [x]);
    let merged = op(Reshape, [inner]);
    Rule::new("undone-transpose", op(Transpose, [merged]), move |found| {
        let (first, second) = (permutation_of(found.node(inner)?)?, permutation_of(found.root())?);
        // The axes of `x` that make up each merged one.
        let (mut axes, mut groups) = (first.iter().copied().zip(found.dims(inner)?), Vec::new());
        for length in found.dims(merged)? {
            let (mut group, mut product) = (Lengths::new(), Dim::ONE);
            while !product.same_as(length) {
                let (axis, dim) = axes.next()?;
                group.extend((*dim != 1).then_some(axis));
                product = product * dim;
            }
            groups.push(group);
        }
        if !axes.all(|(_, dim)| *dim == 1) || !second.iter().flat_map(|&axis| &groups[axis]).is_sorted() {
            return None;
        }
        let value = reshaped(found, found[x], None)?;
        found.replace_by(value)
    })
}

fn views() -> Rule {
    let view_of = |x| either([Reshape, Flatten, Squeeze, Unsqueeze].map(|kind| op(kind, [x])));
    let x = any();
    Rule::new("reshape-chain", view_of(view_of(x)), move |found| {
        let root = found.root();
        if let Op::Reshape(reshape) = &root.op
            && let Some(target) = root.fact(1)?.contents()
            && (reshape.allowzero || target.iter().all(|entry| entry.differs_from(&Dim::ZERO)))
            && !found.has_output_shape(x)
        {
            return found.replace(root.op.clone(), [Some(found[x]), root.input(1)]);
        }
        let value = reshaped(found, found[x], wildcard_of(root))?;
        found.replace_by(value)
    })
}

/// The bits of the significand and of the exponent of the floating-point types that have infinities.
fn precision(dtype: DType) -> Option<(u32, u32)> {
    match dtype {
        DType::F16 => Some((11, 5)),
        DType::BF16 => Some((8, 8)),
        DType::F32 => Some((24, 8)),
        DType::F64 => Some((53, 11)),
        _ => None,
    }
}

/// Whether `wide` has every value of `narrow`.
fn holds(wide: DType, narrow: DType) -> bool {
    let range = |dtype: DType| if dtype == DType::Bool { Some((0, 1)) } else { dtype.integer_range() };
    match (precision(wide), precision(narrow), range(wide), range(narrow)) {
        (Some(wide), Some(narrow), ..) => wide.0 >= narrow.0 && wide.1 >= narrow.1,
        (Some((bits, _)), _, _, Some((low, high))) => high.max(-low) <= 1 << bits,
        (_, _, Some(wide), Some(narrow)) => wide.0 <= narrow.0 && narrow.1 <= wide.1,
        _ => false,
    }
}

fn casts() -> Rule {
    let x = any();
    let inner = op(Cast, [x]);
    Rule::new("cast-chain", op(Cast, [inner]), move |found| {
        let [from, via, to] = [found[x], found[inner], found.output()].map(|value| found.dtype(value));
        let (from, via, to) = (from?, via?, to.filter(|&to| to != DType::String)?);
        found.require(holds(via, from), format_args!("{via} does not hold every {from}"))?;
        // Out of range, an integer wraps and a float does not.
        let may_overflow = from.is_integer() && via.is_float() && to.is_integer() && !holds(to, from);
        found.require(!may_overflow, format_args!("{to} does not hold every {from}"))?;
        if from == to { found.replace_by(x) } else { found.replace(found.root().op.clone(), [x]) }
    })
}

/// The starts, ends, axes and steps of a `Slice`, if they are constants.
fn slice_operands(found: &Match<'_, '_>, slice: NodeRef<'_>) -> Option<[Vec<i64>; 4]> {
    let (starts, ends) = (found.integers(slice.input(1))?, found.integers(slice.input(2))?);
    let given_or = |slot, default| slice.input(slot).map_or(Some(default), |value| found.integers(value));
    let axes = given_or(3, (0..starts.len() as i64).collect())?;
    let axes =
        ops::resolve_axes(&axes, found.rank(slice.input(0))?).ok()?.iter().map(|&axis| axis as i64).collect();
    let steps = given_or(4, vec![1; starts.len()])?;
    Some([starts, ends, axes, steps])
}

fn slices() -> Rule {
    let x = any();
    let inner = op(Slice, [x]);
    Rule::new("slice-chain", op(Slice, [inner]), move |found| {
        let (first, second) =
            (slice_operands(found, found.node(inner)?)?, slice_operands(found, found.root())?);
        found.require(!first[2].iter().any(|axis| second[2].contains(axis)), "both cut the same axis")?;
        found.require_unshared()?;
        let [starts, ends, axes, steps] =
            [0, 1, 2, 3].map(|k| found.ints(&[&first[k][..], &second[k]].concat()));
        found.replace(ops::Slice, [found[x], starts, ends, axes, steps])
    })
}

/// The axis along which a `Concat` joins.
fn joined_axis(node: NodeRef<'_>) -> Option<usize> {
    let Op::Concat(concat) = &node.op else { return None };
    ops::resolve_axis(concat.axis, node.graph().fact(node.output()).rank()?).ok()
}

/// Leaves out empty operands, and takes in those that are themselves joined along the same axis.
fn concats(found: &mut Match<'_, '_>) -> Option<Patch> {
    let (root, mut operands) = (found.root(), Vec::new());
    let axis = joined_axis(root)?;
    for &value in root.inputs.iter().flatten() {
        let can_take_in = |inner: &NodeRef<'_>| {
            joined_axis(*inner) == Some(axis)
                && found.graph().uses(value).len() == 1
                && inner.inputs.len() + root.inputs.len() <= CONCAT_LIMIT
        };
        match found.node(value).filter(can_take_in) {
            Some(inner) => operands.extend_from_slice(&inner.inputs),
            None if found.dims(value).and_then(|dims| dims.get(axis)).is_some_and(|length| *length == 0) => {}
            None => operands.push(Some(value)),
        }
    }
    if operands.is_empty() || operands == root.operands() {
        return None;
    }
    found.replace(root.op.clone(), operands)
}

/// The parts of a `Split`, joined again in order.
fn rejoined() -> Rule {
    let x = any();
    let split = op(Split, [x]);
    Rule::new("rejoined-split", op(Concat, [split]), move |found| {
        let axis = ops::resolve_axis(found.op::<ops::Split>(split)?.axis, found.rank(x)?).ok();
        let has_all_parts = found.root().inputs.iter().flatten().eq(&found.node(split)?.outputs);
        (has_all_parts && axis == joined_axis(found.root())).then(|| found.replace_by(x))?
    })
}
