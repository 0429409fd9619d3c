//! From a graph to an ONNX model.
//!
//! [`legalize`] rewrites a copy of the graph until every node has a [`form`] in the target opset, and [`write`] then
//! names the values and makes the messages.

mod form;
mod formulas;
mod interface;
mod legalize;
mod normalize;
mod rewrite;
mod write;

use std::collections::BTreeMap;

use sardonyx_onnx_proto::{IR_VERSION, ModelProto, OperatorSetIdProto};

use self::form::Form;
use super::schema;
use crate::ops::domain;
use crate::{Graph, Model, OpKind, Result, ensure};

/// Older opsets differ in so much that they are only read.
pub(crate) const OLDEST_OPSET: i64 = 13;
pub(crate) const OLDEST_IR_VERSION: i64 = 7;

/// The opsets that came with a new IR version: the domain, the opset and that version.
const IR_VERSIONS: [(&str, i64, i64); 9] = [
    (domain::ONNX, 15, 8),
    (domain::ONNX, 19, 9),
    (domain::ONNX, 21, 10),
    (domain::ONNX, 23, 11),
    (domain::ONNX, 24, 12),
    (domain::ONNX, 25, 13),
    (domain::ONNX, 28, 14),
    (domain::ML, 4, 9),
    (domain::ML, 5, 10),
];

impl OpKind {
    /// Whether a file whose standard domain has this opset can hold the operator itself.
    #[doc(hidden)]
    pub fn exists_at(self, opset: i64) -> bool {
        match self.signature().domain {
            domain::LOWERED => false,
            domain::ONNX if !schema::history(self).is_empty() => {
                schema::of(self, opset).is_some_and(|schema| !schema.deprecated)
            }
            _ => true,
        }
    }
}

/// The opsets that a model is read from and written in.
struct Target<'a> {
    source: &'a BTreeMap<String, i64>,
    opsets: BTreeMap<&'static str, i64>,
}

impl<'a> Target<'a> {
    /// The source's opsets. For a domain that it does not name, the oldest in which its nodes can be written.
    fn of(model: &'a Model) -> Self {
        let standard = model.opsets.get(domain::ONNX).map_or(OLDEST_OPSET, |&opset| opset.max(OLDEST_OPSET));
        let mut target = Self { source: &model.opsets, opsets: [(domain::ONNX, standard)].into() };
        target.include(&model.graph);
        target
    }

    fn include(&mut self, graph: &Graph) {
        for node in graph.nodes() {
            let domain = node.op.kind().signature().domain;
            let needed =
                self.source.get(domain).copied().or_else(|| Form::first_opset(node, self, 1)).unwrap_or(1);
            let opset = self.opsets.entry(domain).or_default();
            *opset = needed.max(*opset);
            node.regions.iter().for_each(|region| self.include(region));
        }
    }

    fn opset(&self, kind: OpKind) -> i64 {
        self.opsets.get(kind.signature().domain).copied().unwrap_or(1)
    }
}

/// The opset at which a model is written unless another is asked for.
pub(crate) fn default_opset(model: &Model) -> i64 {
    Target::of(model).opsets[domain::ONNX]
}

pub(crate) fn export(model: &Model, opset: Option<i64>) -> Result<ModelProto> {
    let mut target = Target::of(model);
    target.opsets.extend(opset.map(|opset| (domain::ONNX, opset)));
    let (opset, newest) =
        (target.opsets[domain::ONNX], schema::newest_opset(domain::ONNX).unwrap_or_default());
    let supported = (OLDEST_OPSET..=newest).contains(&opset);
    ensure!(
        supported,
        Options,
        "opset {opset} cannot be written; choose one from {OLDEST_OPSET} to {newest}"
    );

    let mut graph = model.graph.clone();
    legalize::legalize(&mut graph, &target)?;
    let (mut graph, opsets) = write::write(&graph, &target)?;
    interface::describe(&mut graph, &model.descriptions);

    let needed = IR_VERSIONS.iter().filter(|(domain, since, _)| opsets.get(domain) >= Some(since));
    let ir_version =
        needed.map(|entry| entry.2).fold(model.ir_version.clamp(OLDEST_IR_VERSION, IR_VERSION), i64::max);
    let import = |(domain, version): (&str, i64)| OperatorSetIdProto { domain: domain.into(), version };
    Ok(ModelProto {
        ir_version,
        graph: Some(graph),
        opset_import: opsets.into_iter().map(import).collect(),
        ..model.header()
    })
}
