//! Older versions that normalize over other axes, written as the newest ones between reshapes.

use crate::ops::prelude::*;

/// Replaces the node by one on `view`, a reshaping of its first operand, whose first result is reshaped back.
fn apply_to_view(draft: &mut Draft<'_>, op: Op, view: ValueId) -> Result<()> {
    let shape = draft.graph.apply(ShapeOf::default(), [draft.required(0)?])?;
    draft.set_input(0, view);
    let id = draft.graph.add(op, draft.inputs.clone(), draft.outputs)?;
    let mut results = draft.graph.node(id).outputs.to_vec();
    results[0] = draft.graph.apply(Reshape { allowzero: true }, [results[0], shape])?;
    draft.replacement = Some(results);
    Ok(())
}

fn with_attributes(draft: &mut Draft<'_>, kind: OpKind) -> Result<Op> {
    kind.with(std::mem::take(&mut draft.attributes))
}

/// Before opset 13, `Softmax`, `LogSoftmax` and `Hardmax` work on all the axes from `axis` on.
pub(in crate::ops) fn flatten_from_axis(draft: &mut Draft<'_>) -> Result<()> {
    if draft.opset >= 13 {
        return Ok(());
    }
    let (x, axis) = (draft.required(0)?, draft.take("axis")?.unwrap_or(1));
    let is_one_axis = match draft.graph.fact(x).dims() {
        Some(dims) => dims[resolve_axis(axis, dims.len())? + 1..].iter().all(|dim| *dim == 1),
        None => axis == -1,
    };
    if is_one_axis {
        draft.set("axis", axis);
        return Ok(());
    }
    let (op, rows) = (with_attributes(draft, draft.kind)?, draft.graph.apply(Flatten { axis }, [x])?);
    apply_to_view(draft, op, rows)
}

/// Before opset 14, asking for the statistics selects training; before opset 9, they may be one for each element.
pub(super) fn batch_normalization(draft: &mut Draft<'_>) -> Result<()> {
    if draft.opset >= 14 {
        return Ok(());
    }
    draft.take::<bool>("is_test")?;
    draft.set("training_mode", draft.outputs > 1);
    let is_spatial = draft.take("spatial")?.unwrap_or(true);
    if is_spatial || draft.graph.fact(draft.required(1)?).rank() == Some(1) {
        return Ok(());
    }
    let (flat, shape) =
        (draft.graph.ints(&[-1]), draft.graph.apply(ShapeOf::default(), [draft.required(1)?])?);
    for index in 1..5 {
        draft.inputs[index] = Some(draft.graph.apply(Reshape::default(), [draft.required(index)?, flat])?);
    }
    let rows = draft.graph.apply(Flatten::default(), [draft.required(0)?])?;
    let op = with_attributes(draft, draft.kind)?;
    apply_to_view(draft, op, rows)?;
    for statistic in draft.replacement.iter_mut().flatten().skip(1) {
        *statistic = draft.graph.apply(Reshape::default(), [*statistic, shape])?;
    }
    Ok(())
}

/// Before opset 21, the scale and the bias have a value for each group.
pub(super) fn group_normalization(draft: &mut Draft<'_>) -> Result<()> {
    if draft.opset >= 21 {
        return Ok(());
    }
    let groups =
        draft.take("num_groups")?.ok_or_else(|| error!(Model, "attribute `num_groups` is missing"))?;
    let shape = draft.graph.ints(&[0, groups, -1]);
    let view = draft.graph.apply(Reshape::default(), [draft.required(0)?, shape])?;
    let op = with_attributes(draft, OpKind::InstanceNormalization)?;
    apply_to_view(draft, op, view)
}

/// Before opset 9, flags choose the axes of an image and whether to divide by the deviation.
pub(super) fn mean_variance_normalization(draft: &mut Draft<'_>) -> Result<()> {
    if draft.opset >= 9 {
        return Ok(());
    }
    let is_across_channels = draft.take::<bool>("across_channels")?.unwrap_or(false);
    let axes: Vec<i64> = if is_across_channels { vec![0, 1, 2, 3] } else { vec![0, 2, 3] };
    if draft.take::<bool>("normalize_variance")?.unwrap_or(true) {
        draft.default_to("axes", axes);
        return Ok(());
    }
    let (x, axes) = (draft.required(0)?, draft.graph.ints(&axes));
    let mean = draft.graph.apply(ReduceMean::default(), [x, axes])?;
    draft.kind = OpKind::Sub;
    draft.set_input(1, mean);
    Ok(())
}
