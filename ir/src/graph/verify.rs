//! Checking a graph's invariants, which are these, in its regions too:
//!
//! 1. The values defined as inputs are exactly the parameters, and a default has its parameter's type.
//! 2. The parameters of a main graph have distinct names, and so have its results.
//! 3. A constant has a tensor, of the type and shape in its fact. No other value has one.
//! 4. A node's outputs are defined by it, and no other value is.
//! 5. Nothing reads a removed value, and each value's use list holds exactly its uses.
//! 6. There are no cycles.
//! 7. A node has the operands and regions that its operator takes, and its regions take its captures.
//! 8. A node's operator accepts the facts of its operands, and infers nothing that contradicts those of its results.

use rustc_hash::FxHashSet;

use super::build::check_arity;
use super::{Definition, Graph, NodeRef, Use, ValueId};
use crate::{Dim, Error, ErrorKind, Fact, Result, ensure};

impl Graph {
    /// Checks that the graph is well formed and that its facts agree with its operators' rules.
    pub fn verify(&self) -> Result<()> {
        self.check()
            .map_err(|error| Error::new(ErrorKind::Internal, format!("the graph is malformed: {error}")))
    }

    fn check(&self) -> Result<()> {
        self.check_interface()?;
        self.values().try_for_each(|value| self.check_value(value))?;
        ensure!(self.nodes().count() == self.live_nodes, "its count of nodes is wrong");
        let mut placed = vec![false; self.nodes.len()];
        for node in self.order().into_iter().map(|id| self.node(id)) {
            self.check_links(node, &placed).map_err(|error| node.origin.blame(error))?;
            self.check_facts(node).map_err(|error| node.origin.blame(error))?;
            placed[node.id().index()] = true;
        }
        Ok(())
    }

    fn describe(&self, value: ValueId) -> String {
        self.value_name(value)
            .map_or_else(|| format!("value {}", value.index()), |name| format!("value {name:?}"))
    }

    fn check_interface(&self) -> Result<()> {
        let parameters: FxHashSet<_> = self.inputs.iter().map(|input| input.value).collect();
        let defined: FxHashSet<_> =
            self.values().filter(|&value| self.definition(value) == Definition::Input).collect();
        ensure!(
            parameters == defined && defined.len() == self.inputs.len(),
            "its inputs are not its parameters"
        );
        let mut names = FxHashSet::default();
        for input in &self.inputs {
            ensure!(self.is_region || names.insert(&input.name), "two inputs are named {:?}", input.name);
            let (fact, default) = (self.fact(input.value), input.default.clone().map(Fact::from));
            let fits = default.is_none_or(|default| !contradicts(fact, &default));
            ensure!(fits, "the default of input {:?} is not {fact}", input.name);
        }
        names.clear();
        for (index, output) in self.outputs.iter().enumerate() {
            ensure!(self.is_region || names.insert(&output.name), "two outputs are named {:?}", output.name);
            self.check_use(output.value, Use::Output(index), output.use_position)?;
        }
        Ok(())
    }

    fn check_use(&self, value: ValueId, at: Use, position: usize) -> Result<()> {
        ensure!(value.index() < self.values.len(), "a value of another graph is used");
        ensure!(
            self.definition(value) != Definition::Removed,
            "{} is used but removed",
            self.describe(value)
        );
        ensure!(
            self.uses(value).get(position) == Some(&at),
            "a use of {} is not listed",
            self.describe(value)
        );
        Ok(())
    }

    fn check_value(&self, value: ValueId) -> Result<()> {
        let (fact, definition) = (self.fact(value), self.definition(value));
        let tensor_fits = match fact.constant() {
            Some(tensor) => definition == Definition::Constant && !contradicts(fact, &tensor.clone().into()),
            None => definition != Definition::Constant,
        };
        ensure!(
            tensor_fits,
            "the fact of {} does not suit its definition, {definition:?}",
            self.describe(value)
        );
        if let Definition::Node(id, output) = definition {
            let made = self.get(id).is_some_and(|node| node.outputs.get(output) == Some(&value));
            ensure!(made, "{} is not an output of the node that defines it", self.describe(value));
        }
        for (position, &at) in self.uses(value).iter().enumerate() {
            let found = match at {
                Use::Node(id, slot) => self
                    .get(id)
                    .and_then(|node| Some(((*node.inputs.get(slot)?)?, node.use_positions[slot] as usize))),
                Use::Output(index) => {
                    self.outputs.get(index).map(|output| (output.value, output.use_position))
                }
            };
            ensure!(
                found == Some((value, position)),
                "{} lists a use that it does not have",
                self.describe(value)
            );
        }
        Ok(())
    }

    fn check_links(&self, node: NodeRef<'_>, placed: &[bool]) -> Result<()> {
        for (slot, value) in
            node.inputs.iter().enumerate().filter_map(|(slot, value)| Some((slot, (*value)?)))
        {
            self.check_use(value, Use::Node(node.id(), slot), node.use_positions[slot] as usize)?;
            let ready = self.producer(value).is_none_or(|producer| placed[producer.id().index()]);
            ensure!(ready, "{} is part of a cycle", self.describe(value));
        }
        for (index, &value) in node.outputs.iter().enumerate() {
            ensure!(
                self.definition(value) == Definition::Node(node.id(), index),
                "output {index} is defined elsewhere"
            );
        }
        check_arity(&node, node.outputs.len())
    }

    fn check_facts(&self, node: NodeRef<'_>) -> Result<()> {
        for region in &node.regions {
            region.check()?;
            for (inner, outer) in
                region.inputs.iter().rev().zip(node.inputs.iter().rev().take(node.captures).flatten())
            {
                let (inner, outer) = (region.fact(inner.value), self.fact(*outer));
                ensure!(!contradicts(inner, outer), "a region takes {inner} for a captured {outer}");
            }
        }
        let inferred = self.infer(&mut node.get().clone(), node.outputs.len())?;
        for (inferred, &value) in inferred.iter().zip(&node.outputs) {
            let known = self.fact(value);
            let name = || self.describe(value);
            ensure!(
                !contradicts(known, inferred),
                "{} is held to be {known}, but is inferred to be {inferred}",
                name()
            );
            if let (Some(known), Some(inferred)) = (known.contents(), inferred.contents()) {
                ensure!(
                    !differ(&known, &inferred),
                    "{} is held to contain {known:?}, not {inferred:?}",
                    name()
                );
            }
        }
        Ok(())
    }
}

fn contradicts(a: &Fact, b: &Fact) -> bool {
    a.ty != b.ty || a.dims().zip(b.dims()).is_some_and(|(a, b)| differ(a, b))
}

fn differ(a: &[Dim], b: &[Dim]) -> bool {
    a.len() != b.len() || a.iter().zip(b).any(|(a, b)| a.differs_from(b))
}
