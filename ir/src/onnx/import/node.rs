//! Importing one node: a constant, an operator with its subgraphs, or a call of one of the model's functions.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use sardonyx_onnx_proto::{
    AttributeProto, FunctionProto, GraphProto, Message, ModelProto, NodeProto, OperatorSetIdProto,
};

use super::{Initializers, Scope, declared};
use crate::limits::admit_repetition;
use crate::onnx::attribute::{constant, decode_attribute};
use crate::onnx::order::free_names;
use crate::onnx::survey::{Callee, Functions};
use crate::onnx::{canonical_domain, schema};
use crate::ops::{Attributes, Custom, CustomOperator, Draft, Operands, domain};
use crate::{Fact, Graph, Op, OpKind, Origin, Result, ValueId, bail, ensure, error};

/// Files before this IR version list no opsets.
const LISTED_OPSETS: i64 = 3;

/// What is the same throughout the main graph or one call of a function, subgraphs included.
pub(super) struct Frame<'a> {
    model: &'a ModelProto,
    functions: &'a Functions<'a>,
    opsets: &'a [OperatorSetIdProto],
    /// The attributes that the function's nodes may refer to.
    arguments: Vec<(&'a str, &'a AttributeProto)>,
    /// The path of calls, which keeps the names of different calls apart.
    prefix: String,
    /// The nodes so far, in all frames.
    pub(super) imported: &'a Cell<u64>,
}

impl<'a> Frame<'a> {
    pub(super) fn main(model: &'a ModelProto, functions: &'a Functions<'a>, imported: &'a Cell<u64>) -> Self {
        Self {
            model,
            functions,
            opsets: &model.opset_import,
            arguments: Vec::new(),
            prefix: String::new(),
            imported,
        }
    }

    pub(super) fn qualified<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.prefix.is_empty() { name.into() } else { format!("{}{name}", self.prefix).into() }
    }

    fn opset(&self, domain: &str) -> Result<i64> {
        // Of several imports of one domain, the standard binds nodes to the highest.
        let highest = |imports: &[OperatorSetIdProto]| {
            let listed = imports.iter().filter(|import| canonical_domain(&import.domain) == domain);
            listed.map(|import| import.version).max()
        };
        let Some(version) = highest(self.opsets).or_else(|| highest(&self.model.opset_import)) else {
            let implied = domain != domain::ONNX || self.model.ir_version < LISTED_OPSETS;
            ensure!(implied, Model, "the model does not say which opset it uses");
            return Ok(1);
        };
        let known = schema::newest_opset(domain).unwrap_or(i64::MAX);
        ensure!(version >= 1, Model, "the model uses opset {version}, but opsets start at 1");
        ensure!(
            version <= known,
            Unsupported,
            "the model uses opset {version}, but the newest known is {known}"
        );
        Ok(version)
    }

    /// A node's attributes with references resolved. One that refers to an argument that is not given is absent.
    fn attributes(&self, node: &'a NodeProto) -> impl Iterator<Item = (&'a str, &'a AttributeProto)> {
        node.attribute.iter().filter_map(|attribute| {
            let value = match attribute.ref_attr_name.as_str() {
                "" => attribute,
                wanted => self.arguments.iter().find(|(name, _)| *name == wanted)?.1,
            };
            Some((attribute.name.as_str(), value))
        })
    }
}

type Subgraphs<'a> = Vec<(&'a str, &'a GraphProto)>;

/// About what each call of a function takes for an attribute within it. A subgraph's nodes are counted in their turn.
fn copied_bytes(attribute: &AttributeProto) -> usize {
    match &attribute.g {
        Some(graph) => graph.initializer.iter().map(Message::encoded_len).sum(),
        // An integer that is one byte in the file is eight in memory.
        None => attribute.encoded_len().max(size_of_val(&attribute.ints[..])),
    }
}

