//! Reading a graph.

use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::terms::{CURLY, ROUND};
use crate::ops::{Attributes, Draft, domain};
use crate::{Error, Fact, Graph, OpKind, Origin, Result, ValueId, error};

impl Graph {
    /// Reads the text form, which [`Display`](std::fmt::Display) writes.
    ///
    /// ```text
    /// graph(%x: f32[n, 8], %go: bool[], %bias: f32[8] = f32[8]{0.0}) {   # `%bias` has a default
    ///   %w = f32[8, 2]{0.5}                        # a constant; one element fills the shape
    ///   %p: f32[n, 2] = MatMul(%x, %w)             # a stated type and shape are checked
    ///   %c = Clip "clip_1"(%p, _, f32[]{6.0})      # a node's name, an omitted operand, a constant in place
    ///   %a, %b = Split(%c, axis=1, num_outputs=2)  # attributes follow the operands
    ///   %h = Cast(%a, to=f16)
    ///   %y = If(%go) captures(%b) then_branch() {  # regions see only their parameters and the captures
    ///     %0 = Neg(%b)                             # a number is no name
    ///     return %0
    ///   } else_branch() {
    ///     return %b
    ///   }
    ///   return %y, %h as half                      # an output is named after its value, or by `as`
    /// }
    /// ```
    ///
    /// Line breaks are blanks. Names that are not identifiers go in quotes. A dimension is a number, a name, `?` or a
    /// polynomial such as `2*n + 1`; a type without dimensions has unknown rank. Operators of other domains are written
    /// as in `com.microsoft.Gelu`. Operators have their newest form, unless the text starts as in `opset 11 graph(`.
    pub fn parse(text: &str) -> Result<Self> {
        let cursor = &mut Cursor::new(text);
        let opset = cursor.eat_word("opset").then(|| cursor.number("an opset")).transpose()?;
        cursor.expect("graph")?;
        let builder = Builder { graph: Self::default(), names: FxHashMap::default(), opset };
        let graph = crate::Limits::current().apply(|| builder.read(cursor, &[]))?;
        if cursor.rest().is_empty() { Ok(graph) } else { Err(cursor.expected("the end")) }
    }
}

impl FromStr for Graph {
    type Err = Error;
    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text)
    }
}

/// A value's label where the text has it.
struct Label<'a> {
    at: Cursor<'a>,
    /// Quoted unless it is a number, so that `%0` and `%"0"` differ.
    key: String,
    /// Empty for a number.
    name: String,
}

impl<'a> Label<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Result<Self> {
        let at = *cursor;
        cursor.expect("%")?;
        let numbered = cursor.peek_word().parse::<usize>().is_ok();
        let name = cursor.name()?;
        Ok(if numbered {
            Self { at, key: name, name: String::new() }
        } else {
            Self { at, key: format!("{name:?}"), name }
        })
    }
}

struct Builder {
    graph: Graph,
    names: FxHashMap<String, ValueId>,
    opset: Option<i64>,
}

impl Builder {
    fn define(&mut self, label: &Label<'_>, value: ValueId) -> Result<()> {
        if self.names.insert(label.key.clone(), value).is_some() {
            return Err(label.at.locate(error!(Model, "value {} is defined twice", label.key)));
        }
        if !label.name.is_empty() && self.graph.value_name(value).is_none() {
            self.graph.set_value_name(value, &label.name);
        }
        Ok(())
    }

    fn lookup(&self, label: &Label<'_>) -> Result<ValueId> {
        let advice = if self.graph.is_region() { "; list outer values in `captures(...)`" } else { "" };
        let undefined = || label.at.locate(error!(Model, "value {} is not defined{advice}", label.key));
        self.names.get(&label.key).copied().ok_or_else(undefined)
    }

