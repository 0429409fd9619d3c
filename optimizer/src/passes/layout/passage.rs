//! How each operator computes the same thing on transposed operands.

use OpKind::*;
use sardonyx_ir::Lengths;
use sardonyx_ir::ops::Attribute;

use crate::prelude::*;

/// What becomes of an operand.
#[derive(Clone, PartialEq)]
pub(super) enum Treatment {
    Kept,
    /// It is transposed, after gaining leading axes if it is broadcast.
    Moved,
    /// It is a list with entries for each axis, of which these are taken.
    Reordered(Vec<i64>),
    /// It is a list of axes, and becomes this one.
    Axes(Vec<i64>),
}

/// A node whose moved operands are transpositions by `before`, written on what those transpose.
pub(super) struct Passage {
    pub(super) op: Op,
    pub(super) operands: Vec<Treatment>,
    pub(super) before: Lengths,
    /// The transposition that makes each result of the old node from that of the new.
    pub(super) after: Lengths,
}

pub(super) fn inverse(permutation: &[usize]) -> Lengths {
    let mut inverse = Lengths::from_elem(0, permutation.len());
    permutation.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}

/// Whether each element of the result depends only on the broadcast operands' elements at its position.
#[rustfmt::skip]
fn is_elementwise(kind: OpKind) -> bool {
    matches!(
        kind,
        Abs | Neg | Sign | Ceil | Floor | Round | Reciprocal | Sqrt | Exp | Log | Erf | Sin | Cos | Tan | Asin | Acos
            | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Relu | LeakyRelu | ThresholdedRelu | PRelu | Elu
            | Selu | Celu | Sigmoid | HardSigmoid | HardSwish | Swish | Gelu | Mish | Softplus | Softsign | Shrink
            | Add | Sub | Mul | Div | Mod | Pow | Min | Max | Sum | Mean | Clip | Where | Equal | Less | LessOrEqual
            | Greater | GreaterOrEqual | IsNaN | IsInf | Not | And | Or | Xor | BitwiseNot | BitwiseAnd | BitwiseOr
            | BitwiseXor | BitShift | Cast | Identity
    )
}

impl Passage {
    /// The way through `node` for a transposition of its operand at `slot`, if there is one.
    pub(super) fn through(
        node: NodeRef<'_>,
        slot: usize,
        permutation: &Lengths,
        is_export: bool,
    ) -> Option<Self> {
        let mut operands = vec![Treatment::Kept; node.inputs.len()];
        *operands.first_mut().filter(|_| node.regions.is_empty())? = Treatment::Moved;
        let mut passage =
            Self { op: node.op.clone(), operands, before: permutation.clone(), after: permutation.clone() };
        passage.adapt(node, is_export)?;
        (passage.operands[slot] == Treatment::Moved).then_some(passage)
    }