impl<'a> Scope<'a, '_> {
    pub(super) fn node(&mut self, node: &'a NodeProto) -> Result<()> {
        // A node without a name is known by its output.
        let label = [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty());
        let Some(label) = label.filter(|_| node.output.iter().any(|name| !name.is_empty())) else {
            return Ok(());
        };
        let name = self.frame.qualified(label);
        let blame = |error: crate::Error| error.in_node(&node.op_type, &name);
        let inputs: Vec<_> =
            node.input.iter().map(|name| self.lookup(name)).collect::<Result<_>>().map_err(blame)?;
        let outputs = match self.frame.functions.callee(node) {
            Some(Callee::Constant) => {
                let tensor = self.split_attributes(node).and_then(|(attributes, _)| constant(attributes));
                vec![self.graph.constant(tensor.map_err(blame)?)]
            }
            Some(Callee::Operator(kind)) => {
                let origin = Origin { operator: kind.name(), name: name.as_ref().into() };
                self.draft(kind, node, inputs).map_err(blame)?.finish(origin)?
            }
            Some(Callee::Withdrawn(operator)) => {
                let origin = Origin { operator: operator.name, name: name.as_ref().into() };
                let draft = self.draft(operator.kind, node, inputs).map_err(blame)?;
                draft.finish_after(operator.convert, origin)?
            }
            Some(Callee::Function(function)) => self.call(function, node, &name, &inputs).map_err(blame)?,
            Some(Callee::Custom(definition)) => self.custom(definition, node, &name, &inputs)?,
            None => return Err(blame(error!(Unsupported, "the operator is not supported"))),
        };
        if let Some(extra) = node.output.iter().skip(outputs.len()).find(|name| !name.is_empty()) {
            return Err(blame(error!(
                Model,
                "output {extra:?} is named, but there are only {}",
                outputs.len()
            )));
        }
        node.output.iter().zip(outputs).try_for_each(|(name, value)| self.define(name, value)).map_err(blame)
    }

    fn custom(
        &mut self,
        definition: &Arc<dyn CustomOperator>,
        node: &'a NodeProto,
        name: &str,
        inputs: &[Option<ValueId>],
    ) -> Result<Vec<ValueId>> {
        let origin = Origin { operator: OpKind::Custom.name(), name: name.into() };
        let (attributes, graphs) = self.split_attributes(node).map_err(|error| origin.blame(error))?;
        if !graphs.is_empty() {
            return Err(origin.blame(error!(Unsupported, "a custom operator cannot take a subgraph")));
        }
        self.graph.set_origin(Some(origin));
        let call = Custom { definition: definition.clone(), attributes };
        let id = self.graph.add(call, inputs.iter().copied(), node.output.len());
        self.graph.set_origin(None);
        Ok(self.graph.node(id?).outputs.to_vec())
    }

    fn split_attributes(&self, node: &'a NodeProto) -> Result<(Attributes, Subgraphs<'a>)> {
        let (mut attributes, mut graphs) = (Attributes::new(), Vec::new());
        // Two underscores mark a tool's private note, which ONNX's checker lets pass.
        for (name, attribute) in self.frame.attributes(node).filter(|(name, _)| !name.starts_with("__")) {
            if self.depth.calls > 0 {
                admit_repetition(copied_bytes(attribute))?;
            }
            if let Some(graph) = &attribute.g {
                graphs.push((name, graph));
            } else if attributes.insert(name.to_owned(), decode_attribute(name, attribute)?).is_some() {
                bail!(Model, "attribute `{name}` is given twice");
            }
        }
        Ok((attributes, graphs))
    }

    fn draft(
        &mut self,
        kind: OpKind,
        node: &'a NodeProto,
        inputs: Vec<Option<ValueId>>,
    ) -> Result<Draft<'_>> {
        let opset = self.frame.opset(kind.signature().domain)?;
        let (mut attributes, graphs) = self.split_attributes(node)?;
        // Unnamed outputs at the end are left out, unless their number has a meaning, as it has for `Split`.
        let mut outputs = node.output.len();
        let needs = |position| schema::of(kind, opset).is_some_and(|schema| schema.requires_output(position));
        while outputs > 1 && node.output[outputs - 1].is_empty() && !needs(outputs - 1) {
            outputs -= 1;
        }
        let (mut regions, mut captures) = (Vec::new(), Vec::new());
        if !graphs.is_empty() {
            let op = kind.for_regions(&attributes, graphs.iter().map(|(name, _)| *name))?;
            (regions, captures) = self.regions(&op, &graphs, &inputs, outputs)?;
            attributes.extend(
                op.attributes().into_iter().filter(|(name, _)| graphs.iter().any(|graph| graph.0 == name)),
            );
        }
        let graph = &mut *self.graph;
        Ok(Draft { graph, kind, opset, attributes, inputs, outputs, regions, captures, replacement: None })
    }

    /// The regions, in the operator's order, and the values that they capture.
    fn regions(
        &self,
        op: &Op,
        graphs: &Subgraphs<'a>,
        inputs: &[Option<ValueId>],
        outputs: usize,
    ) -> Result<(Vec<Graph>, Vec<ValueId>)> {
        let names = op.rules().region_names();
        if let Some((extra, _)) = graphs.iter().find(|(name, _)| !names.contains(name)) {
            bail!(Model, "{} has no subgraph `{extra}`", op.kind());
        }
        let find = |wanted: &&str| {
            let graph = graphs.iter().find(|(name, _)| name == wanted).map(|&(_, graph)| graph);
            let graph = graph.ok_or_else(|| error!(Model, "attribute `{wanted}` is missing"))?;
            let read = |name| Ok((name, self.lookup(name)?));
            Ok((graph, free_names(graph).into_iter().map(read).collect::<Result<Vec<_>>>()?))
        };
        let sources: Vec<_> = names.iter().map(find).collect::<Result<_>>()?;
        let mut seen = FxHashSet::default();
        let reads = sources.iter().flat_map(|(_, reads)| reads).filter_map(|&(_, value)| value);
        let captures: Vec<_> = reads
            .filter(|&value| self.graph.fact(value).constant().is_none() && seen.insert(value))
            .collect();

        let given = inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let facts: Vec<_> =
            inputs[..given].iter().map(|input| input.map(|value| self.graph.fact(value))).collect();
        let operands = Operands::new(&facts, outputs);
        let regions =
            sources.iter().map(|(source, reads)| self.region(op, &operands, source, reads, &captures));
        Ok((regions.collect::<Result<_>>()?, captures))
    }

    fn region(
        &self,
        op: &Op,
        operands: &Operands<'_>,
        source: &'a GraphProto,
        reads: &[(&'a str, Option<ValueId>)],
        captures: &[ValueId],
    ) -> Result<Graph> {
        let mut region = Graph::region();
        let mut scope = Scope::new(&mut region, self.frame, self.depth.in_subgraph()?);
        let mut initializers = Initializers::of(source)?;
        let declarations: Vec<Option<Fact>> = source.input.iter().map(|input| declared(input).ok()).collect();
        // Operands in an old version's order may not suit the rule, which runs again after the upgrade.
        let derived = match op.rules().region_inputs(operands, &declarations) {
            Err(error) if declarations.contains(&None) => return Err(error),
            derived => derived.unwrap_or_default(),
        };
        for (index, input) in source.input.iter().enumerate() {
            if index < derived.len() || !initializers.has(&input.name) {
                initializers.take(&input.name);
                let fact = derived.get(index).or(declarations[index].as_ref());
                let fact =
                    fact.ok_or_else(|| error!(Model, "input {:?} of a subgraph has no type", input.name))?;
                let value = scope.graph.add_input(&input.name, fact);
                scope.define(&input.name, value)?;
            }
        }
        let mut inner = FxHashMap::default();
        for &outer in captures {
            let fact = self.graph.fact(outer);
            inner
                .insert(outer, scope.graph.add_input(self.graph.value_name(outer).unwrap_or_default(), fact));
            scope.graph.set_input_fact(scope.graph.inputs().len() - 1, fact);
        }
        for &(name, outer) in reads {
            match outer.map(|outer| (outer, self.graph.fact(outer).constant())) {
                // Within the region, a constant can be folded and packed. The copies share their elements.
                Some((_, Some(tensor))) => {
                    let copy = scope.graph.constant(tensor.clone());
                    scope.define(name, copy)?;
                }
                Some((outer, None)) => scope.define(name, inner[&outer])?,
                None => drop(scope.names.insert(name, None)),
            }
        }
        scope.body(source, initializers)?;
        Ok(region)
    }

    /// Inlines a function.
    fn call(
        &mut self,
        function: &'a FunctionProto,
        node: &'a NodeProto,
        name: &str,
        inputs: &[Option<ValueId>],
    ) -> Result<Vec<ValueId>> {
        let (given, most) = (inputs.len(), function.input.len());
        ensure!(given <= most, Model, "{given} inputs are given, but the function takes at most {most}");
        let defaults = function.attribute_proto.iter().map(|default| (default.name.as_str(), default));
        let arguments: Vec<_> = self.frame.attributes(node).chain(defaults).collect();
        for (name, argument) in &arguments {
            let closed = argument.g.as_ref().is_none_or(|graph| free_names(graph).is_empty());
            ensure!(
                closed,
                Unsupported,
                "the graph in attribute `{name}` of a function cannot read outer values"
            );
        }
        let frame =
            Frame { opsets: &function.opset_import, arguments, prefix: format!("{name}/"), ..*self.frame };
        let mut scope = Scope::new(self.graph, &frame, self.depth.in_call()?);
        let values = inputs.iter().copied().chain(std::iter::repeat(None));
        scope.names.extend(function.input.iter().map(String::as_str).zip(values));
        scope.nodes(&function.node)?;
        let results: Vec<_> = function
            .output
            .iter()
            .take(node.output.len())
            .map(|name| scope.result(name))
            .collect::<Result<_>>()?;
        for (name, &value) in node.output.iter().zip(&results) {
            if !name.is_empty() && !inputs.contains(&Some(value)) {
                self.graph.set_value_name(value, &self.frame.qualified(name));
            }
        }
        Ok(results)
    }
}
