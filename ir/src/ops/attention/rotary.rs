//! `RotaryEmbedding`, in the standard's form and in ONNX Runtime's.

use super::fused::head_size;
use super::heads::{self, length, positions, reshape, slice, unsqueeze};
use crate::ops::prelude::*;

operator! {
    /// Turns pairs of each head's values by angles that depend on the position.
    RotaryEmbedding(since 23, inputs 3..=4) {
        interleaved: bool = false,
        num_heads: usize = 0,
        rotary_embedding_dim: usize = 0,
    }
}

/// The batch, positions and head size of an input with `count` heads.
fn sizes(dims: &[Dim], count: usize) -> Result<[Dim; 3]> {
    match dims {
        [batch, _, positions, size] => Ok([batch, positions, size].map(Dim::clone)),
        [_, _, _] if count == 0 => bail!(Model, "an input of rank 3 needs `num_heads`"),
        [batch, positions, width] => {
            Ok([batch.clone(), positions.clone(), head_size("input", width, count)?])
        }
        _ => bail!("the input has shape {dims:?}, but must have rank 3 or 4"),
    }
}

impl Operator for RotaryEmbedding {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        Ok([operands.common_dtype(0..3)?.into()].into())
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        let [batch, positions, size] = sizes(operands.shape(0)?, self.num_heads)?;
        let rotated =
            if self.rotary_embedding_dim == 0 { size.clone() } else { self.rotary_embedding_dim.into() };
        ensure!(!size.is_less_than(&rotated), "cannot rotate {rotated} values of a head of {size}");
        let tables: [Shape; 2] = match operands.has(3) {
            true => [operands.dims::<2>(1)?[..].into(), operands.dims::<2>(2)?[..].into()],
            false => [operands.dims::<3>(1)?[..].into(), operands.dims::<3>(2)?[..].into()],
        };
        let [cos, sin] = &tables;
        ensure!(
            !cos.iter().zip(sin).any(|(a, b)| a.differs_from(b)),
            "the cosines are {cos:?}, but the sines {sin:?}"
        );
        unify(
            "the number of rotated values and twice that of the angles",
            &rotated,
            &(&cos[cos.len() - 1] * 2),
        )?;
        let (what, tokens) = if operands.has(3) {
            ("the positions", &operands.dims::<2>(3)?[..])
        } else {
            ("the angles", &cos[..2])
        };
        check_broadcasts_to(what, tokens, &[batch, positions])?;
        Ok(operands.shape(0)?.into())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let input = node.required(0)?;
        let is_flat = graph.dims(input)?.len() == 3;
        let x = if is_flat { heads::split_heads(graph, input, self.num_heads)? } else { input };
        let mut angles = |table| {
            let table = node.required(table)?;
            let rows =
                node.input(3).map_or(Ok(table), |ids| graph.apply(Gather { axis: 0 }, [table, ids]))?;
            unsqueeze(graph, rows, &[1])
        };
        let [cos, sin] = [angles(1)?, angles(2)?];
        let known = [self.rotary_embedding_dim.into(), graph.dims(x)?[3].clone(), &graph.dims(cos)?[3] * 2];
        let rotated = known.iter().filter_map(Dim::as_i64).find(|&count| count > 0);
        let rotated = rotated.ok_or_else(|| error!(Unsupported, "the size of a head must be fixed"))?;

        let bounds = if self.interleaved {
            [[0, rotated, 3, 2], [1, rotated, 3, 2]]
        } else {
            [[0, rotated / 2, 3, 1], [rotated / 2, rotated, 3, 1]]
        };
        let mut half = |bounds: [i64; 4]| {
            let [start, end, axis, step] = bounds.map(|value| graph.ints(&[value]));
            graph.apply(Slice, [x, start, end, axis, step])
        };
        let [first, second] = [half(bounds[0])?, half(bounds[1])?];
        let real = [graph.apply(Mul, [first, cos])?, graph.apply(Mul, [second, sin])?];
        let imaginary = [graph.apply(Mul, [first, sin])?, graph.apply(Mul, [second, cos])?];
        let mut parts = vec![graph.apply(Sub, real)?, graph.apply(Add, imaginary)?];
        if self.interleaved {
            let pairs = [unsqueeze(graph, parts[0], &[4])?, unsqueeze(graph, parts[1], &[4])?];
            let pairs = graph.apply(Concat { axis: 4 }, pairs)?;
            parts = vec![reshape(graph, pairs, &[0, 0, 0, rotated])?];
        }
        if graph.dims(x)?[3] != rotated {
            parts.push(slice(graph, x, 3, rotated..i64::MAX)?);
        }
        let y = if let [only] = parts[..] { only } else { graph.apply(Concat { axis: 3 }, parts)? };
        Ok(vec![if is_flat { heads::merge_heads(graph, y)? } else { y }])
    }
}

operator! {
    /// [`RotaryEmbedding`] whose positions come second, and may be given as that of the first token.
    MsRotaryEmbedding(MICROSOFT "RotaryEmbedding", since 1, inputs 4..=4) {
        interleaved: bool = false,
        num_heads: usize = 0,
        rotary_embedding_dim: usize = 0,
    }
}

impl Operator for MsRotaryEmbedding {
    fn upgrade(draft: &mut Draft<'_>) -> Result<()> {
        super::only_default(draft, "scale", 1f32)?;
        super::only_default(draft, "is_packed_batching", false)
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(operands.shape(0)?.into())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let [x, mut ids, mut cos, mut sin] =
            [node.required(0)?, node.required(1)?, node.required(2)?, node.required(3)?];
        let Self { interleaved, mut num_heads, rotary_embedding_dim } = *self;
        let dims = graph.dims(x)?;
        let rank = dims.len();
        ensure!(rank == 3 || rank == 4, "the input has shape {dims:?}, but must have rank 3 or 4");
        if rank == 3 && num_heads == 0 {
            let pairs = graph.dims(cos)?.last().and_then(Dim::as_usize);
            let count = pairs.zip(dims[2].as_usize()).and_then(|(pairs, width)| width.checked_div(2 * pairs));
            num_heads = count.ok_or_else(|| {
                error!(Unsupported, "without `num_heads`, the widths of the inputs must be fixed")
            })?;
        }
        if graph.dims(ids)?.len() < 2 {
            let count = length(graph, x, rank - 2)?;
            let operands = [positions(graph, count)?, reshape(graph, ids, &[1, 1])?];
            ids = graph.apply(Add, operands)?;
        }
        let pairs = rotary_embedding_dim as i64 / 2;
        if pairs > 0 && graph.dims(cos)?.last().is_some_and(|width| *width != pairs) {
            (cos, sin) = (slice(graph, cos, 1, 0..pairs)?, slice(graph, sin, 1, 0..pairs)?);
        }
        Ok(vec![
            graph.apply(
                RotaryEmbedding { interleaved, num_heads, rotary_embedding_dim },
                [x, cos, sin, ids],
            )?,
        ])
    }
}
