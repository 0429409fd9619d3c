//! Writing a graph.

use std::fmt::{self, Formatter};

use rustc_hash::FxHashSet;

use super::{write_name, write_tensor};
use crate::ops::Attribute;
use crate::{DType, Definition, Graph, NodeRef, Op, Tensor, Use, ValueId};

/// The form that [`Graph::parse`] reads.
///
/// `{:#}` adds each value's type and shape and each node's name. `{:.8}` shows at most eight elements of a tensor,
/// which cannot be read back.
impl fmt::Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("graph")?;
        Printer::new(self, 0, &[]).graph(f, 0)
    }
}

struct Printer<'a> {
    graph: &'a Graph,
    depth: usize,
    /// The label of each value that has been introduced, with its `%`.
    labels: Vec<Option<String>>,
    taken: FxHashSet<String>,
    next_number: usize,
}

impl<'a> Printer<'a> {
    fn new(graph: &'a Graph, depth: usize, captures: &[String]) -> Self {
        let mut labels = vec![None; graph.value_table_len()];
        for (input, label) in graph.inputs().iter().rev().zip(captures.iter().rev()) {
            labels[input.value.index()] = Some(label.clone());
        }
        Self { graph, depth, labels, taken: captures.iter().cloned().collect(), next_number: 0 }
    }

    /// A value's label: its name if that is free, else a number.
    fn label(&mut self, value: ValueId) -> String {
        if let Some(label) = &self.labels[value.index()] {
            return label.clone();
        }
        let name = self.graph.value_name(value).filter(|name| !name.is_empty());
        let mut label = name.map(|name| format!("%{}", fmt::from_fn(|f| write_name(f, name))));
        while label.as_ref().is_none_or(|label| !self.taken.insert(label.clone())) {
            label = Some(format!("%{}", self.next_number));
            self.next_number += 1;
        }
        self.labels[value.index()].clone_from(&label);
        label.unwrap_or_default()
    }

    fn new_line(&self, f: &mut Formatter<'_>, extra: usize) -> fmt::Result {
        write!(f, "\n{}", "  ".repeat(self.depth + extra))
    }

    fn graph(mut self, f: &mut Formatter<'_>, captures: usize) -> fmt::Result {
        let graph = self.graph;
        f.write_str("(")?;
        commas(f, &graph.inputs()[..graph.inputs().len().saturating_sub(captures)], |f, input| {
            write!(f, "{}: {}", self.label(input.value), graph.fact(input.value))?;
            input.default.iter().try_for_each(|default| f.write_str(" = ").and_then(|()| tensor(f, default)))
        })?;
        f.write_str(") {")?;
        self.constants(f, graph.values().filter(|&value| graph.uses(value).is_empty()))?;
        graph.order().into_iter().try_for_each(|id| self.node(f, graph.node(id)))?;
        self.constants(f, graph.outputs().iter().map(|output| output.value))?;
        self.new_line(f, 1)?;
        f.write_str(if graph.outputs().is_empty() { "return" } else { "return " })?;
        commas(f, graph.outputs(), |f, output| {
            let label = self.label(output.value);
            f.write_str(&label)?;
            let name = fmt::from_fn(|f| write_name(f, &output.name)).to_string();
            if graph.is_region() || label[1..] == name { Ok(()) } else { write!(f, " as {name}") }
        })?;
        self.new_line(f, 0)?;
        f.write_str("}")
    }