    fn adapt(&mut self, node: NodeRef<'_>, is_export: bool) -> Option<()> {
        let rank = self.before.len();
        match &node.op {
            op if is_elementwise(op.kind()) => self.broadcast(node)?,
            Op::Concat(concat) => {
                self.operands.fill(Treatment::Moved);
                self.move_axis(concat.axis)?;
            }
            Op::Split(split) => drop(self.move_axis(split.axis)?),
            Op::Softmax(softmax) => self.move_row_axis(softmax.axis)?,
            Op::LogSoftmax(softmax) => self.move_row_axis(softmax.axis)?,
            Op::Gather(gather) => match (self.move_axis(gather.axis)?, node.fact(1)?.rank()?) {
                (axis, 0) => self.drop_axes(&[axis]),
                (_, 1) => {}
                _ => return None,
            },
            Op::QuantizeLinear(op) if op.block_size == 0 => self.move_quantization(node, op.axis)?,
            Op::DequantizeLinear(op) if op.block_size == 0 => self.move_quantization(node, op.axis)?,
            Op::Slice(_) => drop(self.move_axes(node, 3, node.fact(1)?.element_count().as_usize()?)?),
            Op::Pad(_) if node.input(3).is_some() => drop(self.move_axes(node, 3, rank)?),
            Op::Pad(_) | Op::Tile(_) => self.reorder(node, 1)?,
            // Other engines interpolate only along the axes of channels-first images.
            Op::Resize(resize) if !is_export || resize.mode == ops::Interpolation::Nearest => {
                match &resize.axes {
                    Some(axes) => {
                        self.set("axes", Attribute::Ints(self.moved(&ops::resolve_axes(axes, rank).ok()?)))?
                    }
                    None => (1..node.inputs.len()).try_for_each(|slot| self.reorder(node, slot))?,
                }
            }
            Op::Squeeze(_) => {
                let axes = self.move_axes(node, 1, node.input(1).map(|_| 0)?)?;
                (!axes.is_empty()).then(|| self.drop_axes(&axes))?;
            }
            Op::Unsqueeze(_) => self.insert_axes(&node.constant(1)?.to_i64s().ok()?)?,
            op if is_reduction(op.kind()) => {
                let axes = self.move_axes(node, 1, node.input(1).map(|_| 0)?)?;
                if node.graph().fact(node.output()).rank()? != rank {
                    (!axes.is_empty()).then(|| self.drop_axes(&axes))?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn broadcast(&mut self, node: NodeRef<'_>) -> Option<()> {
        for (slot, treatment) in
            self.operands.iter_mut().enumerate().filter(|(slot, _)| node.input(*slot).is_some())
        {
            let dims = node.fact(slot)?.dims().filter(|dims| dims.len() <= self.before.len())?;
            *treatment = if dims.iter().all(|dim| *dim == 1) { Treatment::Kept } else { Treatment::Moved };
        }
        Some(())
    }

    fn set(&mut self, name: &str, value: Attribute) -> Option<()> {
        let mut attributes = self.op.attributes();
        attributes.insert(name.to_owned(), value);
        self.op = self.op.kind().with(attributes).ok()?;
        Some(())
    }

    fn moved(&self, axes: &[usize]) -> Vec<i64> {
        axes.iter().map(|&axis| self.before[axis] as i64).collect()
    }

    /// Rewrites the attribute `axis`, and returns its old position.
    fn move_axis(&mut self, axis: i64) -> Option<usize> {
        let axis = ops::resolve_axis(axis, self.before.len()).ok()?;
        self.set("axis", Attribute::Int(self.before[axis] as i64))?;
        Some(axis)
    }

    /// Like `move_axis`, for an operator that is much faster along the last axis.
    fn move_row_axis(&mut self, axis: i64) -> Option<()> {
        let (axis, last) = (self.move_axis(axis)?, self.before.len() - 1);
        (axis != last || self.before[axis] == last).then_some(())
    }

    fn move_quantization(&mut self, node: NodeRef<'_>, axis: i64) -> Option<()> {
        if node.fact(1)?.element_count() == 1 { Some(()) } else { self.move_axis(axis).map(drop) }
    }

    /// Rewrites an operand that lists axes, by default the first `count`, and returns their old positions.
    fn move_axes(&mut self, node: NodeRef<'_>, slot: usize, count: usize) -> Option<Lengths> {
        let axes = if node.input(slot).is_some() {
            node.constant(slot)?.to_i64s().ok()?
        } else {
            (0..count as i64).collect()
        };
        let axes = ops::resolve_axes(&axes, self.before.len()).ok()?;
        // The lists of a `Slice` share one type.
        (node.op.kind() != Slice || node.dtype(1) == Some(DType::I64)).then_some(())?;
        self.operands.resize(self.operands.len().max(slot + 1), Treatment::Kept);
        self.operands[slot] = Treatment::Axes(self.moved(&axes));
        Some(axes)
    }

    /// Reorders an operand that has an entry for each axis, or several such lists one after the other.
    fn reorder(&mut self, node: NodeRef<'_>, slot: usize) -> Option<()> {
        let (rank, inverse) = (self.before.len(), inverse(&self.before));
        let length = node.fact(slot).map_or(Some(0), |list| list.element_count().as_usize())?;
        if length > 0 {
            (node.fact(slot)?.rank() == Some(1) && (length == rank || length == 2 * rank)).then_some(())?;
            self.operands[slot] = Treatment::Reordered(
                (0..length).map(|k| (k / rank * rank + inverse[k % rank]) as i64).collect(),
            );
        }
        Some(())
    }

    fn drop_axes(&mut self, axes: &[usize]) {
        let kept: Lengths =
            (0..self.before.len()).filter(|axis| !axes.contains(axis)).map(|k| self.before[k]).collect();
        self.after = kept.iter().map(|axis| kept.iter().filter(|&other| other < axis).count()).collect();
    }

    /// The new axes go to the same positions as before.
    fn insert_axes(&mut self, axes: &[i64]) -> Option<()> {
        let rank = self.before.len() + axes.len();
        let axes = ops::resolve_axes(axes, rank).ok()?;
        let others: Lengths = (0..rank).filter(|axis| !axes.contains(axis)).collect();
        self.after = (0..rank).collect();
        others.iter().zip(&self.before).for_each(|(&position, &axis)| self.after[position] = others[axis]);
        Some(())
    }
}

#[rustfmt::skip]
fn is_reduction(kind: OpKind) -> bool {
    matches!(
        kind,
        ReduceSum | ReduceMean | ReduceProd | ReduceMax | ReduceMin | ReduceL1 | ReduceL2 | ReduceSumSquare
            | ReduceLogSum | ReduceLogSumExp
    )
}
