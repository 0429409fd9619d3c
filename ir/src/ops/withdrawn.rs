//! Experimental operators that left the standard with opset 10, but that models converted from Core ML still hold.

use super::prelude::*;

/// An operator that import writes with others.
pub(crate) struct Withdrawn {
    pub(crate) name: &'static str,
    /// The operator that gives its result.
    pub(crate) kind: OpKind,
    /// Turns its attributes into the operands of `kind`.
    pub(crate) convert: fn(&mut Draft<'_>) -> Result<()>,
}

static WITHDRAWN: [Withdrawn; 7] = [
    Withdrawn { name: "Affine", kind: OpKind::Add, convert: affine },
    Withdrawn { name: "Crop", kind: OpKind::Slice, convert: crop },
    Withdrawn { name: "DynamicSlice", kind: OpKind::Slice, convert: |_| Ok(()) },
    Withdrawn { name: "ImageScaler", kind: OpKind::Add, convert: image_scaler },
    Withdrawn {
        name: "ParametricSoftplus",
        kind: OpKind::Mul,
        convert: |draft| stretched(draft, Softplus.into()),
    },
    Withdrawn { name: "Scale", kind: OpKind::Mul, convert: scale },
    Withdrawn { name: "ScaledTanh", kind: OpKind::Mul, convert: |draft| stretched(draft, Tanh.into()) },
];

impl Withdrawn {
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        WITHDRAWN.iter().find(|operator| operator.name == name)
    }
}

fn sole_operand(draft: &Draft<'_>) -> Result<ValueId> {
    let given = draft.inputs.len();
    ensure!(given <= 1, Model, "{given} inputs are given, but the operator takes at most 1");
    draft.required(0)
}

/// An attribute as a constant of the operand's type.
fn number(draft: &mut Draft<'_>, name: &str, default: Option<f32>) -> Result<ValueId> {
    let value = draft.take::<f32>(name)?.or(default);
    let value = value.ok_or_else(|| error!(Model, "attribute `{name}` is missing"))?;
    let dtype = draft.graph.dtype(draft.required(0)?)?;
    draft.graph.scalar(dtype, value.into())
}

/// The operand times an attribute.
fn times(draft: &mut Draft<'_>, name: &str, default: Option<f32>) -> Result<ValueId> {
    let (x, factor) = (sole_operand(draft)?, number(draft, name, default)?);
    draft.graph.apply(Mul, [x, factor])
}

/// `x * scale`.
fn scale(draft: &mut Draft<'_>) -> Result<()> {
    draft.inputs = vec![Some(sole_operand(draft)?), Some(number(draft, "scale", Some(1.0))?)];
    Ok(())
}

/// `x * alpha + beta`.
fn affine(draft: &mut Draft<'_>) -> Result<()> {
    draft.inputs = vec![Some(times(draft, "alpha", Some(1.0))?), Some(number(draft, "beta", Some(0.0))?)];
    Ok(())
}

/// `activation(x * beta) * alpha`.
fn stretched(draft: &mut Draft<'_>, activation: Op) -> Result<()> {
    let (inner, alpha) = (times(draft, "beta", None)?, number(draft, "alpha", None)?);
    draft.inputs = vec![Some(draft.graph.apply(activation, [inner])?), Some(alpha)];
    Ok(())
}

/// `x * scale + bias`, with a bias for each channel of an image.
fn image_scaler(draft: &mut Draft<'_>) -> Result<()> {
    let scaled = times(draft, "scale", Some(1.0))?;
    let bias = draft.take::<Vec<f32>>("bias")?.unwrap_or_else(|| vec![0.0]);
    let bias: Vec<f64> = bias.into_iter().map(f64::from).collect();
    let bias = Tensor::from_f64s(draft.graph.dtype(scaled)?, &[bias.len(), 1, 1], &bias)?;
    draft.inputs = vec![Some(scaled), Some(draft.graph.constant(bias))];
    Ok(())
}

/// An image without its `border`. A `scale` gives the height and the width in place of the far borders.
fn crop(draft: &mut Draft<'_>) -> Result<()> {
    let x = sole_operand(draft)?;
    let border = draft.take::<Vec<i64>>("border")?.unwrap_or_default();
    let [left @ (0..), top @ (0..), right @ (0..), bottom @ (0..)] = border[..] else {
        bail!(Model, "`border` is {border:?}, but must be four counts");
    };
    let size = draft.take::<Vec<i64>>("scale")?.unwrap_or_default();
    let ends = match size[..] {
        [] => [bottom, right].map(|width| if width == 0 { i64::MAX } else { -width }),
        [height @ (0..), width @ (0..)] => [top.saturating_add(height), left.saturating_add(width)],
        _ => bail!(Model, "`scale` is {size:?}, but must be a height and a width"),
    };
    let [starts, ends, axes] = [[top, left], ends, [2, 3]].map(|list| Some(draft.graph.ints(&list)));
    draft.inputs = vec![Some(x), starts, ends, axes];
    Ok(())
}
