//! Patterns, which read like the formula that they match.

use std::ops::{Add, Div, Mul, Neg, Sub};

use smallvec::SmallVec;

use crate::prelude::*;

/// A description of a value. A pattern that occurs twice stands for the same value both times.
///
/// Patterns are built once in a process, with their rules, and never freed. That makes them `Copy`.
#[derive(Clone, Copy)]
pub(crate) struct Pattern(&'static Form);

enum Form {
    Any,
    Constant,
    Number(f64),
    Op(OpKind, Vec<Pattern>),
    Where(fn(OpKind) -> bool),
    Either(Vec<Pattern>),
}

/// The value that each pattern stands for.
pub(super) type Bindings = SmallVec<[(Pattern, ValueId); 16]>;

fn pattern(form: Form) -> Pattern {
    Pattern(Box::leak(Box::new(form)))
}

/// Any value.
pub(crate) fn any() -> Pattern {
    pattern(Form::Any)
}

/// Any constant.
pub(crate) fn constant() -> Pattern {
    pattern(Form::Constant)
}

/// A constant of one element that is `value`, as nearly as exporters write it.
pub(crate) fn number(value: f64) -> Pattern {
    pattern(Form::Number(value))
}

/// The first result of a node whose operands begin with these, in either order if the operator commutes.
/// Attributes and further operands are for the rule to check; a commuting operator has none.
pub(crate) fn op(kind: OpKind, operands: impl IntoIterator<Item = Pattern>) -> Pattern {
    pattern(Form::Op(kind, operands.into_iter().collect()))
}

/// The first result of any node of these operators.
pub(crate) fn node_of(kinds: impl IntoIterator<Item = OpKind>) -> Pattern {
    either(kinds.into_iter().map(|kind| op(kind, [])))
}

/// The first result of any node whose operator passes the test.
pub(crate) fn node_where(test: fn(OpKind) -> bool) -> Pattern {
    pattern(Form::Where(test))
}

/// Any of these, tried in order.
pub(crate) fn either(choices: impl IntoIterator<Item = Pattern>) -> Pattern {
    pattern(Form::Either(choices.into_iter().collect()))
}

/// The product of three factors, in any order and grouping.
pub(crate) fn product(a: Pattern, b: Pattern, c: Pattern) -> Pattern {
    either([a * b * c, a * c * b, b * c * a])
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Pattern {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                op(OpKind::$operator, [self, other])
            }
        }

        impl $operator<f64> for Pattern {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.$method(number(other))
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Pattern {
    type Output = Self;
    fn neg(self) -> Self {
        op(OpKind::Neg, [self])
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Pattern {
    /// Whether a node of this operator can be the last of a match.
    pub(super) fn can_end_in(self, kind: OpKind) -> bool {
        match self.0 {
            Form::Op(wanted, _) => *wanted == kind,
            Form::Where(test) => test(kind),
            Form::Either(choices) => choices.iter().any(|choice| choice.can_end_in(kind)),
            Form::Any | Form::Constant | Form::Number(_) => false,
        }
    }

    /// Whether the pattern stands for a node of the match, and not for something that the match reads.
    pub(super) fn is_node(self) -> bool {
        matches!(self.0, Form::Op(..) | Form::Where(_))
    }

    /// Every way in which the pattern matches a value.
    pub(super) fn matches(self, graph: &Graph, value: ValueId) -> Vec<Bindings> {
        let rank_is_known = graph.fact(value).rank().is_some();
        let mut search = Search { graph, rank_is_known, bindings: Bindings::new(), matches: Vec::new() };
        search.solve(Some(&Goal { pattern: self, value, rest: None }));
        search.matches
    }
}

/// A list of what is still to be matched.
struct Goal<'a> {
    pattern: Pattern,
    value: ValueId,
    rest: Option<&'a Goal<'a>>,
}

struct Search<'a> {
    graph: &'a Graph,
    /// Whether the driver would notice that a number's own axes had raised the rank of the result.
    rank_is_known: bool,
    bindings: Bindings,
    matches: Vec<Bindings>,
}

impl Search<'_> {
    fn solve(&mut self, goal: Option<&Goal<'_>>) {
        let Some(&Goal { pattern, value, rest }) = goal else {
            return self.matches.push(self.bindings.clone());
        };
        if let Some(&(_, bound)) = self.bindings.iter().find(|(known, _)| *known == pattern) {
            return if bound == value {
                self.solve(rest)
            };
        }
        self.bindings.push((pattern, value));
        let constant = self.graph.fact(value).constant();
        let producer = || self.graph.producer(value).filter(|node| node.output() == value);
        match pattern.0 {
            Form::Any => self.solve(rest),
            Form::Constant if constant.is_some() => self.solve(rest),
            Form::Number(wanted) if constant.is_some_and(|tensor| self.is_number(tensor, *wanted)) => {
                self.solve(rest)
            }
            Form::Where(test) if producer().is_some_and(|node| test(node.op.kind())) => self.solve(rest),
            Form::Either(choices) => {
                choices.iter().for_each(|&pattern| self.solve(Some(&Goal { pattern, value, rest })));
            }
            Form::Op(kind, patterns) => {
                if let Some(node) = producer().filter(|node| node.op.kind() == *kind) {
                    self.solve_node(patterns, node, rest);
                }
            }
            _ => {}
        }
        self.bindings.pop();
    }

    fn solve_node(&mut self, patterns: &[Pattern], node: NodeRef<'_>, rest: Option<&Goal<'_>>) {
        use OpKind::{Add, And, Equal, Max, Min, Mul, Or, Xor};
        let commutes =
            patterns.len() == 2 && matches!(node.op.kind(), Add | Mul | Max | Min | And | Or | Xor | Equal);
        match *node.operands() {
            [a, b] if commutes && a != b => {
                self.solve_operands(patterns, &[a, b], rest);
                self.solve_operands(patterns, &[b, a], rest);
            }
            [_, _, _, ..] if commutes => {}
            ref operands => {
                self.solve_operands(patterns, operands.get(..patterns.len()).unwrap_or(&[None]), rest)
            }
        }
    }

    fn solve_operands(&mut self, patterns: &[Pattern], values: &[Option<ValueId>], rest: Option<&Goal<'_>>) {
        match (patterns, values) {
            ([], []) => self.solve(rest),
            ([patterns @ .., pattern], [values @ .., Some(value)]) => {
                self.solve_operands(patterns, values, Some(&Goal { pattern: *pattern, value: *value, rest }));
            }
            _ => {}
        }
    }

    /// A number that `f32` holds exactly must be exact; any other may be off by the rounding of its type.
    fn is_number(&self, tensor: &Tensor, wanted: f64) -> bool {
        let tolerance = match tensor.dtype() {
            _ if f64::from(wanted as f32) == wanted => 0.0,
            DType::F32 => 2e-7,
            DType::F16 => 5e-4,
            DType::BF16 => 4e-3,
            _ => 1e-15,
        };
        tensor.len() == 1
            && (tensor.rank() == 0 || self.rank_is_known)
            && tensor.to_f64().is_ok_and(|value| (value - wanted).abs() <= tolerance * wanted.abs())
    }
}
