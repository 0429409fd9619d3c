//! A node on its way in from a file, while it is converted to the newest version of its operator.

use super::table::ENTRIES;
use super::{Attribute, Attributes, Field, OpKind};
use crate::{Graph, Result, Tensor, ValueId, bail, error};

/// A node as some opset writes it. [`Operator::upgrade`](super::Operator::upgrade) edits it into the newest form.
pub struct Draft<'a> {
    /// The graph that it joins, for any further nodes that the conversion needs.
    pub graph: &'a mut Graph,
    /// The operator. An upgrade that changes it must leave the newest form of the other one.
    pub kind: OpKind,
    /// The version of the operator's domain that the model imports.
    pub opset: i64,
    /// The attributes. One that is left over after the upgrade and is not a field of the operator is an error.
    pub attributes: Attributes,
    /// The operands.
    pub inputs: Vec<Option<ValueId>>,
    /// How many outputs the file names.
    pub outputs: usize,
    /// The subgraphs, in the order of [`region_names`](super::Operator::region_names).
    pub regions: Vec<Graph>,
    /// The outer values that the subgraphs read.
    pub captures: Vec<ValueId>,
    /// Set by an upgrade that has added nodes of its own in place of this one: the values of its outputs.
    pub replacement: Option<Vec<ValueId>>,
}

impl Draft<'_> {
    /// Removes an attribute and returns its value.
    pub fn take<T: Field>(&mut self, name: &str) -> Result<Option<T>> {
        T::take(name, &mut self.attributes)
    }

    /// Sets an attribute.
    pub fn set(&mut self, name: &str, value: impl Field) {
        value.put(name, &mut self.attributes);
    }

    /// Sets an attribute that is absent, for a version whose default differs from the newest one's.
    pub fn default_to(&mut self, name: &str, value: impl Field) {
        if !self.attributes.contains_key(name) {
            self.set(name, value);
        }
    }

    /// An operand that must be there.
    pub fn required(&self, index: usize) -> Result<ValueId> {
        self.inputs.get(index).copied().flatten().ok_or_else(|| error!(Model, "input {index} is missing"))
    }

    /// Sets an operand, leaving out any before it that are not given.
    pub fn set_input(&mut self, index: usize, value: ValueId) {
        self.inputs.resize(self.inputs.len().max(index + 1), None);
        self.inputs[index] = Some(value);
    }

    /// Moves an attribute, if it is there, to a constant operand. Integers become `i64` and floats `f32`.
    pub fn attribute_to_input(&mut self, name: &str, index: usize) -> Result<()> {
        let tensor = match self.attributes.remove(name) {
            None => return Ok(()),
            Some(Attribute::Int(value)) => Tensor::scalar(value),
            Some(Attribute::Float(value)) => Tensor::scalar(value),
            Some(Attribute::Ints(values)) => Tensor::vector(values),
            Some(Attribute::Floats(values)) => Tensor::vector(values),
            Some(other) => bail!(Model, "attribute `{name}` must be numeric, but is {other:?}"),
        };
        let value = self.graph.constant(tensor);
        self.set_input(index, value);
        Ok(())
    }

    /// Upgrades the node, adds it to the graph and returns its outputs.
    pub fn finish(mut self, origin: crate::Origin) -> Result<Vec<ValueId>> {
        // Opsets before 6 carry this hint about memory on many operators.
        self.attributes.remove("consumed_inputs");
        let upgrade = ENTRIES[self.kind as usize].upgrade;
        self.finish_after(upgrade, origin)
    }

    /// Adds a node that has the newest form already.
    pub(crate) fn finish_as_it_is(self, origin: crate::Origin) -> Result<Vec<ValueId>> {
        self.finish_after(|_| Ok(()), origin)
    }

    /// Adds the node as `upgrade` leaves it.
    pub(crate) fn finish_after(
        mut self,
        upgrade: fn(&mut Draft<'_>) -> Result<()>,
        origin: crate::Origin,
    ) -> Result<Vec<ValueId>> {
        self.graph.set_origin(Some(origin.clone()));
        let outputs = upgrade(&mut self).and_then(|()| self.add());
        self.graph.set_origin(None);
        outputs.map_err(|error| if error.node() == Some(&origin.name) { error } else { origin.blame(error) })
    }

    fn add(&mut self) -> Result<Vec<ValueId>> {
        if let Some(values) = self.replacement.take() {
            return Ok(values);
        }
        let op = self.kind.with(std::mem::take(&mut self.attributes))?;
        let regions = std::mem::take(&mut self.regions);
        let id = self.graph.add_with_regions(op, &self.inputs, self.outputs, regions, &self.captures)?;
        Ok(self.graph.node(id).outputs.to_vec())
    }
}
