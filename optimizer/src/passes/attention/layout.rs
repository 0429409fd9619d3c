//! Following heads back through the nodes that only move them.
//!
//! The position of an element in a tensor is a number whose *digits* are its batch, head, position and feature, in
//! some order. A reshape keeps the digits, a transposition permutes them, and a slice adds one that is fixed.

use std::ops::Range;

use sardonyx_ir::ops::{self, Variant, resolve_axis};

use super::scaling;
use crate::prelude::*;

/// How many nodes are followed.
const DEPTH: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Batch,
    Head,
    /// The low digit of the head, where an axis ends within that.
    HeadWithinGroup,
    Position,
    Feature,
    Fixed(usize),
}

#[derive(Clone, PartialEq)]
struct Digit {
    role: Role,
    base: Dim,
}

/// Where an operand of attention can be read.
#[derive(Clone, PartialEq)]
pub(super) struct Source {
    /// `[batch, heads, positions, size]`, or a tensor whose first axes are the batch and the positions.
    pub(super) value: ValueId,
    pub(super) heads: Dim,
    /// For the second kind: its width, and the columns that hold the heads.
    pub(super) flat: Option<(usize, Range<usize>)>,
    /// What the operand is multiplied by on the way.
    pub(super) scale: f64,
}

/// What may lie between an operand and its source, besides changes of layout.
#[derive(Clone, Copy)]
pub(super) struct Allowed {
    pub(super) scaling: bool,
    pub(super) repeats: bool,
}

/// The tensor from which `value` is a contiguous part of one axis, with that axis and the part's start.
pub(super) fn part_of(graph: &Graph, value: ValueId) -> Option<(ValueId, usize, usize)> {
    let node = graph.producer(value)?;
    let (whole, dims) = (node.input(0)?, node.fact(0)?.dims()?);
    let only = |input| node.constant(input)?.to_i64().ok();
    let (axis, start) = match &node.op {
        Op::Split(split) => {
            let axis = resolve_axis(split.axis, dims.len()).ok()?;
            let earlier = node.outputs.iter().take_while(|&&output| output != value);
            (
                split.axis,
                earlier.map(|&output| graph.fact(output).dims()?[axis].as_i64()).sum::<Option<i64>>()?,
            )
        }
        Op::Slice(_) if node.input(4).is_none() || only(4) == Some(1) => {
            (if node.input(3).is_some() { only(3)? } else { 0 }, only(1)?)
        }
        Op::Gather(gather) if node.constant(1)?.rank() <= 1 => (gather.axis, only(1)?),
        _ => return None,
    };
    let axis = resolve_axis(axis, dims.len()).ok()?;
    let length = dims[axis].as_i64()?;
    let start = if start < 0 { start + length } else { start };
    (0..length).contains(&start).then_some((whole, axis, start as usize))
}

fn digits(pairs: impl IntoIterator<Item = (Role, Dim)>) -> Vec<Digit> {
    pairs.into_iter().filter(|(_, base)| *base != 1).map(|(role, base)| Digit { role, base }).collect()
}

/// The digits of each axis, unless an axis ends within a digit other than the head.
fn by_axis(all: &[Digit], dims: &[Dim]) -> Option<Vec<Vec<Digit>>> {
    let mut left: Vec<_> = all.iter().rev().cloned().collect();
    let mut may_split = !all.iter().any(|digit| digit.role == Role::HeadWithinGroup);
    let mut axes = Vec::new();
    for length in dims {
        let (mut axis, mut rest) = (Vec::new(), length.clone());
        while rest != 1 {
            let mut digit = left.pop()?;
            if digit.base.same_as(&rest) {
                rest = Dim::ONE;
            } else if let Some(quotient) = rest.div_exact(&digit.base) {
                rest = quotient;
            } else {
                (digit.role == Role::Head && std::mem::take(&mut may_split)).then_some(())?;
                left.push(Digit { role: Role::HeadWithinGroup, base: digit.base.div_exact(&rest)? });
                digit.base = std::mem::replace(&mut rest, Dim::ONE);
            }
            axis.push(digit);
        }
        axes.push(axis);
    }
    left.is_empty().then_some(axes)
}

/// A tensor on the way back from an operand.
struct View {
    value: ValueId,
    digits: Vec<Digit>,
    scale: f64,
}

