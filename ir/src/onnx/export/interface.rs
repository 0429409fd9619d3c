//! What a file declares of a graph's inputs and outputs.

use rustc_hash::FxHashMap;
use sardonyx_onnx_proto::{GraphProto, ValueInfoProto};

use crate::onnx::types::{decode_fact, encode_type};
use crate::{Dim, Fact, Symbol};

/// Only a tensor's shape is declared.
pub(super) fn declaration(name: &str, fact: &Fact) -> ValueInfoProto {
    let dims = fact.dims().filter(|_| fact.dtype().is_some());
    ValueInfoProto { name: name.into(), r#type: Some(encode_type(&fact.ty, dims)), ..Default::default() }
}

/// What is inferred of an output, completed by what its author declared and with the author's names for dimensions.
pub(super) fn output_fact(inferred: &Fact, declared: Option<&Fact>) -> Fact {
    let is_named = |dim: &Dim| matches!(dim.as_symbol(), Some(Symbol::Named(_)));
    let choose = |(ours, theirs): (&Dim, &Dim)| {
        let certain = ours.as_i64().is_some() || (is_named(ours) && !is_named(theirs));
        if certain { ours.clone() } else { theirs.clone() }
    };
    let mut fact = inferred.without_contents();
    match (inferred.dims(), declared.and_then(Fact::dims)) {
        (None, Some(theirs)) => fact.shape = Some(theirs.into()),
        (Some(ours), Some(theirs)) if ours.len() == theirs.len() => {
            fact.shape = Some(ours.iter().zip(theirs).map(choose).collect());
        }
        _ => {}
    }
    fact
}

/// A region that never runs may have shapes that no two tools infer alike, so only its author's are declared.
pub(super) fn region_output_fact(inferred: &Fact, declared: Option<&Fact>) -> Fact {
    let mut fact = inferred.without_contents();
    fact.shape = declared.and_then(|declared| declared.shape.clone());
    fact
}

/// Restores what the source said for people: descriptions, denotations and its spelling of open dimensions.
pub(super) fn describe(graph: &mut GraphProto, source: &GraphProto) {
    graph.doc_string.clone_from(&source.doc_string);
    graph.metadata_props.clone_from(&source.metadata_props);
    let meaning = |info: &ValueInfoProto| info.r#type.as_ref().and_then(|ty| decode_fact(ty).ok());
    for (ours, theirs) in [(&mut graph.input, &source.input), (&mut graph.output, &source.output)] {
        let by_name: FxHashMap<_, _> = theirs.iter().map(|info| (info.name.as_str(), info)).collect();
        for info in ours {
            if let Some(&original) = by_name.get(info.name.as_str()) {
                let ty = if meaning(info) == meaning(original) { &original.r#type } else { &info.r#type };
                *info = ValueInfoProto { r#type: ty.clone(), ..original.clone() };
            }
        }
    }
}
