//! Moving constant scales, shifts and padding into convolutions and matrix products.

mod affine;
mod linear;

use OpKind::*;
use affine::Affine;
use linear::Linear;

use super::chains::permutation_of;
use crate::prelude::*;

pub(super) fn rules() -> Vec<Rule> {
    vec![affine_after(), affine_before(), pad_before(), batch_norm_alone()]
}

/// Rules for export only: a back end has better forms of its own.
pub(super) fn gemm_rules() -> Vec<Rule> {
    let (a, b, c) = (any(), any(), any());
    let product = either([op(MatMul, [a, b]), op(Gemm, [a, b])]);
    vec![Rule::new("gemm", product + c, move |found| {
        let are_matrices = found.rank(a)? == 2 && found.rank(b)? == 2 && found.dtype(a)?.is_float();
        if !found.context.is_export() || !are_matrices || found.node(product)?.input(2).is_some() {
            return None;
        }
        found.require(found.has_output_shape(product), "the sum may be larger than the product")?;
        found.require_unshared()?;
        let gemm = found.op::<ops::Gemm>(product).cloned().unwrap_or_default();
        found.replace(ops::Gemm { beta: 1.0, ..gemm }, [a, b, c])
    })]
}

fn linear(x: Pattern) -> Pattern {
    either([Conv, ConvTranspose, Gemm, MatMul].map(|kind| op(kind, [x, constant()])))
}

fn affine(x: Pattern) -> Pattern {
    let c = constant();
    either([
        x * c,
        x / c,
        x + c,
        x - c,
        op(BatchNormalization, [x, constant(), constant(), constant(), constant()]),
    ])
}

/// A value, or its transposition, as models with channels-last images have on each side of a convolution.
#[derive(Clone, Copy)]
struct Turned {
    pattern: Pattern,
    transposition: Pattern,
}

impl Turned {
    fn of(x: Pattern) -> Self {
        let transposition = op(Transpose, [x]);
        Self { pattern: either([x, transposition]), transposition }
    }

    /// Where an axis of the value goes.
    fn axis(self, found: &Match<'_, '_>, axis: usize) -> Option<usize> {
        let Some(node) = found.node(self.transposition) else { return Some(axis) };
        permutation_of(node)?.iter().position(|&source| source == axis)
    }

    /// Does the same to another value.
    fn apply(self, found: &mut Match<'_, '_>, value: ValueId) -> Option<ValueId> {
        let Some(op) = found.node(self.transposition).map(|node| node.op.clone()) else { return Some(value) };
        found.apply(op, [value])
    }
}

/// `(w ⋆ x + b) * s + t` → `(w * s) ⋆ x + (b * s + t)`.
fn affine_after() -> Rule {
    let x = any();
    let result = linear(x);
    let turned = Turned::of(result);
    Rule::new("affine-after", affine(turned.pattern), move |found| {
        let mut layer = Linear::of(found.node(result)?)?;
        let axis = turned.axis(found, layer.channel_axis(found.rank(result)?))?;
        let affine =
            Affine::of(found, found.root(), found.get(turned.transposition).unwrap_or(found[result]), axis)?;
        // A back end scales a product as it writes it, which spares a copy of the weights.
        if layer.is_matmul() && (affine.shifts() || !found.context.is_export()) {
            return None;
        }
        found.require_unshared()?;
        found.check(layer.then(&affine))?;
        let result = layer.apply(found, x)?;
        let result = turned.apply(found, result)?;
        found.replace_by(result)
    })
}

/// `w ⋆ (x * s + t) + b` → `(w * s) ⋆ x + (b + w ⋆ t)`.
fn affine_before() -> Rule {
    let x = any();
    let operand = affine(x);
    Rule::new("affine-before", op(Conv, [operand, constant()]), move |found| {
        let mut layer = Linear::of(found.root())?;
        let affine = Affine::of(found, found.node(operand)?, found[x], 1)?;
        let window = &found.op::<ops::Conv>(found.output())?.window;
        let is_padded = !has_explicit_pads(window) || window.pads.iter().any(|&pad| pad > 0);
        found.require(!(is_padded && affine.shifts()), "the padding would be shifted too")?;
        found.require_unshared()?;
        found.check(layer.after(&affine))?;
        let result = layer.apply(found, x)?;
        found.replace_by(result)
    })
}

fn has_explicit_pads(window: &ops::Window) -> bool {
    matches!(window.auto_pad, ops::AutoPad::NotSet | ops::AutoPad::Valid)
}

fn pad_before() -> Rule {
    let (x, amounts) = (any(), constant());
    let padded = op(Pad, [x, amounts]);
    let turned = Turned::of(padded);
    Rule::new("pad-before", op(Conv, [turned.pattern]), move |found| {
        let (pad, rank, amounts) = (found.node(padded)?, found.rank(x)?, found.integers(amounts)?);
        let is_zero = pad.input(2).is_none_or(|value| found.number(value) == Some(0.0));
        found.require(
            found.op::<ops::Pad>(padded)?.mode == ops::PadMode::Constant && is_zero,
            "the padding is not zeros",
        )?;
        let mut conv = found.op::<ops::Conv>(found.output())?.clone();
        found.require(has_explicit_pads(&conv.window), "the convolution pads automatically")?;
        if conv.window.auto_pad == ops::AutoPad::Valid {
            (conv.window.auto_pad, conv.window.pads) = (ops::AutoPad::NotSet, Vec::new());
        }
        let axes = pad.input(3).map_or(Some((0..rank as i64).collect()), |axes| found.integers(axes))?;
        let (axes, spatial) = (ops::resolve_axes(&axes, rank).ok()?, rank.checked_sub(2)?);
        conv.window.pads.resize(2 * spatial, 0);
        for (k, &amount) in amounts.iter().enumerate().filter(|(_, amount)| **amount != 0) {
            let (side, axis) = (k.checked_div(axes.len())?, turned.axis(found, axes[k % axes.len()])?);
            found.require(amount > 0 && axis >= 2, "it crops, or pads an axis that is not spatial")?;
            let total = conv.window.pads.get_mut(side * spatial + axis - 2)?;
            *total = total.checked_add(amount as usize)?;
        }
        let image = turned.apply(found, found[x])?;
        found.replace(conv, [Some(image), found.input(1), found.input(2)])
    })
}

/// As a product and a sum, a batch normalization runs in any layout and merges with its neighbours.
fn batch_norm_alone() -> Rule {
    Rule::new("batch-norm-alone", op(BatchNormalization, []), |found| {
        let wants_chains = found.context.backend?.capabilities().elementwise_chains;
        let x = found.input(0).filter(|&x| wants_chains && found.dtype(x) == Some(DType::F32))?;
        let affine = Affine::of(found, found.root(), x, 1)?;
        let mut shape = vec![1; found.rank(x)?.checked_sub(1).filter(|&rank| rank > 0)?];
        shape[0] = affine.scale.len();
        let [scale, shift] =
            [affine.scale, affine.shift].map(|numbers| Tensor::from_f64s(DType::F32, &shape, &numbers));
        let (scale, shift) = (found.constant(scale.ok()?), found.constant(shift.ok()?));
        let scaled = found.apply(ops::Mul, [x, scale])?;
        found.replace(ops::Add, [scaled, shift])
    })
}
