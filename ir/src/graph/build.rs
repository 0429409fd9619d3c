//! Adding to a graph. Each new node's facts are inferred at once, so an error comes from the call that causes it.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Definition, Graph, Input, Node, NodeId, Origin, Output, Use, ValueEntry, ValueId};
use crate::limits::Depth;
use crate::{DType, Dim, Fact, Op, Result, Tensor, ensure, error};

impl Graph {
    fn new_value(&mut self, definition: Definition, mut fact: Fact) -> ValueId {
        fact.name_unknowns();
        self.values.push(ValueEntry { definition, fact, name: None, uses: Vec::new() });
        ValueId(self.values.len() as u32 - 1)
    }

    /// Adds a parameter after the others.
    pub fn add_input(&mut self, name: &str, fact: &Fact) -> ValueId {
        self.add_optional_input(name, fact, None)
    }

    /// Adds a parameter that callers may leave out if it has a default.
    pub fn add_optional_input(&mut self, name: &str, fact: &Fact, default: Option<Tensor>) -> ValueId {
        let value = self.new_value(Definition::Input, fact.without_contents());
        self.set_value_name(value, name);
        self.inputs.push(Input { name: name.to_owned(), value, default });
        value
    }

    /// Adds a result after the others.
    pub fn add_output(&mut self, name: &str, value: ValueId, declared: Option<Fact>) {
        self.outputs.push(Output { name: name.to_owned(), value, declared, use_position: 0 });
        self.link(value, Use::Output(self.outputs.len() - 1));
    }

