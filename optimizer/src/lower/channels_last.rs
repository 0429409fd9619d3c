//! Convolution and pooling with the channels innermost, between transpositions that the layout pass then cancels.

use sardonyx_ir::ops::{ChannelsLastPool, Formula, PoolStatistic, Window};

use super::applies;
use crate::prelude::*;

/// The most spatial axes of a lowered form.
const MAX_AXES: usize = 3;

pub(crate) fn rules() -> Vec<Rule> {
    use OpKind::*;
    vec![
        Rule::new("channels-last-conv", node_of([Conv, ConvTranspose]), lower),
        Rule::new(
            "channels-last-pool",
            node_of([MaxPool, AveragePool, GlobalMaxPool, GlobalAveragePool]),
            lower,
        ),
    ]
}

fn lowered(op: &Op) -> Option<Op> {
    let pool = |statistic, window: &Window, ceil_mode| {
        ChannelsLastPool { statistic, window: window.clone(), ceil_mode }.into()
    };
    let epilogue = Formula::default();
    Some(match op {
        Op::Conv(op) => ops::ChannelsLastConv { conv: (**op).clone(), epilogue }.into(),
        Op::ConvTranspose(op) => ops::ChannelsLastConvTranspose { conv: (**op).clone(), epilogue }.into(),
        Op::GlobalMaxPool(_) => pool(PoolStatistic::Max, &Window::default(), false),
        Op::GlobalAveragePool(_) => pool(PoolStatistic::Average, &Window::default(), false),
        // Without a kernel the node is invalid, but its lowered form would not be.
        Op::MaxPool(op) if !op.window.kernel_shape.is_empty() => {
            pool(PoolStatistic::Max, &op.window, op.ceil_mode)
        }
        Op::AveragePool(op) if !op.window.kernel_shape.is_empty() => {
            let statistic =
                if op.count_include_pad { PoolStatistic::PaddedAverage } else { PoolStatistic::Average };
            pool(statistic, &op.window, op.ceil_mode)
        }
        _ => return None,
    })
}

fn lower(found: &mut Match<'_, '_>) -> Option<Patch> {
    applies(found, |wanted| wanted.channels_last)?;
    let (op, operands) = (lowered(&found.root().op)?, found.root().inputs.clone());
    between_transpositions(found, op, &operands)
}

/// Replaces the root by `op`, whose first operand and whose result have their channels last.
pub(super) fn between_transpositions(
    found: &mut Match<'_, '_>,
    op: Op,
    operands: &[Option<ValueId>],
) -> Option<Patch> {
    let mut operands = operands.to_vec();
    let rank = found.rank(found.output())?;
    found.require((3..=2 + MAX_AXES).contains(&rank), format_args!("its images have rank {rank}"))?;
    let rotation = |by| {
        let mut order: Vec<_> = (0..rank).collect();
        order[1..].rotate_left(by);
        ops::Transpose::new(&order)
    };
    operands[0] = Some(found.apply(rotation(1), [operands[0]])?);
    let result = found.apply(op, operands)?;
    found.replace(rotation(rank - 2), [result])
}
