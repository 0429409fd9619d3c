//! An equation as diagonals, sums and matrix products, taking the operands two at a time.

use super::equation::{Equation, Label};
use crate::ops::prelude::*;

/// What a symbolic length counts as when the order of products is chosen.
const TYPICAL_LENGTH: i64 = 128;

pub(super) fn contract(graph: &mut Graph, equation: &Equation, values: &[ValueId]) -> Result<ValueId> {
    let dtype = graph.dtype(values[0])?;
    let is_private = |label: &Label| {
        equation.inputs.iter().chain([&equation.output]).filter(|term| term.contains(label)).count() == 1
    };
    let rounds_twice = values.len() > 2 || equation.lengths.keys().any(is_private);
    let wide = match dtype {
        DType::F16 | DType::BF16 if rounds_twice => DType::F32,
        DType::I8 | DType::U8 | DType::I16 | DType::U16 => DType::I32,
        _ => dtype,
    };
    let mut terms = Vec::new();
    for (&value, labels) in values.iter().zip(&equation.inputs) {
        terms.push(Term { value: graph.cast(value, wide)?, labels: labels.clone() }.diagonal(graph)?);
    }
    // The labels that are still needed once the given terms are used up.
    let needed = |terms: &[Term], used: [usize; 2]| -> Vec<Label> {
        let others = terms.iter().enumerate().filter(|(index, _)| !used.contains(index));
        others.flat_map(|(_, term)| &term.labels).chain(&equation.output).copied().collect()
    };
    for index in 0..terms.len() {
        terms[index] = terms[index].sum_except(graph, &needed(&terms, [index; 2]))?;
    }
    loop {
        let result_size = |&pair: &[usize; 2]| {
            let needed = needed(&terms, pair);
            let stays =
                |label| needed.contains(label) && pair.iter().any(|&k| terms[k].labels.contains(label));
            let lengths = equation.lengths.iter().filter(|&(label, _)| stays(label));
            lengths.fold(1i64, |size, (_, length)| {
                size.saturating_mul(length.as_i64().unwrap_or(TYPICAL_LENGTH))
            })
        };
        let pairs = (0..terms.len()).flat_map(|b| (0..b).map(move |a| [a, b]));
        let Some([a, b]) = pairs.min_by_key(result_size) else { break };
        terms[a] = terms[a].times(graph, &terms[b], &needed(&terms, [a, b]))?;
        terms.remove(b);
    }
    let result = terms[0].ordered(graph, &equation.output)?;
    graph.cast(result, dtype)
}

/// A value with a label for each axis.
#[derive(Clone)]
struct Term {
    value: ValueId,
    labels: Vec<Label>,
}

impl Term {
    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn select(&self, keep: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(keep).collect()
    }

    fn dim(&self, graph: &Graph, label: &Label) -> Dim {
        graph
            .fact(self.value)
            .dims()
            .zip(self.axis(label))
            .map_or(Dim::UNKNOWN, |(dims, axis)| dims[axis].clone())
    }

    /// The product of some axes' lengths, as a vector of one element.
    fn length(&self, graph: &mut Graph, labels: &[Label]) -> Result<ValueId> {
        if let Some(fixed) = labels.iter().map(|label| self.dim(graph, label)).product::<Dim>().as_i64() {
            return Ok(graph.ints(&[fixed]));
        }
        let mut product = graph.ints(&[1]);
        for start in labels.iter().filter_map(|label| Some(self.axis(label)? as i64)) {
            let length = graph.apply(ShapeOf { start, end: Some(start + 1) }, [self.value])?;
            product = graph.apply(Mul, [product, length])?;
        }
        Ok(product)
    }

    fn lengths(&self, graph: &mut Graph, labels: &[Label]) -> Result<Vec<ValueId>> {
        labels.chunks(1).map(|label| self.length(graph, label)).collect()
    }

    /// The value with its axes in the order of `labels`, which may name more than it has.
    fn ordered(&self, graph: &mut Graph, labels: &[Label]) -> Result<ValueId> {
        permute(graph, self.value, labels.iter().filter_map(|label| self.axis(label)))
    }

    /// The same with each label on one axis only.
    fn diagonal(self, graph: &mut Graph) -> Result<Self> {
        let repeat =
            |(second, label)| Some((self.axis(label).filter(|&first| first < second)?, second, *label));
        let Some((first, second, label)) = self.labels.iter().enumerate().find_map(repeat) else {
            return Ok(self);
        };
        let others = (0..self.labels.len()).filter(|&axis| axis != first && axis != second);
        let mut labels: Vec<_> = others.clone().map(|axis| self.labels[axis]).collect();
        let squares = permute(graph, self.value, others.chain([first, second]))?;
        let mut lengths = self.lengths(graph, &labels)?;
        lengths.push(self.length(graph, &[label, label])?);
        let flat = reshape(graph, squares, lengths)?;
        let [start, end, axis, one] = [0, i64::MAX, -1, 1].map(|value| graph.ints(&[value]));
        let side = self.length(graph, &[label])?;
        let step = graph.apply(Add, [side, one])?;
        labels.push(label);
        Self { value: graph.apply(Slice, [flat, start, end, axis, step])?, labels }.diagonal(graph)
    }

