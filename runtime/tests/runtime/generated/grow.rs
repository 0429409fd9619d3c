//! Growing a graph, one fragment at a time.

use std::collections::HashMap;

use sardonyx::ir::{Definition, Graph, NodeRef, Op, OpKind, Symbol, ValueId, ensure, error, ops};
use sardonyx::{DType, Dim, Fact, Result, Tensor};

use super::dice::Dice;
use super::template::{FRAGMENTS, Scope};

/// The most elements in a value, when every symbol is 3.
const SIZE_LIMIT: usize = 500;
/// One node in so many is changed, which makes a look-alike of whatever its fragment is.
const MUTATION_ODDS: usize = 50;
/// One value in so many is an output although a node reads it.
const EXPOSURE_ODDS: usize = 40;

/// The graph of a recipe, each of whose numbers is the seed of a step. A step that gives no valid graph is left out.
pub(super) fn grow(recipe: &[u64]) -> Graph {
    let mut growth = Growth::default();
    for &seed in recipe {
        let (mut dice, mut next) = (Dice(seed), growth.clone());
        if next.attach(&FRAGMENTS[dice.below(FRAGMENTS.len())].1, &mut dice).is_ok() {
            growth = next;
        }
    }
    let Growth { mut graph, results, mut exposed } = growth;
    exposed.extend(results.into_iter().filter(|&value| graph.uses(value).is_empty()));
    exposed.iter().enumerate().for_each(|(k, &value)| graph.add_output(&format!("out{k}"), value, None));
    graph
}

#[derive(Clone, Default)]
pub(super) struct Growth {
    graph: Graph,
    /// What the fragments returned.
    results: Vec<ValueId>,
    exposed: Vec<ValueId>,
}

