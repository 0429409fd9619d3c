//! What a rule sees of a match, and how it builds its patch.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Index;

use sardonyx_ir::ops::Variant;
use smallvec::SmallVec;

use super::pattern::Bindings;
use crate::context::{bytes_of, bytes_within};
use crate::prelude::*;

/// A place where a pattern matched. Whatever gives `None` here can end the rule with `?`.
pub(crate) struct Match<'a, 'c> {
    pub(super) graph: &'a mut Graph,
    pub(crate) context: &'a Context<'c>,
    pub(super) root: NodeId,
    pub(super) bindings: Bindings,
    pub(super) reason: Cell<Option<String>>,
}

/// A pattern or a value.
pub(crate) trait Operand: Copy {
    /// The value, unless it is left out or its pattern is in a choice that was not taken.
    fn value_in(self, found: &Match<'_, '_>) -> Option<ValueId>;
}

impl Operand for Pattern {
    fn value_in(self, found: &Match<'_, '_>) -> Option<ValueId> {
        found.binding(self).copied()
    }
}

impl Operand for ValueId {
    fn value_in(self, _: &Match<'_, '_>) -> Option<ValueId> {
        Some(self)
    }
}

impl Operand for Option<ValueId> {
    fn value_in(self, _: &Match<'_, '_>) -> Option<ValueId> {
        self
    }
}

/// The value of a pattern that is part of every match.
impl Index<Pattern> for Match<'_, '_> {
    type Output = ValueId;
    fn index(&self, pattern: Pattern) -> &ValueId {
        self.binding(pattern).expect("the pattern is not part of the match")
    }
}

/// Reading.
impl Match<'_, '_> {
    fn binding(&self, pattern: Pattern) -> Option<&ValueId> {
        self.bindings.iter().find(|(known, _)| *known == pattern).map(|(_, value)| value)
    }

    pub(crate) fn graph(&self) -> &Graph {
        self.graph
    }

    /// The last node of the match.
    pub(crate) fn root(&self) -> NodeRef<'_> {
        self.graph.node(self.root)
    }

    /// The root's first result.
    pub(crate) fn output(&self) -> ValueId {
        self.root().output()
    }

    /// One of the root's operands.
    pub(crate) fn input(&self, index: usize) -> Option<ValueId> {
        self.root().input(index)
    }

    pub(crate) fn get(&self, x: impl Operand) -> Option<ValueId> {
        x.value_in(self)
    }

    /// The node that computes `x`.
    pub(crate) fn node(&self, x: impl Operand) -> Option<NodeRef<'_>> {
        self.graph.producer(self.get(x)?)
    }

    /// The attributes of the node that computes `x`, if that is a `T`.
    pub(crate) fn op<T: Variant>(&self, x: impl Operand) -> Option<&T> {
        T::of(&self.node(x)?.get().op)
    }

    pub(crate) fn fact(&self, x: impl Operand) -> Option<&Fact> {
        Some(self.graph.fact(self.get(x)?))
    }

    pub(crate) fn dtype(&self, x: impl Operand) -> Option<DType> {
        self.fact(x)?.dtype()
    }

    pub(crate) fn dims(&self, x: impl Operand) -> Option<&[Dim]> {
        self.fact(x)?.dims()
    }

    pub(crate) fn rank(&self, x: impl Operand) -> Option<usize> {
        self.fact(x)?.rank()
    }

    /// The constant that `x` is.
    pub(crate) fn tensor(&self, x: impl Operand) -> Option<&Tensor> {
        self.fact(x)?.constant()
    }

    /// The only element of a constant.
    pub(crate) fn number(&self, x: impl Operand) -> Option<f64> {
        self.tensor(x).filter(|tensor| tensor.len() == 1)?.to_f64().ok()
    }

    /// The elements of an integer constant.
    pub(crate) fn integers(&self, x: impl Operand) -> Option<Vec<i64>> {
        self.tensor(x)?.to_i64s().ok()
    }

    /// Whether `x` certainly has the shape of the root's result.
    pub(crate) fn has_output_shape(&self, x: impl Operand) -> bool {
        self.fact(x).is_some_and(|fact| fact.same_shape_as(self.graph.fact(self.output())))
    }

    /// The matched nodes, each once.
    fn nodes(&self) -> SmallVec<[NodeRef<'_>; 8]> {
        let values = self.bindings.iter().filter(|(pattern, _)| pattern.is_node());
        let mut nodes: SmallVec<[_; 8]> =
            values.filter_map(|&(_, value)| self.graph.producer(value)).collect();
        nodes.sort_by_key(|node| node.id());
        nodes.dedup_by_key(|node| node.id());
        nodes
    }

    /// The constants that the matched nodes read, with their bytes.
    pub(super) fn constants(&self) -> SmallVec<[(ValueId, usize); 4]> {
        let operands = self.nodes().into_iter().flat_map(|node| node.get().inputs.iter().flatten());
        let mut constants: SmallVec<[_; 4]> =
            operands.filter_map(|&value| Some((value, bytes_of(self.tensor(value)?)))).collect();
        constants.sort_unstable();
        constants.dedup();
        constants
    }
}

