//! A first look at a model, which finds all that is unsupported and makes sure that inlining will end.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sardonyx_onnx_proto::{FunctionProto, ModelProto, NodeProto};

use super::canonical_domain;
use super::order::subgraphs;
use crate::ops::{CustomOperator, CustomOperators, Withdrawn, domain};
use crate::{OpKind, Result, bail, ensure, error};

/// The most levels of calls and subgraphs, each of which takes stack space.
const DEPTH_LIMIT: usize = 64;
/// The most nodes after inlining. Functions that each call the next twice grow exponentially.
const SIZE_LIMIT: u64 = 1 << 24;
const TRAINING_DOMAINS: [&str; 2] = ["ai.onnx.preview.training", "ai.onnx.training"];

/// What a node calls.
pub(super) enum Callee<'a> {
    Constant,
    Operator(OpKind),
    Withdrawn(&'static Withdrawn),
    Function(&'a FunctionProto),
    Custom(&'a Arc<dyn CustomOperator>),
}

/// A model's own functions, by domain, name and overload, and the caller's operators.
pub(super) struct Functions<'a>(
    FxHashMap<(&'a str, &'a str, &'a str), &'a FunctionProto>,
    &'a CustomOperators,
);

impl<'a> Functions<'a> {
    pub(super) fn of(model: &'a ModelProto, custom: &'a CustomOperators) -> Self {
        let key = |f: &'a FunctionProto| (canonical_domain(&f.domain), f.name.as_str(), f.overload.as_str());
        Self(model.functions.iter().map(|function| (key(function), function)).collect(), custom)
    }

    pub(super) fn callee(&self, node: &'a NodeProto) -> Option<Callee<'a>> {
        let operator = (canonical_domain(&node.domain), node.op_type.as_str());
        if !self.1.is_empty()
            && let Some(definition) = self.1.get(&qualified(operator))
        {
            return Some(Callee::Custom(definition));
        }
        match operator {
            (domain, name) if self.0.contains_key(&(domain, name, &node.overload)) => {
                Some(Callee::Function(self.0[&(domain, name, node.overload.as_str())]))
            }
            (domain::ONNX, "Constant") => Some(Callee::Constant),
            (domain::LOWERED, _) => None,
            (domain, name) => OpKind::find(domain, name)
                .map(Callee::Operator)
                .or_else(|| Withdrawn::find(name).filter(|_| domain == domain::ONNX).map(Callee::Withdrawn)),
        }
    }

    /// Fails unless every call among these nodes can be imported.
    pub(super) fn survey(&self, nodes: &'a [NodeProto]) -> Result<()> {
        let mut survey = Survey { functions: self, extents: FxHashMap::default(), missing: BTreeMap::new() };
        let size = survey.nodes(nodes, 0)?.size;
        ensure!(
            size <= SIZE_LIMIT,
            Model,
            "the model is too large: inlining its functions gives {size} nodes"
        );
        report(&survey.missing)
    }
}

/// The operators of a model that cannot be imported, each with its number of nodes.
pub fn unsupported_operators(
    model: &ModelProto,
    custom: &CustomOperators,
) -> Result<BTreeMap<String, usize>> {
    let functions = Functions::of(model, custom);
    let mut survey =
        Survey { functions: &functions, extents: FxHashMap::default(), missing: BTreeMap::new() };
    survey.nodes(model.graph.as_ref().map_or(&[], |graph| &graph.node), 0)?;
    Ok(survey.missing.into_iter().map(|(operator, count)| (qualified(operator), count)).collect())
}

fn qualified((domain, name): (&str, &str)) -> String {
    if domain.is_empty() { name.to_owned() } else { format!("{domain}.{name}") }
}

/// The number of nodes and of levels below them, after inlining.
#[derive(Clone, Copy, Default)]
struct Extent {
    size: u64,
    height: usize,
}

struct Survey<'a, 'f> {
    functions: &'f Functions<'a>,
    /// `None` while the function is being visited.
    extents: FxHashMap<*const FunctionProto, Option<Extent>>,
    missing: BTreeMap<(&'a str, &'a str), usize>,
}

impl<'a> Survey<'a, '_> {
    fn nodes(&mut self, nodes: &'a [NodeProto], depth: usize) -> Result<Extent> {
        let too_deep = || error!(Model, "functions and subgraphs are nested more than {DEPTH_LIMIT} deep");
        if depth > DEPTH_LIMIT {
            return Err(too_deep());
        }
        let mut total = Extent { size: nodes.len() as u64, height: 0 };
        let mut include = |inner: Extent| {
            total = Extent {
                size: total.size.saturating_add(inner.size),
                height: total.height.max(inner.height + 1),
            };
        };
        for node in nodes {
            match self.functions.callee(node) {
                Some(Callee::Function(function)) => include(self.function(function, depth + 1)?),
                Some(_) => {}
                None => {
                    *self.missing.entry((canonical_domain(&node.domain), &node.op_type)).or_default() += 1
                }
            }
            for graph in subgraphs(node) {
                include(self.nodes(&graph.node, depth + 1)?);
            }
        }
        if total.height > DEPTH_LIMIT { Err(too_deep()) } else { Ok(total) }
    }

    fn function(&mut self, function: &'a FunctionProto, depth: usize) -> Result<Extent> {
        let key = std::ptr::from_ref(function);
        let extent = match self.extents.insert(key, None) {
            Some(Some(known)) => known,
            Some(None) => {
                bail!(Model, "function {:?} is recursive, which ONNX does not allow", function.name)
            }
            None => self.nodes(&function.node, depth)?,
        };
        self.extents.insert(key, Some(extent));
        Ok(extent)
    }
}

fn report(missing: &BTreeMap<(&str, &str), usize>) -> Result<()> {
    let entry = |(&operator, &count): (&(&str, &str), &usize)| {
        format!("{} ({count} node{})", qualified(operator), if count == 1 { "" } else { "s" })
    };
    let list: Vec<String> = missing.iter().map(entry).collect();
    let error = match list.len() {
        0 => return Ok(()),
        1 => error!(Unsupported, "the model uses an unsupported operator: {}", list[0]),
        count => error!(Unsupported, "the model uses {count} unsupported operators: {}", list.join(", ")),
    };
    let trains = missing.keys().any(|(domain, _)| TRAINING_DOMAINS.contains(domain));
    Err(if trains {
        error.note("training operators are not run; export the model for inference")
    } else {
        error
    })
}