    fn constant(&self, value: ValueId) -> Option<&'a Tensor> {
        self.graph.fact(value).constant().filter(|_| self.graph.definition(value) == Definition::Constant)
    }

    /// A constant that has no name and is only one node's operand is written where it is used.
    fn in_place(&self, value: ValueId) -> Option<&'a Tensor> {
        let once = matches!(*self.graph.uses(value), [Use::Node(id, slot)] if slot < self.graph.node(id).operands().len());
        self.constant(value).filter(|_| once && self.graph.value_name(value).is_none())
    }

    /// Introduces the constants among these values that need a line of their own.
    fn constants(&mut self, f: &mut Formatter<'_>, values: impl Iterator<Item = ValueId>) -> fmt::Result {
        for value in values {
            if let (Some(constant), None, None) =
                (self.constant(value), self.in_place(value), &self.labels[value.index()])
            {
                self.new_line(f, 1)?;
                write!(f, "{} = ", self.label(value))?;
                tensor(f, constant)?;
            }
        }
        Ok(())
    }

    fn node(&mut self, f: &mut Formatter<'_>, node: NodeRef<'a>) -> fmt::Result {
        self.constants(f, node.inputs.iter().flatten().copied())?;
        self.new_line(f, 1)?;
        commas(f, &node.outputs, |f, &value| {
            f.write_str(&self.label(value))?;
            if f.alternate() { write!(f, ": {}", self.graph.fact(value)) } else { Ok(()) }
        })?;
        write!(f, " = {}", node.op.kind())?;
        if f.alternate() && *node.origin.name != *self.graph.value_name(node.output()).unwrap_or_default() {
            write!(f, " {:?}", node.origin.name)?;
        }
        f.write_str("(")?;
        commas(f, node.operands(), |f, operand| match operand.map(|value| (value, self.in_place(value))) {
            None => f.write_str("_"),
            Some((_, Some(constant))) => tensor(f, constant),
            Some((value, None)) => f.write_str(&self.label(value)),
        })?;
        let attributes = node.op.attributes();
        f.write_str(if attributes.is_empty() || node.operands().is_empty() { "" } else { ", " })?;
        commas(f, &attributes, |f, (name, value)| attribute(f, &node.op, name, value))?;
        f.write_str(")")?;

        let captured = node.inputs[node.operands().len()..].iter().flatten();
        let captures: Vec<String> = captured.map(|&value| self.label(value)).collect();
        if !captures.is_empty() {
            write!(f, " captures({})", captures.join(", "))?;
        }
        node.op.rules().region_names().iter().zip(&node.get().regions).try_for_each(|(name, region)| {
            write!(f, " {name}")?;
            Printer::new(region, self.depth + 1, &captures).graph(f, captures.len())
        })
    }
}

fn commas<T>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Formatter<'_>, T) -> fmt::Result,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(index, item)| {
        f.write_str(if index == 0 { "" } else { ", " })?;
        write(f, item)
    })
}

fn tensor(f: &mut Formatter<'_>, tensor: &Tensor) -> fmt::Result {
    write_tensor(f, tensor, f.precision().unwrap_or(usize::MAX))
}

fn attribute(f: &mut Formatter<'_>, op: &Op, name: &str, value: &Attribute) -> fmt::Result {
    write!(f, "{name}=")?;
    match value {
        Attribute::Int(value) => match element_type(op, name, *value) {
            Some(dtype) => write!(f, "{dtype}"),
            None => write!(f, "{value}"),
        },
        Attribute::Float(value) => write!(f, "{value:?}"),
        Attribute::String(value) => write!(f, "{value:?}"),
        Attribute::Tensor(value) => tensor(f, value),
        Attribute::Type(value) => write!(f, "type {value}"),
        Attribute::Ints(values) => write!(f, "{values:?}"),
        Attribute::Floats(values) => write!(f, "{values:?}"),
        Attribute::Strings(values) => write!(f, "{values:?}"),
    }
}

/// An integer attribute is an element type's code if the operator would take the type's name in its place.
fn element_type(op: &Op, name: &str, code: i64) -> Option<DType> {
    let (dtype, mut attributes) = (DType::from_onnx(code).ok()?, op.attributes());
    attributes.insert(name.to_owned(), Attribute::String(dtype.name().to_owned()));
    op.kind().with(attributes).is_ok().then_some(dtype)
}