impl View {
    /// The view of what this tensor is made from.
    fn back(&self, graph: &Graph, allowed: Allowed) -> Option<Self> {
        let node = graph.producer(self.value)?;
        if let Some((value, factor)) = scaling(node).filter(|_| allowed.scaling) {
            return Some(Self { value, digits: self.digits.clone(), scale: self.scale * factor });
        }
        let (dims, input_dims) = (graph.fact(self.value).dims()?, node.fact(0)?.dims()?);
        let digits = match node.op.kind() {
            OpKind::Reshape | OpKind::Flatten | OpKind::Squeeze | OpKind::Unsqueeze => self.digits.clone(),
            OpKind::Transpose => {
                let perm = ops::Transpose::of(&node.op)?.perm.as_ref()?;
                let mut axes = vec![Vec::new(); dims.len()];
                for (axis, &from) in by_axis(&self.digits, dims)?.into_iter().zip(perm) {
                    axes[resolve_axis(from, dims.len()).ok()?] = axis;
                }
                axes.concat()
            }
            OpKind::Expand if allowed.repeats && dims.len() == input_dims.len() => {
                let mut axes = by_axis(&self.digits, dims)?;
                let is_grouped = axes.iter().flatten().any(|digit| digit.role == Role::HeadWithinGroup);
                let repeated = if is_grouped { Role::HeadWithinGroup } else { Role::Head };
                for (k, axis) in
                    axes.iter_mut().enumerate().filter(|(k, _)| !dims[*k].same_as(&input_dims[*k]))
                {
                    (input_dims[k] == 1 && axis.drain(..).all(|digit| digit.role == repeated))
                        .then_some(())?;
                }
                axes.concat()
            }
            _ => {
                let (_, axis, start) = part_of(graph, self.value)?;
                let mut kept = input_dims.to_vec();
                kept[axis] = Dim::ONE;
                (dims.len() < kept.len() || dims[axis] == 1).then_some(())?;
                let mut axes = by_axis(&self.digits, &kept)?;
                axes[axis] = digits([(Role::Fixed(start), input_dims[axis].clone())]);
                axes.concat()
            }
        };
        Some(Self { value: node.input(0)?, digits, scale: self.scale })
    }

    /// This tensor as a source of heads with these sizes, if attention can read it.
    fn source(&self, graph: &Graph, [batch, _, positions, size]: &[Dim; 4]) -> Option<Source> {
        let is_head = |digit: &&Digit| matches!(digit.role, Role::Head | Role::HeadWithinGroup);
        let head_digits = self.digits.iter().filter(is_head);
        let heads: Dim = head_digits.clone().map(|digit| &digit.base).product();
        head_digits.clone().is_sorted_by_key(|digit| digit.role == Role::HeadWithinGroup).then_some(())?;
        let head_digits: Vec<_> = head_digits.cloned().collect();
        let [item, position, feature] =
            [(Role::Batch, batch), (Role::Position, positions), (Role::Feature, size)]
                .map(|(role, base)| digits([(role, base.clone())]));
        let dims = graph.fact(self.value).dims()?;
        let source = |flat| Source { value: self.value, heads: heads.clone(), flat, scale: self.scale };

        let (fixed, chunk, chunks) = match self.digits.get(item.len() + position.len()) {
            Some(digit @ Digit { role: Role::Fixed(chunk), base }) => {
                (vec![digit.clone()], *chunk, base.as_usize()?)
            }
            _ => (Vec::new(), 0, 1),
        };
        let is_flat = self.digits == [&item[..], &position, &fixed, &head_digits, &feature].concat()
            && matches!(dims, [first, second, _, ..] if first == batch && second == positions);
        let is_split = self.digits == [item, head_digits, position, feature].concat()
            && dims.iter().eq([batch, &heads, positions, size]);
        if is_split {
            return Some(source(None));
        }
        let width = heads.as_usize()?.checked_mul(size.as_usize()?)?;
        let total = chunks.checked_mul(width).filter(|&total| total > 0 && i64::try_from(total).is_ok())?;
        is_flat.then(|| source(Some((total, chunk * width..(chunk + 1) * width))))
    }
}

impl Source {
    /// The earliest source of an operand whose batch, heads, positions and head size are `sizes`.
    pub(super) fn of(graph: &Graph, operand: ValueId, sizes: &[Dim; 4], allowed: Allowed) -> Option<Self> {
        let is_flat = graph.fact(operand).rank()? == 3;
        let roles = [Role::Batch, Role::Head, Role::Position, Role::Feature];
        let order = if is_flat { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
        let start =
            View { value: operand, digits: digits(order.map(|k| (roles[k], sizes[k].clone()))), scale: 1.0 };
        let views = std::iter::successors(Some(start), |view| view.back(graph, allowed)).take(DEPTH);
        // Going from rank 3 to another would only add a reshape, again and again.
        let is_progress = |source: &Self| !is_flat || graph.fact(source.value).rank() == Some(3);
        let mut source = views.filter_map(|view| view.source(graph, sizes)).filter(is_progress).last()?;

        if let (Some((width, columns)), Some((whole, 2, start))) =
            (&mut source.flat, part_of(graph, source.value))
            && let (Some([_, _, total]), Some(3)) =
                (graph.fact(whole).dims(), graph.fact(source.value).rank())
        {
            (*width, *columns, source.value) =
                (total.as_usize()?, start + columns.start..start + columns.end, whole);
        }
        Some(source)
    }

    /// The tensor, with rank 3 if it is flat, and the columns of the heads unless they are all.
    pub(super) fn read(&self, graph: &mut Graph) -> Result<(ValueId, Option<Range<usize>>)> {
        let Some((width, columns)) = self.flat.clone() else { return Ok((self.value, None)) };
        let is_merged = graph.dims(self.value)?.len() == 3;
        let value = if is_merged {
            self.value
        } else {
            ops::heads::reshape(graph, self.value, &[0, 0, width as i64])?
        };
        Ok((value, (columns.len() < width).then_some(columns)))
    }
}