/// Declining.
impl Match<'_, '_> {
    /// Gives up, for a reason that `explain` reports.
    pub(crate) fn decline<T>(&self, reason: impl Display) -> Option<T> {
        if self.context.options.explain {
            self.reason.set(Some(reason.to_string()));
        }
        None
    }

    /// Declines unless the condition holds.
    pub(crate) fn require(&self, condition: bool, otherwise: impl Display) -> Option<()> {
        if condition { Some(()) } else { self.decline(otherwise) }
    }

    /// Declines if the result is an error.
    pub(crate) fn check<T>(&self, result: Result<T>) -> Option<T> {
        result.map_or_else(|error| self.decline(error.message()), Some)
    }

    /// Declines unless new constants of this size may take the place of those that the match reads.
    pub(crate) fn require_room(&self, bytes: usize) -> Option<()> {
        let (constants, within) = (self.constants(), bytes_within(self.root()));
        let read = within + constants.iter().map(|(_, bytes)| bytes).sum::<usize>();
        let exclusive = constants.iter().filter(|(value, _)| self.graph.uses(*value).len() == 1);
        let freed = within + exclusive.map(|(_, bytes)| bytes).sum::<usize>();
        let fits = self.context.can_afford(bytes, read, freed);
        self.require(fits, format_args!("it would add {bytes} bytes of constants"))?;
        let fits = self.context.is_within_limit(bytes, freed);
        self.require(fits, format_args!("its {bytes} bytes of constants would pass the limit fold_bytes"))
    }

    /// Declines unless the root is the only matched node that anything else reads, so that they all go.
    pub(crate) fn require_unshared(&self) -> Option<()> {
        let nodes = self.nodes();
        let is_inside =
            |at: &Use| matches!(at, Use::Node(id, _) if nodes.iter().any(|node| node.id() == *id));
        let is_shared = |node: &&NodeRef<'_>| {
            node.id() != self.root
                && !node.outputs.iter().flat_map(|&value| self.graph.uses(value)).all(is_inside)
        };
        let Some(shared) = nodes.iter().find(is_shared) else { return Some(()) };
        self.decline(format_args!("the result of {} is also used elsewhere", shared.op.kind()))
    }
}

/// Building. What a patch does not use is removed again.
impl Match<'_, '_> {
    /// Lets `build` add nodes and constants, and do nothing else. Declines if it fails.
    pub(crate) fn build<T>(&mut self, build: impl FnOnce(&mut Graph) -> Result<T>) -> Option<T> {
        let result = build(self.graph);
        self.check(result)
    }

    pub(crate) fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.graph.constant(tensor)
    }

    /// Adds a constant `i64` vector.
    pub(crate) fn ints(&mut self, values: &[i64]) -> ValueId {
        self.graph.ints(values)
    }

    /// Adds a node with one result.
    pub(crate) fn apply(
        &mut self,
        op: impl Into<Op>,
        operands: impl IntoIterator<Item = impl Operand>,
    ) -> Option<ValueId> {
        let operands: SmallVec<[_; 4]> = operands.into_iter().map(|x| self.get(x)).collect();
        self.build(|graph| graph.apply(op, operands))
    }

    /// Puts a new node in place of the root's first result.
    pub(crate) fn replace(
        &mut self,
        op: impl Into<Op>,
        operands: impl IntoIterator<Item = impl Operand>,
    ) -> Option<Patch> {
        let value = self.apply(op, operands)?;
        self.replace_by(value)
    }

    /// Puts `x` in place of the root's first result.
    pub(crate) fn replace_by(&self, x: impl Operand) -> Option<Patch> {
        self.replace_all([self.get(x)?])
    }

    /// Puts these values in place of the root's results, in order. It must have no further ones that are used.
    pub(crate) fn replace_all(&self, values: impl IntoIterator<Item = ValueId>) -> Option<Patch> {
        let root = self.root();
        let patch: Patch = root.outputs.iter().copied().zip(values).collect();
        let leaves_one = (patch.0.len()..root.outputs.len()).any(|output| root.is_used(output));
        self.require(!leaves_one, "another of its results is used")?;
        Some(patch)
    }
}
