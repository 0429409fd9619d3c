//! Changing a graph while keeping its use lists right.

use super::{Definition, Graph, Node, NodeId, Use, ValueId};
use crate::fact::Contents;
use crate::{Fact, Tensor};

impl Graph {
    fn set_use_position(&mut self, at: Use, position: usize) {
        match at {
            Use::Node(id, slot) => self.node_mut(id).use_positions[slot] = position as u32,
            Use::Output(index) => self.outputs[index].use_position = position,
        }
    }

    pub(super) fn link(&mut self, value: ValueId, at: Use) {
        match at {
            Use::Node(id, slot) => self.node_mut(id).inputs[slot] = Some(value),
            Use::Output(index) => self.outputs[index].value = value,
        }
        self.set_use_position(at, self.uses(value).len());
        self.entry_mut(value).uses.push(at);
    }

    fn unlink(&mut self, at: Use) {
        let (value, position) = match at {
            Use::Node(id, slot) => (self.node(id).inputs[slot], self.node(id).use_positions[slot] as usize),
            Use::Output(index) => (Some(self.outputs[index].value), self.outputs[index].use_position),
        };
        let Some(value) = value else { return };
        self.entry_mut(value).uses.swap_remove(position);
        if let Some(&moved) = self.uses(value).get(position) {
            self.set_use_position(moved, position);
        }
    }

    /// Makes one use read another value.
    #[doc(hidden)]
    pub fn redirect(&mut self, at: Use, value: ValueId) {
        self.unlink(at);
        self.link(value, at);
    }

    /// Makes every use of `old` read `new`, which inherits the name if it has none.
    pub fn replace_uses(&mut self, old: ValueId, new: ValueId) {
        for at in std::mem::take(&mut self.entry_mut(old).uses) {
            self.link(new, at);
        }
        if self.value_name(new).is_none() {
            self.entry_mut(new).name = self.entry_mut(old).name.clone();
        }
    }

    /// Removes a node, and the constants that only it read.
    ///
    /// # Panics
    /// If one of its outputs is still used.
    pub fn remove(&mut self, id: NodeId) -> Node {
        assert!(self.node(id).is_dead(), "a node is removed while its outputs are used");
        (0..self.node(id).inputs.len()).for_each(|slot| self.unlink(Use::Node(id, slot)));
        let node = self.nodes[id.index()].take().expect("the node was just read");
        self.live_nodes -= 1;
        node.outputs.iter().for_each(|&value| self.forget(value));
        for &value in node.inputs.iter().flatten() {
            self.remove_if_unused_constant(value);
        }
        node
    }

    /// Removes a constant that nothing reads, freeing its tensor. Returns whether it did.
    #[doc(hidden)]
    pub fn remove_if_unused_constant(&mut self, value: ValueId) -> bool {
        let unused = self.definition(value) == Definition::Constant && self.uses(value).is_empty();
        if unused {
            self.forget(value);
        }
        unused
    }

    fn forget(&mut self, value: ValueId) {
        let entry = self.entry_mut(value);
        entry.definition = Definition::Removed;
        entry.fact.contents = Contents::Unknown;
    }

    /// Removes the nodes and constants that no output depends on.
    pub fn remove_dead(&mut self) {
        for id in self.order().into_iter().rev() {
            if self.node(id).is_dead() {
                self.remove(id);
            }
        }
        for index in 0..self.values.len() {
            self.remove_if_unused_constant(ValueId(index as u32));
        }
    }

    /// Removes the results for which `keep`, given the position, is false.
    pub fn retain_outputs(&mut self, mut keep: impl FnMut(usize) -> bool) {
        (0..self.outputs.len()).for_each(|index| self.unlink(Use::Output(index)));
        for (_, output) in
            std::mem::take(&mut self.outputs).into_iter().enumerate().filter(|(index, _)| keep(*index))
        {
            self.add_output(&output.name, output.value, output.declared);
        }
    }

    /// Removes a parameter.
    ///
    /// # Panics
    /// If it is still used.
    pub fn remove_input(&mut self, index: usize) {
        let value = self.inputs.remove(index).value;
        assert!(self.uses(value).is_empty(), "an input is removed while it is used");
        self.forget(value);
    }

    /// Turns each parameter for which `choose` gives a tensor into that constant.
    #[doc(hidden)]
    pub fn freeze_inputs(&mut self, mut choose: impl FnMut(&super::Input) -> Option<Tensor>) {
        for input in std::mem::take(&mut self.inputs) {
            match choose(&input) {
                Some(tensor) => {
                    let entry = self.entry_mut(input.value);
                    (entry.definition, entry.fact) = (Definition::Constant, tensor.into());
                }
                None => self.inputs.push(input),
            }
        }
    }

    /// Changes what is known about a parameter. Follow with [`infer_all`](Self::infer_all).
    pub fn set_input_fact(&mut self, index: usize, fact: &Fact) {
        let mut fact = fact.clone();
        if fact.constant().is_some() {
            fact.contents = Contents::Unknown;
        }
        fact.name_unknowns();
        self.entry_mut(self.inputs[index].value).fact = fact;
    }

    /// A node's regions, for changes that keep their inputs and outputs.
    #[doc(hidden)]
    pub fn regions_mut(&mut self, id: NodeId) -> &mut [Graph] {
        &mut self.node_mut(id).regions
    }

    /// Replaces each constant, in regions too, by what `map` makes of it: a tensor with the same elements.
    #[doc(hidden)]
    pub fn map_constants(&mut self, map: &mut dyn FnMut(&Tensor) -> Tensor) {
        for entry in &mut self.values {
            if let Contents::Constant(tensor) = &mut entry.fact.contents {
                *tensor = map(tensor);
            }
        }
        self.inputs
            .iter_mut()
            .filter_map(|input| input.default.as_mut())
            .for_each(|tensor| *tensor = map(tensor));
        self.nodes
            .iter_mut()
            .flatten()
            .flat_map(|node| &mut node.regions)
            .for_each(|region| region.map_constants(map));
    }

    /// Lets go of a constant's tensor, leaving its type and shape, so that weights are freed as a back end packs them.
    #[doc(hidden)]
    pub fn discard_constant(&mut self, value: ValueId) {
        self.entry_mut(value).fact.contents = Contents::Unknown;
    }
}
