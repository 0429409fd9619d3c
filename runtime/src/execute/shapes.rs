//! Running a step's shape rule only when its answer may have changed.

use sardonyx_ir::backend::{Destination, Inputs, resolve_shapes};
use sardonyx_ir::{Result, Value};

use crate::plan::{Source, Step};

/// A rule that reads a larger operand is run every time.
const MOST_BYTES_KEPT: usize = 1024;
/// Stands for the rank of a value that is not a tensor.
const NO_TENSOR: usize = usize::MAX;

/// What the rule last saw of the operands that are not constant.
#[derive(Default)]
pub(super) struct ShapeCache {
    is_valid: bool,
    /// Whether it read no elements, not even a constant's, so that its answer also serves a twin.
    is_by_shapes: bool,
    /// Each operand's rank and then its lengths.
    shapes: Vec<usize>,
    /// The operands whose elements it read.
    contents: Vec<(usize, Vec<u8>)>,
}

/// What a step's rule last saw, and the destinations that hold the shapes which it gave.
pub(super) type Answer<'a> = (&'a ShapeCache, &'a [Destination]);

fn variable<'a>(step: &Step, inputs: Inputs<'a>) -> impl Iterator<Item = (usize, Option<&'a Value>)> {
    let values = inputs.0.iter().copied().enumerate();
    values.filter(|&(index, _)| matches!(step.inputs[index].source, Source::Register(_)))
}

fn flattened_shapes(step: &Step, inputs: Inputs<'_>) -> impl Iterator<Item = usize> {
    variable(step, inputs).flat_map(|(_, value)| {
        let (rank, lengths) = match value {
            Some(Value::Tensor(tensor)) => (tensor.rank(), tensor.shape()),
            _ => (NO_TENSOR, &[][..]),
        };
        std::iter::once(rank).chain(lengths.iter().copied())
    })
}

fn bytes_of(inputs: Inputs<'_>, index: usize) -> Option<&[u8]> {
    inputs.optional(index)?.as_bytes().ok().filter(|bytes| bytes.len() <= MOST_BYTES_KEPT)
}

impl ShapeCache {
    /// Makes the destinations' shapes right for these inputs, or fails if the operator does not take them.
    pub(super) fn refresh(
        &mut self,
        step: &Step,
        twin: Option<Answer<'_>>,
        inputs: Inputs<'_>,
        destinations: &mut [Destination],
    ) -> Result<()> {
        let has_seen =
            |cache: &Self| cache.is_valid && flattened_shapes(step, inputs).eq(cache.shapes.iter().copied());
        if has_seen(self)
            && self.contents.iter().all(|(index, bytes)| bytes_of(inputs, *index) == Some(bytes))
        {
            return Ok(());
        }
        if let Some((cache, answers)) = twin.filter(|(cache, _)| cache.is_by_shapes && has_seen(cache)) {
            destinations.iter_mut().zip(answers).for_each(|(to, from)| to.shape.clone_from(&from.shape));
            self.shapes.clone_from(&cache.shapes);
            self.contents.clear();
            (self.is_valid, self.is_by_shapes) = (true, true);
            return Ok(());
        }
        let was_read =
            resolve_shapes(&step.op, inputs, |index| step.inputs[index].fact.as_ref(), destinations)?;
        self.is_by_shapes = !was_read.contains(&true);
        self.shapes.clear();
        self.shapes.extend(flattened_shapes(step, inputs));
        let read = variable(step, inputs).filter(|&(index, _)| was_read[index]);
        let contents: Option<_> =
            read.map(|(index, _)| Some((index, bytes_of(inputs, index)?.to_vec()))).collect();
        // A shape that the rule left open is the kernel's to set, and must be open again in the next run.
        self.is_valid =
            contents.is_some() && destinations.iter().all(|destination| destination.shape.is_some());
        self.contents = contents.unwrap_or_default();
        Ok(())
    }
}