    /// Adds a constant.
    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        self.new_value(Definition::Constant, tensor.into())
    }

    /// Adds a constant `i64` vector.
    pub fn ints(&mut self, values: &[i64]) -> ValueId {
        self.constant(Tensor::vector(values))
    }

    /// Adds a constant scalar of any real type.
    pub fn scalar(&mut self, dtype: DType, value: f64) -> Result<ValueId> {
        Ok(self.constant(Tensor::from_f64s(dtype, &[], &[value])?))
    }

    /// Names a value, for messages and export.
    pub fn set_value_name(&mut self, value: ValueId, name: &str) {
        self.entry_mut(value).name = Some(name.into());
    }

    /// Attributes the nodes added from now on to a node of the source model.
    #[doc(hidden)]
    pub fn set_origin(&mut self, origin: Option<Origin>) {
        self.origin = origin;
    }

    /// Adds a node with one output, and returns that.
    pub fn apply<V: Into<Option<ValueId>>>(
        &mut self,
        op: impl Into<Op>,
        inputs: impl IntoIterator<Item = V>,
    ) -> Result<ValueId> {
        let id = self.add(op, inputs, 1)?;
        Ok(self.node(id).output())
    }

    /// Adds a node with `outputs` results.
    pub fn add<V: Into<Option<ValueId>>>(
        &mut self,
        op: impl Into<Op>,
        inputs: impl IntoIterator<Item = V>,
        outputs: usize,
    ) -> Result<NodeId> {
        let inputs: SmallVec<[_; 4]> = inputs.into_iter().map(Into::into).collect();
        self.add_with_regions(op.into(), &inputs, outputs, Vec::new(), &[])
    }

    /// Adds a node with regions, each of which takes `captures` as its last inputs.
    pub fn add_with_regions(
        &mut self,
        op: Op,
        operands: &[Option<ValueId>],
        outputs: usize,
        regions: Vec<Graph>,
        captures: &[ValueId],
    ) -> Result<NodeId> {
        let origin =
            self.origin.clone().unwrap_or_else(|| Origin { operator: op.kind().name(), name: "".into() });
        let given = operands.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let inputs: SmallVec<_> =
            operands[..given].iter().copied().chain(captures.iter().copied().map(Some)).collect();
        let use_positions = SmallVec::from_elem(0, inputs.len());
        let mut node = Node {
            op,
            inputs,
            outputs: SmallVec::new(),
            regions,
            captures: captures.len(),
            origin,
            use_positions,
        };
        let checked = check_arity(&node, outputs).and_then(|()| check_depth(&node));
        let facts = checked.and_then(|()| self.infer(&mut node, outputs));
        let facts = facts.map_err(|error| node.origin.blame(error))?;

        let id = NodeId(self.nodes.len() as u32);
        node.outputs = (facts.into_iter().enumerate())
            .map(|(k, fact)| self.new_value(Definition::Node(id, k), fact))
            .collect();
        let inputs = node.inputs.clone();
        self.nodes.push(Some(node));
        self.live_nodes += 1;
        for (slot, value) in inputs.into_iter().enumerate().filter_map(|(slot, value)| Some((slot, value?))) {
            self.link(value, Use::Node(id, slot));
        }
        Ok(id)
    }

    /// Copies a region into this graph, with an argument for each of its inputs, and returns its results.
    #[doc(hidden)]
    pub fn inline(&mut self, region: &Graph, arguments: &[ValueId]) -> Result<Vec<ValueId>> {
        let (taken, given) = (region.inputs().len(), arguments.len());
        ensure!(taken == given, Internal, "a region of {taken} inputs was given {given} arguments");
        let origin = self.origin.clone();
        let parameters = region.inputs().iter().map(|input| input.value);
        let mut copies: FxHashMap<_, _> = parameters.zip(arguments.iter().copied()).collect();
        for value in region.values() {
            if let Some(tensor) = region.fact(value).constant() {
                copies.entry(value).or_insert_with(|| self.constant(tensor.clone()));
            }
        }
        for node in region.order().into_iter().map(|id| region.node(id)) {
            let operands: Vec<_> =
                node.operands().iter().map(|operand| operand.map(|value| copies[&value])).collect();
            let captures: Vec<_> =
                node.inputs[operands.len()..].iter().flatten().map(|value| copies[value]).collect();
            self.set_origin(Some(node.origin.clone()));
            let id = self.add_with_regions(
                node.op.clone(),
                &operands,
                node.outputs.len(),
                node.regions.clone(),
                &captures,
            )?;
            copies.extend(node.outputs.iter().copied().zip(self.node(id).outputs.iter().copied()));
        }
        self.set_origin(origin);
        Ok(region.outputs().iter().map(|output| copies[&output.value]).collect())
    }

    /// The element type of a value that must be a tensor.
    pub fn dtype(&self, value: ValueId) -> Result<DType> {
        self.fact(value).ty.dtype()
    }

    /// The dimensions of a value whose rank must be known.
    pub fn dims(&self, value: ValueId) -> Result<&[Dim]> {
        let unknown = || error!(Unsupported, "the rank of an operand must be known when the model is loaded");
        self.fact(value).dims().ok_or_else(unknown)
    }
}

fn check_depth(node: &Node) -> Result<()> {
    let Some(height) = node.regions.iter().map(Graph::height).max() else { return Ok(()) };
    Depth { subgraphs: height, calls: 0 }.in_subgraph().map(drop)
}

pub(super) fn check_arity(node: &Node, outputs: usize) -> Result<()> {
    let (signature, given) = (node.op.kind().signature(), node.operands().len());
    let (least, most) = signature.inputs;
    (0..least).try_for_each(|index| node.required(index).map(drop))?;
    ensure!(given <= most, Model, "{given} inputs are given, but the operator takes at most {most}");
    ensure!(outputs > 0, Model, "the node has no outputs");
    let (regions, needed) = (node.regions.len(), node.op.rules().region_names().len());
    ensure!(regions == needed, Model, "{regions} subgraphs are given, but the operator takes {needed}");
    let takes_captures =
        node.regions.iter().all(|region| region.is_region && region.inputs.len() >= node.captures);
    ensure!(
        takes_captures && (needed > 0 || node.captures == 0),
        Model,
        "the subgraphs do not take the captured values"
    );
    Ok(())
}
