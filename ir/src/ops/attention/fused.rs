//! The form of attention that every other one is lowered to.

use std::ops::Range;

use super::expand::{Expansion, expand};
use super::{Attention, heads};
use crate::ops::prelude::*;

attributes! {
    /// How scores are made from queries and keys, and which keys a query sees by position.
    Scoring {
        scale: Option<f32> = None,
        softcap: f32 = 0.0,
        is_causal: bool = false,
        left_window_size: i64 = -1,
        right_window_size: i64 = -1,
    }
}

impl Scoring {
    /// How many keys before and after its own position a query sees, where there is a limit.
    pub fn reach(&self) -> [Option<i64>; 2] {
        let right = if self.is_causal { 0 } else { self.right_window_size };
        [self.left_window_size, right].map(|size| (size >= 0).then_some(size.min(i64::MAX / 4)))
    }
}

keywords! {
    /// What becomes of a query whose softmax is undefined.
    MaskedRows {
        /// It gives NaN, as a plain `Softmax` does.
        Nan = "nan",
        /// It gives zeros if every key is masked, as `Attention` does.
        Zero = "zero",
        /// It gives zeros whatever the cause, as `Where(IsNaN(p), 0, p)` does.
        Guarded = "guarded",
    }
}

operator! {
    /// [`Attention`], with the same inputs and first three outputs, that reads and writes heads where they lie.
    ///
    /// The query, key and value are each `[batch, heads, positions, size]`, or a range of the columns of
    /// `[batch, positions, width]`.
    FusedAttention(LOWERED, since 1, inputs 3..=7) {
        scoring: Scoring = Scoring::default(),
        q_num_heads: Option<usize> = None,
        kv_num_heads: Option<usize> = None,
        /// The start and end of the query's columns, unless they are all of them.
        q_columns: Option<Vec<usize>> = None,
        k_columns: Option<Vec<usize>> = None,
        v_columns: Option<Vec<usize>> = None,
        /// Whether the result is `[batch, positions, heads * size]`.
        merge_heads: bool = false,
        masked_rows: MaskedRows = MaskedRows::Zero,
        /// Whether the keys past the end of the mask are hidden. If not, the mask broadcasts.
        short_mask: bool = false,
        /// Whether the lowest terms of the mask replace their scores, as `Where` does, and so hide a NaN.
        mask_fills: bool = false,
    }
}

impl FusedAttention {
    /// The highest term that replaces its score under `mask_fills`. Adding an ordinary score does not change it.
    pub const HIGHEST_FILL: f64 = -1e30;

    /// The number of heads in the query (0), key (1) or value (2), if that has rank 3.
    pub fn head_count(&self, operand: usize) -> Result<usize> {
        let (name, count) = if operand == 0 {
            ("q_num_heads", self.q_num_heads)
        } else {
            ("kv_num_heads", self.kv_num_heads)
        };
        count
            .filter(|&count| count > 0)
            .ok_or_else(|| error!(Model, "inputs of rank 3 need a positive `{name}`"))
    }

    /// The columns of an operand of rank 3 that hold its heads, unless all do.
    pub fn columns(&self, operand: usize) -> Option<Range<usize>> {
        match [&self.q_columns, &self.k_columns, &self.v_columns][operand].as_deref()? {
            &[start, end] => Some(start..end.max(start)),
            _ => None,
        }
    }

    /// The batch, heads, positions and head size of the query (0), key (1) or value (2), whose shape is `dims`.
    pub fn heads(&self, operand: usize, dims: &[Dim]) -> Result<[Dim; 4]> {
        let name = ["query", "key", "value"][operand];
        match dims {
            [_, _, _, _] => Ok(std::array::from_fn(|axis| dims[axis].clone())),
            [batch, positions, width] => {
                let (count, columns) = (self.head_count(operand)?, self.columns(operand));
                let end = columns.as_ref().map_or(0, |columns| columns.end);
                ensure!(!width.is_less_than(&end.into()), "the {name} needs {end} columns, but has {width}");
                let size =
                    head_size(name, &columns.map_or(width.clone(), |columns| columns.len().into()), count)?;
                Ok([batch.clone(), count.into(), positions.clone(), size])
            }
            _ => bail!("the {name} has shape {dims:?}, but must have rank 3 or 4"),
        }
    }