    /// Reads the parameters and the body.
    fn read(mut self, cursor: &mut Cursor<'_>, captures: &[(Label<'_>, Fact)]) -> Result<Graph> {
        cursor.list(ROUND, |cursor| {
            let label = Label::read(cursor)?;
            let fact = cursor.expect(":").and_then(|()| cursor.fact())?;
            let default = cursor.eat("=").then(|| cursor.tensor()).transpose()?;
            let value = self.graph.add_optional_input(&label.name, &fact, default);
            self.define(&label, value)
        })?;
        for (label, fact) in captures {
            let value = self.graph.add_input(&label.name, fact);
            self.graph.set_input_fact(self.graph.inputs().len() - 1, fact);
            self.names.entry(label.key.clone()).or_insert(value);
        }
        cursor.between(CURLY, |cursor| {
            while !cursor.eat_word("return") {
                self.statement(cursor)?;
            }
            while !cursor.sees("}") && (self.graph.outputs().is_empty() || cursor.eat(",")) {
                let value = self.operand(cursor)?;
                let name = cursor.eat_word("as").then(|| cursor.name()).transpose()?;
                let name = name.or(self.graph.value_name(value).map(str::to_owned));
                let name = name.unwrap_or_else(|| format!("output{}", self.graph.outputs().len()));
                self.graph.add_output(&name, value, None);
            }
            Ok(())
        })?;
        Ok(self.graph)
    }

    fn operand(&mut self, cursor: &mut Cursor<'_>) -> Result<ValueId> {
        if cursor.sees_tensor() {
            Ok(self.graph.constant(cursor.tensor()?))
        } else if cursor.sees("%") {
            self.lookup(&Label::read(cursor)?)
        } else {
            Err(cursor.expected("a value or a tensor"))
        }
    }

    fn statement(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        if !cursor.sees("%") {
            return Err(cursor.expected("a value or `return`"));
        }
        let mut results = Vec::new();
        while results.is_empty() || cursor.eat(",") {
            results.push((Label::read(cursor)?, cursor.eat(":").then(|| cursor.fact()).transpose()?));
        }
        cursor.expect("=")?;
        let values = if results.len() == 1 && cursor.sees_tensor() {
            vec![self.operand(cursor)?]
        } else {
            self.node(cursor, &results[0].0.name, results.len())?
        };
        for ((label, stated), value) in results.iter().zip(values) {
            self.define(label, value)?;
            let inferred = self.graph.fact(value);
            // Compared as text, in which all unnamed dimensions look alike.
            if let Some(stated) = stated.as_ref().filter(|stated| stated.to_string() != inferred.to_string())
            {
                return Err(label
                    .at
                    .locate(error!(Model, "value {} is {inferred}, not {stated}", label.key)));
            }
        }
        Ok(())
    }

    fn node(&mut self, cursor: &mut Cursor<'_>, first_output: &str, outputs: usize) -> Result<Vec<ValueId>> {
        let start = *cursor;
        let word = cursor.word();
        let (domain, name) = word.rsplit_once('.').unwrap_or((domain::ONNX, word));
        let kind = OpKind::find(domain, name).ok_or_else(|| start.expected("an operator"))?;
        let name = if cursor.sees("\"") { cursor.string()? } else { first_output.to_owned() };
        let origin = Origin { operator: kind.name(), name: name.into() };

        let (mut inputs, mut attributes) = (Vec::new(), Attributes::new());
        cursor.list(ROUND, |cursor| {
            if cursor.eat_word("_") {
                inputs.push(None);
            } else if cursor.peek_word().is_empty() || cursor.sees_tensor() {
                inputs.push(Some(self.operand(cursor)?));
            } else {
                attributes
                    .insert(cursor.word().to_owned(), cursor.expect("=").and_then(|()| cursor.attribute())?);
            }
            Ok(())
        })?;
        let op = kind.for_regions(&attributes, std::iter::empty());
        let (regions, captures) = self.regions(cursor, op.map_or(&[], |op| op.rules().region_names()))?;

        let (graph, opset) = (&mut self.graph, self.opset.filter(|_| domain == domain::ONNX));
        let draft = Draft {
            graph,
            kind,
            opset: opset.unwrap_or(i64::MAX),
            attributes,
            inputs,
            outputs,
            regions,
            captures,
            replacement: None,
        };
        let values = if opset.is_some() { draft.finish(origin) } else { draft.finish_as_it_is(origin) };
        values.map_err(|error| start.locate(error))
    }

    fn regions(&self, cursor: &mut Cursor<'_>, names: &[&str]) -> Result<(Vec<Graph>, Vec<ValueId>)> {
        let labels = if cursor.eat_word("captures") { cursor.list(ROUND, Label::read)? } else { Vec::new() };
        let captures: Vec<_> = labels.iter().map(|label| self.lookup(label)).collect::<Result<_>>()?;
        let facts = captures.iter().map(|&value| self.graph.fact(value).clone());
        let visible: Vec<_> = labels.into_iter().zip(facts).collect();
        let region = |name: &&str| {
            cursor.expect(name)?;
            Self { graph: Graph::region(), names: FxHashMap::default(), opset: self.opset }
                .read(cursor, &visible)
        };
        Ok((names.iter().map(region).collect::<Result<_>>()?, captures))
    }
}
