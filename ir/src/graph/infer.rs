//! Applying the operators' rules to find each value's fact.

use smallvec::SmallVec;

use super::{Graph, Node, NodeId};
use crate::fact::{Contents, tracks_contents};
use crate::ops::{Operands, Stop};
use crate::{CONTENTS_LIMIT, DType, Dim, Fact, Limits, Result, Symbol, ensure, error};

type Facts = SmallVec<[Fact; 1]>;

impl Graph {
    /// The facts of a node's outputs. Its regions are inferred on the way.
    pub(super) fn infer(&self, node: &mut Node, outputs: usize) -> Result<Facts> {
        let facts: SmallVec<[_; 4]> =
            node.inputs.iter().map(|input| input.map(|value| self.fact(value))).collect();
        let (operands, captures) = facts.split_at(facts.len() - node.captures);
        let rules = node.op.rules();
        if !node.regions.is_empty() {
            for region in &mut node.regions {
                let first = region.inputs.len() - captures.len();
                captures
                    .iter()
                    .flatten()
                    .enumerate()
                    .for_each(|(k, fact)| region.set_input_fact(first + k, fact));
            }
            rules.infer_regions(
                &Operands::new(operands, outputs).with_regions(&[], captures),
                &mut node.regions,
            )?;
        }
        let operands = Operands::new(operands, outputs).with_regions(&node.regions, captures);

        let mut results: Facts =
            rules.types(&operands)?.into_iter().take(outputs).map(Fact::of_type).collect();
        ensure!(
            results.len() == outputs,
            Model,
            "{outputs} outputs are named, but the operator has {}",
            results.len()
        );
        match rules.shapes(&operands) {
            Ok(shapes) => results.iter_mut().zip(shapes.0).for_each(|(fact, shape)| fact.shape = shape),
            Err(Stop::Invalid(error)) if !self.is_region => return Err(error),
            Err(_) => return Ok(results),
        }
        for fact in &results {
            Limits::current().admit_rank(fact.rank().unwrap_or(0))?;
            let negative =
                fact.dims().unwrap_or_default().iter().any(|dim| dim.as_i64().is_some_and(i64::is_negative));
            if negative && self.is_region {
                return Ok(results.iter().map(|fact| Fact::of_type(fact.ty.clone())).collect());
            }
            ensure!(!negative, "the result {fact} would have a negative dimension");
        }
        let first = &mut results[0];
        if let (Some(dtype), Some(count @ ..=CONTENTS_LIMIT)) =
            (first.dtype(), first.element_count().as_usize())
            && tracks_contents(dtype)
            // No rule is asked about an empty result, whose other axes may be too long to loop over.
            && let Some(contents) = if count == 0 { Some(Vec::new()) } else { rules.contents(&operands) }
            && contents.len() == count
        {
            first.contents =
                Contents::Symbolic(contents.into_iter().map(|dim| within_range(dim, dtype)).collect());
        }
        Ok(results)
    }

    fn infer_existing(&mut self, id: NodeId) -> Result<Facts> {
        let mut node =
            self.nodes[id.index()].take().ok_or_else(|| error!(Internal, "a removed node is inferred"))?;
        let outputs = node.outputs.len();
        let facts = self.infer(&mut node, outputs).map_err(|error| node.origin.blame(error));
        self.nodes[id.index()] = Some(node);
        facts
    }

    /// Infers a node again after its operands were replaced by equal values, keeping whatever was known before.
    /// Returns whether an output's fact changed.
    #[doc(hidden)]
    pub fn refine(&mut self, id: NodeId) -> Result<bool> {
        let mut changed = false;
        for (mut fact, value) in self.infer_existing(id)?.into_iter().zip(self.node(id).outputs.clone()) {
            let old = self.fact(value);
            match (&mut fact.shape, &old.shape) {
                (None, _) => fact.shape = old.shape.clone(),
                (Some(dims), Some(old_dims)) if dims.len() == old_dims.len() => {
                    for (dim, old_dim) in dims.iter_mut().zip(old_dims) {
                        if dim.is_unknown() || old_dim.as_i64().is_some() {
                            *dim = old_dim.clone();
                        }
                    }
                }
                _ => {}
            }
            if fact.contents == Contents::Unknown {
                fact.contents = old.contents.clone();
            }
            fact.name_unknowns();
            changed |= fact != *old;
            self.entry_mut(value).fact = fact;
        }
        Ok(changed)
    }

    /// Takes over what an earlier graph knew of a value's shape, apart from its unnamed symbols. That comes from a
    /// file, so a length that inference has fixed stands: the value's contents rest on it.
    pub(crate) fn assume(&mut self, value: super::ValueId, known: &Fact) {
        let (fact, Some(known)) = (&mut self.entry_mut(value).fact, known.dims()) else { return };
        let is_named = |dim: &Dim| {
            !dim.is_unknown() && dim.symbols().iter().all(|symbol| matches!(symbol, Symbol::Named(_)))
        };
        let dims = fact.shape.get_or_insert_with(|| known.iter().map(|_| Dim::UNKNOWN).collect());
        dims.iter_mut()
            .zip(known)
            .filter(|(dim, known)| dim.as_i64().is_none() && is_named(known))
            .for_each(|(dim, known)| *dim = known.clone());
        fact.name_unknowns();
    }

    /// Infers every node afresh from the facts of the inputs.
    pub fn infer_all(&mut self) -> Result<()> {
        for id in self.order() {
            for (mut fact, value) in self.infer_existing(id)?.into_iter().zip(self.node(id).outputs.clone()) {
                fact.name_unknowns();
                self.entry_mut(value).fact = fact;
            }
        }
        Ok(())
    }
}

/// Symbolic arithmetic is done in 64 bits; a fixed result that its type would wrap is left to the kernel.
fn within_range(dim: Dim, dtype: DType) -> Dim {
    let wraps = dtype == DType::I32 && dim.as_i64().is_some_and(|value| i32::try_from(value).is_err());
    if wraps { Dim::UNKNOWN } else { dim }
}