    fn sum_except(&self, graph: &mut Graph, needed: &[Label]) -> Result<Self> {
        let axes: Vec<_> = (0..)
            .zip(&self.labels)
            .filter(|(_, label)| !needed.contains(label))
            .map(|(axis, _)| axis)
            .collect();
        if axes.is_empty() {
            return Ok(self.clone());
        }
        let axes = graph.ints(&axes);
        let value = graph.apply(ReduceSum { keepdims: false, ..ReduceSum::default() }, [self.value, axes])?;
        Ok(Self { value, labels: self.select(|label| needed.contains(label)) })
    }

    /// The same, broadcast along those of the `inner` axes that may be longer in `other`.
    fn matching(&self, graph: &mut Graph, other: &Self, inner: &[Label]) -> Result<Self> {
        let suffices = |label: &Label| {
            let own = self.dim(graph, label);
            own.broadcast(&other.dim(graph, label)).is_some_and(|common| common.same_as(&own))
        };
        if inner.iter().all(suffices) {
            return Ok(self.clone());
        }
        let length =
            |label: &[Label]| other.length(graph, if inner.contains(&label[0]) { label } else { &[] });
        let lengths: Vec<_> = self.labels.chunks(1).map(length).collect::<Result<_>>()?;
        let shape = graph.apply(Concat { axis: 0 }, lengths)?;
        Ok(Self { value: graph.apply(Expand, [self.value, shape])?, ..self.clone() })
    }

    /// The value as a batch of matrices.
    fn matrices(&self, graph: &mut Graph, [batch, rows, columns]: [&[Label]; 3]) -> Result<ValueId> {
        let ordered = self.ordered(graph, &[batch, rows, columns].concat())?;
        if rows.len() == 1 && columns.len() == 1 {
            return Ok(ordered);
        }
        let mut lengths = self.lengths(graph, batch)?;
        lengths.extend([self.length(graph, rows)?, self.length(graph, columns)?]);
        reshape(graph, ordered, lengths)
    }

    /// The product, summed over the labels that are not needed.
    fn times(&self, graph: &mut Graph, other: &Self, needed: &[Label]) -> Result<Self> {
        let inner = self.select(|label| !needed.contains(label));
        let columns = other.select(|label| !self.labels.contains(label));
        if inner.is_empty() {
            let labels = [&self.labels[..], &columns].concat();
            let factors = [self.spread(graph, &labels)?, other.spread(graph, &labels)?];
            return Ok(Self { value: graph.apply(Mul, factors)?, labels });
        }
        let batch = self.select(|label| needed.contains(label) && other.labels.contains(label));
        let rows = self.select(|label| !other.labels.contains(label));
        let left = self.matching(graph, other, &inner)?.matrices(graph, [&batch, &rows, &inner])?;
        let right = other.matching(graph, self, &inner)?.matrices(graph, [&batch, &inner, &columns])?;
        let mut value = graph.apply(MatMul, [left, right])?;
        if rows.len() != 1 || columns.len() != 1 {
            let leading = graph.apply(ShapeOf { start: 0, end: Some(batch.len() as i64) }, [value])?;
            let lengths = [vec![leading], self.lengths(graph, &rows)?, other.lengths(graph, &columns)?];
            value = reshape(graph, value, lengths.concat())?;
        }
        Ok(Self { value, labels: [batch, rows, columns].concat() })
    }

    /// The value with an axis for each of `labels`: of length 1 for those that it lacks.
    fn spread(&self, graph: &mut Graph, labels: &[Label]) -> Result<ValueId> {
        let ordered = self.ordered(graph, labels)?;
        let lacking: Vec<_> = (0..)
            .zip(labels)
            .filter(|(_, label)| !self.labels.contains(label))
            .map(|(axis, _)| axis)
            .collect();
        if lacking.is_empty() {
            return Ok(ordered);
        }
        let axes = graph.ints(&lacking);
        graph.apply(Unsqueeze, [ordered, axes])
    }
}

fn permute(graph: &mut Graph, value: ValueId, axes: impl Iterator<Item = usize>) -> Result<ValueId> {
    let perm: Vec<_> = axes.map(|axis| axis as i64).collect();
    if perm.is_sorted() { Ok(value) } else { graph.apply(Transpose { perm: Some(perm) }, [value]) }
}

fn reshape(graph: &mut Graph, value: ValueId, lengths: Vec<ValueId>) -> Result<ValueId> {
    let shape = graph.apply(Concat { axis: 0 }, lengths)?;
    graph.apply(Reshape { allowzero: true }, [value, shape])
}