    /// The shapes of the result, the present key and value, and the scores.
    pub(super) fn all_shapes(&self, operands: &Operands<'_>) -> Inferred<[Shape; 4]> {
        let [batch, heads, queries, size] = self.heads(0, operands.shape(0)?)?;
        let [mut key, mut value] = [self.heads(1, operands.shape(1)?)?, self.heads(2, operands.shape(2)?)?];
        unify("the lengths of the key and the value", &key[2], &value[2])?;
        for (index, new) in
            [(4, &mut key), (5, &mut value)].into_iter().filter(|(index, _)| operands.has(*index))
        {
            *new = after_past(&operands.dims(index)?, new)?;
        }
        for (axis, what) in ["batches", "heads", "lengths"].into_iter().enumerate() {
            unify(&format!("the {what} of the key and the value"), &key[axis], &value[axis])?;
        }
        unify("the batches of the query and the key", &batch, &key[0])?;
        unify("the head sizes of the query and the key", &size, &key[3])?;
        if let (Some(heads), Some(shared)) = (heads.as_usize(), key[1].as_usize()) {
            ensure!(heads.is_multiple_of(shared), "{heads} query heads cannot share {shared} key heads");
        }
        let scores: Shape = smallvec![batch.clone(), heads.clone(), queries.clone(), key[2].clone()];
        if let Some(mask) = operands.fact(3).ok().and_then(Fact::dims) {
            let mut mask = Shape::from(mask);
            if let Some(last) = mask.last_mut().filter(|last| self.short_mask && !key[2].is_less_than(last)) {
                *last = Dim::ONE;
            }
            check_broadcasts_to("the mask", &mask, &scores)?;
        }
        if operands.has(6) {
            unify("the batch and the number of key lengths", &batch, &operands.dims::<1>(6)?[0])?;
        }
        let result = match self.merge_heads {
            true => smallvec![batch, queries, heads * &value[3]],
            false => smallvec![batch, heads, queries, value[3].clone()],
        };
        Ok([result, key[..].into(), value[..].into(), scores])
    }

    /// The standard operator with the same meaning, once the operands have one rank.
    fn standard(&self, graph: &Graph, node: &Node) -> Option<Attention> {
        let from_end = |index, nth| graph.fact(node.input(index)?).dims()?.iter().nth_back(nth).cloned();
        let keys = from_end(1, 1)? + from_end(4, 1).unwrap_or(Dim::ZERO);
        let mask_agrees = self.masked_rows != MaskedRows::Nan
            && (self.short_mask || from_end(3, 0).is_some_and(|last| last.same_as(&keys)));
        (self.masked_rows != MaskedRows::Guarded && (node.input(3).is_none() || mask_agrees))
            .then(|| Attention { scoring: self.scoring.clone(), ..Attention::default() })
    }
}

/// The size of each of `count` heads that lie side by side in `width` columns.
pub(super) fn head_size(name: &str, width: &Dim, count: usize) -> Result<Dim> {
    let divides = count > 0 && width.as_usize().is_none_or(|width| width.is_multiple_of(count));
    ensure!(divides, "the {name} has {width} columns, which are not {count} equal heads");
    Ok(width.div_floor(count))
}

/// The shape of a cache once `new` is appended to `past`.
pub(super) fn after_past(past: &[Dim; 4], new: &[Dim; 4]) -> Result<[Dim; 4]> {
    let mismatch = || error!("a cache of shape {past:?} cannot be continued with {new:?}");
    let same = |axis: usize| new[axis].unify(&past[axis]).ok_or_else(mismatch);
    Ok([same(0)?, same(1)?, &past[2] + &new[2], same(3)?])
}

impl Operator for FusedAttention {
    fn types(&self, operands: &Operands<'_>) -> Result<Types> {
        let (query, value) = (operands.common_dtype([0, 1, 4])?, operands.common_dtype([2, 5])?);
        ensure!(query.is_float() && value.is_float(), "attention takes floats, not {query} and {value}");
        ensure!(
            operands.has(4) == operands.has(5),
            Model,
            "`past_key` and `past_value` must be given together"
        );
        ensure!(
            !(operands.has(4) && operands.has(6)),
            Model,
            "`nonpad_kv_seqlen` cannot be given with a cache"
        );
        let window = [self.scoring.left_window_size, self.scoring.right_window_size];
        ensure!(
            window.iter().all(|&size| size >= -1),
            Model,
            "window sizes must be -1 or more, but are {window:?}"
        );
        let is_plain = self.masked_rows == MaskedRows::Nan && self.scoring.reach() == [None, None];
        ensure!(is_plain || !self.mask_fills, Model, "`mask_fills` needs a plain softmax over all the keys");
        Ok(smallvec![query.into(), query.into(), value.into()])
    }

    fn shapes(&self, operands: &Operands<'_>) -> Inferred {
        Ok(self.all_shapes(operands)?.into_iter().take(3).collect())
    }

    fn is_composite(&self) -> bool {
        true
    }

    fn decompose(&self, graph: &mut Graph, node: &Node) -> Result<Vec<ValueId>> {
        let Some(mut standard) = self.standard(graph, node) else {
            let Expansion { outputs, .. } = expand(graph, self, node, None)?;
            return Ok(outputs[..node.outputs.len()].to_vec());
        };
        let mut inputs = node.operands().to_vec();
        let flat = self.merge_heads && inputs[..3].iter().flatten().all(|&x| graph.fact(x).rank() == Some(3));
        for (operand, input) in inputs.iter_mut().enumerate().take(3) {
            let x = node.required(operand)?;
            *input = Some(if flat {
                heads::columns(graph, x, self.columns(operand))?
            } else {
                self.split(graph, operand, x)?
            });
        }
        if flat {
            (standard.q_num_heads, standard.kv_num_heads) = (self.q_num_heads, self.kv_num_heads);
        }
        let id = graph.add(standard, inputs, node.outputs.len())?;
        let mut outputs = graph.node(id).outputs.to_vec();
        if self.merge_heads && !flat {
            outputs[0] = heads::merge_heads(graph, outputs[0])?;
        }
        Ok(outputs)
    }
}