impl Growth {
    pub(super) fn attach(&mut self, fragment: &str, dice: &mut Dice) -> Result<()> {
        let (mut scope, mut body) = (Scope::default(), String::new());
        let (mut labels, mut parameters, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for line in fragment.lines() {
            if let Some((names, values)) = line.strip_prefix("let ").and_then(|line| line.split_once(" = ")) {
                let values = scope.expand(values, dice);
                scope
                    .names
                    .extend(names.split(' ').map(String::from).zip(values.split(' ').map(String::from)));
            } else if let Some((label, pattern)) =
                line.strip_prefix("take ").and_then(|line| line.split_once(": "))
            {
                let value = self.take(&scope.expand(pattern, dice), &mut scope, dice)?;
                let dims = self.dims(value);
                let shape = dims.as_ref().map(|dims| format!("[{}]", dims.join(","))).unwrap_or_default();
                parameters.push(format!("{label}: {}{shape}", self.graph.dtype(value)?));
                if arguments.is_empty() {
                    scope.dims = dims.unwrap_or_default();
                }
                labels.push(label);
                arguments.push(value);
            } else {
                body.extend([line, "\n"]);
            }
        }
        let body = perhaps_in_region(&body, &labels, dice);
        let text = format!("graph({}) {{\n{}}}", parameters.join(", "), scope.expand(&body, dice));
        self.copy(&Graph::parse(&text).map_err(|error| error.note(text))?, arguments, dice)
    }

    /// The dimensions of a tensor of known rank, as text.
    fn dims(&self, value: ValueId) -> Option<Vec<String>> {
        let is_plain =
            |dim: &Dim| dim.as_i64().is_some() || matches!(dim.as_symbol(), Some(Symbol::Named(_)));
        let text = |dim: &Dim| if is_plain(dim) { dim.to_string() } else { "?".into() };
        Some(self.graph.fact(value).dims()?.iter().map(text).collect())
    }

    /// A value that fits a pattern such as `f32[N,C,2]`, whose letters it gives their lengths.
    fn take(&mut self, pattern: &str, scope: &mut Scope, dice: &mut Dice) -> Result<ValueId> {
        let (dtype, wanted) = pattern.trim_end_matches(']').split_once('[').unwrap();
        let (dtype, is_any) = (DType::from_name(dtype).unwrap(), wanted == "*");
        let wanted: Vec<_> = wanted.split_terminator(',').collect();
        let is_letter = |word: &str| word.starts_with(char::is_uppercase);
        let fits = |&value: &ValueId| {
            let suits = |(dim, &wanted): (&String, &&str)| match is_letter(wanted) {
                true => may_vary(wanted) || dim.parse().is_ok_and(|length: usize| length > 0),
                false => dim == wanted,
            };
            let matches =
                |dims: Vec<String>| dims.len() == wanted.len() && dims.iter().zip(&wanted).all(suits);
            self.graph.fact(value).dtype() == Some(dtype) && (is_any || self.dims(value).is_some_and(matches))
        };
        let variables =
            self.graph.values().filter(|&value| self.graph.definition(value) != Definition::Constant);
        let candidates: Vec<_> = variables.filter(fits).collect();
        let value = match self.results.last().copied().filter(fits) {
            Some(latest) if !dice.one_in(3) => latest,
            _ if !candidates.is_empty() && !dice.one_in(3) => dice.pick(&candidates),
            _ => {
                let wanted =
                    if is_any { vec!["N"; dice.pick(&[0, 1, 2, 2, 3, 3, 3, 4, 4])] } else { wanted.clone() };
                let length = |word: &str| match word {
                    _ if may_vary(word) && dice.one_in(30) => Ok(Dim::ZERO),
                    _ if may_vary(word) && dice.one_in(3) => Ok(Dim::named(dice.pick(&["n", "m"]))),
                    _ if is_letter(word) => Ok(dice.pick(&[1usize, 2, 2, 3, 3, 4]).into()),
                    "?" => Err(error!(Model, "an input cannot have a computed length")),
                    _ => Ok(word.parse::<usize>().map_or_else(|_| Dim::named(word), Dim::from)),
                };
                let dims = wanted.into_iter().map(length).collect::<Result<Vec<_>>>()?;
                self.fresh(&Fact::new(dtype, dims), dice)?
            }
        };
        let lengths =
            wanted.iter().zip(self.dims(value).unwrap_or_default()).filter(|(word, _)| is_letter(word));
        scope.names.extend(lengths.map(|(&letter, length)| (letter.to_owned(), length)));
        Ok(value)
    }

    /// A new input, which at times has a default that must not be folded, or a constant.
    fn fresh(&mut self, fact: &Fact, dice: &mut Dice) -> Result<ValueId> {
        let (dtype, name) = (fact.ty.dtype()?, format!("in{}", self.graph.inputs().len()));
        let shape = fact.fixed_shape().filter(|_| dice.one_in(7));
        Ok(match shape.map(|shape| Tensor::generate(dtype, &shape, dice.0)).transpose()? {
            Some(tensor) if !dice.one_in(3) => self.graph.constant(tensor),
            default => self.graph.add_optional_input(&name, fact, default),
        })
    }

    /// Adds the nodes of a fragment, a few of them changed.
    fn copy(&mut self, fragment: &Graph, arguments: Vec<ValueId>, dice: &mut Dice) -> Result<()> {
        let mut copies: HashMap<_, _> =
            fragment.inputs().iter().map(|input| input.value).zip(arguments).collect();
        for value in fragment.values() {
            copies.extend(
                fragment.fact(value).constant().map(|tensor| (value, self.graph.constant(tensor.clone()))),
            );
        }
        for node in fragment.order().into_iter().map(|id| fragment.node(id)) {
            let mut inputs: Vec<_> =
                node.inputs.iter().map(|input| input.map(|value| copies[&value])).collect();
            let captures: Vec<_> = inputs.drain(node.operands().len()..).flatten().collect();
            if matches!(node.op.kind(), OpKind::Add | OpKind::Mul) && dice.one_in(2) {
                inputs.reverse();
            }
            let op = if dice.one_in(MUTATION_ODDS) {
                self.mutate(node, &mut inputs, dice)?
            } else {
                node.op.clone()
            };
            let id = self.graph.add_with_regions(
                op,
                &inputs,
                node.outputs.len(),
                node.regions.clone(),
                &captures,
            )?;
            for (&old, &new) in node.outputs.iter().zip(&self.graph.node(id).outputs) {
                let size =
                    self.graph.fact(new).element_count().substitute(&|_| Some(3usize.into())).as_usize();
                ensure!(size.is_none_or(|size| size <= SIZE_LIMIT), "a value is too large");
                self.exposed.extend(dice.one_in(EXPOSURE_ODDS).then_some(new));
                copies.insert(old, new);
            }
        }
        self.results.extend(fragment.outputs().iter().map(|output| copies[&output.value]));
        Ok(())
    }

    /// Changes a node's operator, the order of its operands, or one of them.
    fn mutate(&mut self, node: NodeRef<'_>, inputs: &mut [Option<ValueId>], dice: &mut Dice) -> Result<Op> {
        match (node.op.kind(), dice.one_in(3)) {
            (OpKind::Add | OpKind::Mul, true) => return Ok(ops::Sub.into()),
            (OpKind::Sub | OpKind::Div, true) => return Ok(ops::Mul.into()),
            (OpKind::Neg | OpKind::Tanh | OpKind::Sigmoid, true) => return Ok(ops::Abs.into()),
            (OpKind::Concat, true) => inputs.reverse(),
            _ => {
                let slot = dice.below(inputs.len());
                // Another divisor or radicand would mostly give infinities and NaNs, which hide differences.
                let is_guarded = matches!(node.op.kind(), OpKind::Div | OpKind::Sqrt | OpKind::Reciprocal);
                if let Some(value) =
                    inputs[slot].filter(|&value| self.graph.fact(value).dtype() == Some(DType::F32))
                {
                    let is_constant = self.graph.fact(value).constant().is_some();
                    inputs[slot] =
                        Some(if is_guarded && !is_constant { value } else { self.resembling(value, dice)? });
                }
            }
        }
        Ok(node.op.clone())
    }

    /// Another value of the same shape or, for a constant, a slightly larger one or one with another axis.
    fn resembling(&mut self, value: ValueId, dice: &mut Dice) -> Result<ValueId> {
        let (graph, fact) = (&self.graph, self.graph.fact(value));
        let Some(tensor) = fact.constant() else {
            let is_alike =
                |&other: &ValueId| graph.fact(other).ty == fact.ty && graph.fact(other).dims() == fact.dims();
            return Ok(dice.pick(&graph.values().filter(is_alike).collect::<Vec<_>>()));
        };
        let changed = if dice.one_in(2) {
            tensor.reshaped(&[&[1][..], tensor.shape()].concat())?
        } else {
            let larger: Vec<_> = tensor.to_f64s()?.iter().map(|number| number + 0.125).collect();
            Tensor::from_f64s(DType::F32, tensor.shape(), &larger)?
        };
        Ok(self.graph.constant(changed))
    }
}

/// Whether a letter of a pattern may stand for a symbol or for zero.
fn may_vary(letter: &str) -> bool {
    matches!(letter, "B" | "M" | "N" | "P")
}

/// Now and then, makes a body with one result the branches of an `If` or the body of a `Loop`.
fn perhaps_in_region(body: &str, labels: &[&str], dice: &mut Dice) -> String {
    let (nodes, result) = body.rsplit_once("return").unwrap();
    let (captures, first) = (labels.join(", "), labels[0]);
    match dice.below(16) {
        0 | 1 if !result.contains(',') => format!(
            "%count = Size({first})  %is_small = Less(%count, i64[]{{<2|7|20>}})
             %chosen = If(%is_small) captures({captures}) then_branch() {{ {body} }} else_branch() {{ {body} }}
             return %chosen"
        ),
        2 if !result.contains(',') => format!(
            "%stacked = Loop(i64[]{{<1|2>}}) captures({captures}) body(%trip: i64[], %go: bool[]) {{
             {nodes} return %go, {result} }}
             return %stacked"
        ),
        _ => body.to_owned(),
    }
}
