//! A first look at a model, which finds all that is unsupported and refuses at once what would inline without end.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sardonyx_onnx_proto::{FunctionProto, ModelProto, NodeProto};

use super::canonical_domain;
use super::order::subgraphs;
use crate::limits::Depth;
use crate::ops::{CustomOperator, CustomOperators, Withdrawn, domain};
use crate::{Limits, OpKind, Result, bail, error};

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
        let mut survey = Survey { functions: self, sizes: FxHashMap::default(), missing: BTreeMap::new() };
        Limits::current().admit_nodes(survey.nodes(nodes, Depth::default())?)?;
        report(&survey.missing)
    }
}

/// The operators of a model that cannot be imported, each with its number of nodes.
pub fn unsupported_operators(
    model: &ModelProto,
    custom: &CustomOperators,
) -> Result<BTreeMap<String, usize>> {
    let functions = Functions::of(model, custom);
    let mut survey = Survey { functions: &functions, sizes: FxHashMap::default(), missing: BTreeMap::new() };
    survey.nodes(model.graph.as_ref().map_or(&[], |graph| &graph.node), Depth::default())?;
    Ok(survey.missing.into_iter().map(|(operator, count)| (qualified(operator), count)).collect())
}

fn qualified((domain, name): (&str, &str)) -> String {
    if domain.is_empty() { name.to_owned() } else { format!("{domain}.{name}") }
}

struct Survey<'a, 'f> {
    functions: &'f Functions<'a>,
    /// `None` while the function is being visited.
    sizes: FxHashMap<*const FunctionProto, Option<u64>>,
    missing: BTreeMap<(&'a str, &'a str), usize>,
}

impl<'a> Survey<'a, '_> {
    /// Their number after inlining. Functions that each call the next twice grow exponentially.
    fn nodes(&mut self, nodes: &'a [NodeProto], depth: Depth) -> Result<u64> {
        let mut size = nodes.len() as u64;
        for node in nodes {
            match self.functions.callee(node) {
                Some(Callee::Function(function)) => {
                    size = size.saturating_add(self.function(function, depth.in_call()?)?);
                }
                Some(_) => {}
                None => {
                    *self.missing.entry((canonical_domain(&node.domain), &node.op_type)).or_default() += 1
                }
            }
            for graph in subgraphs(node) {
                size = size.saturating_add(self.nodes(&graph.node, depth.in_subgraph()?)?);
            }
        }
        Ok(size)
    }

    fn function(&mut self, function: &'a FunctionProto, depth: Depth) -> Result<u64> {
        let key = std::ptr::from_ref(function);
        let size = match self.sizes.insert(key, None) {
            Some(Some(known)) => known,
            Some(None) => {
                bail!(Model, "function {:?} is recursive, which ONNX does not allow", function.name)
            }
            None => {
                let mut size = self.nodes(&function.node, depth)?;
                for graph in function.attribute_proto.iter().filter_map(|default| default.g.as_ref()) {
                    size = size.saturating_add(self.nodes(&graph.node, depth.in_subgraph()?)?);
                }
                size
            }
        };
        self.sizes.insert(key, Some(size));
        Ok(size)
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
