//! Attributes, and the `Constant` operator, which is nothing but one.

use sardonyx_onnx_proto::attribute_proto::AttributeType as Kind;
use sardonyx_onnx_proto::{AttributeProto, GraphProto};

use super::tensor::{
    decode_sparse, decode_string, decode_strings, decode_tensor, encode_strings, encode_tensor,
};
use super::types::{decode_fact, encode_type};
use crate::ops::{Attribute, Attributes};
use crate::{Result, Tensor, bail, ensure, error};

/// Reads any attribute but a graph. `name` is for messages.
pub(super) fn decode_attribute(name: &str, proto: &AttributeProto) -> Result<Attribute> {
    let absent = || error!(Model, "attribute `{name}` has no value");
    Ok(match kind(proto) {
        Kind::Float => Attribute::Float(proto.f.unwrap_or_default()),
        Kind::Int => Attribute::Int(proto.i.unwrap_or_default()),
        Kind::String => Attribute::String(decode_string(proto.s.as_deref().unwrap_or_default())?),
        Kind::Tensor => Attribute::Tensor(decode_tensor(proto.t.as_ref().ok_or_else(absent)?)?),
        Kind::SparseTensor => {
            Attribute::Tensor(decode_sparse(proto.sparse_tensor.as_ref().ok_or_else(absent)?)?)
        }
        Kind::TypeProto => Attribute::Type(decode_fact(proto.tp.as_ref().ok_or_else(absent)?)?),
        Kind::Floats => Attribute::Floats(proto.floats.clone()),
        Kind::Ints => Attribute::Ints(proto.ints.clone()),
        Kind::Strings => Attribute::Strings(decode_strings(&proto.strings)?),
        Kind::Graph => return Err(absent()),
        other => bail!(Model, "attribute `{name}` is of type {other:?}, which no operator takes"),
    })
}

pub(super) fn encode_attribute(name: &str, attribute: &Attribute) -> Result<AttributeProto> {
    let of = |kind| blank(name, kind);
    Ok(match attribute {
        Attribute::Int(value) => AttributeProto { i: Some(*value), ..of(Kind::Int) },
        Attribute::Float(value) => AttributeProto { f: Some(*value), ..of(Kind::Float) },
        Attribute::String(value) => AttributeProto { s: Some(value.clone().into()), ..of(Kind::String) },
        Attribute::Tensor(value) => AttributeProto { t: Some(encode_tensor(value, "")?), ..of(Kind::Tensor) },
        Attribute::Type(fact) => {
            AttributeProto { tp: Some(encode_type(&fact.ty, fact.dims())), ..of(Kind::TypeProto) }
        }
        Attribute::Ints(values) => AttributeProto { ints: values.clone(), ..of(Kind::Ints) },
        Attribute::Floats(values) => AttributeProto { floats: values.clone(), ..of(Kind::Floats) },
        Attribute::Strings(values) => AttributeProto { strings: encode_strings(values), ..of(Kind::Strings) },
    })
}

pub(super) fn encode_graph(name: &str, graph: GraphProto) -> AttributeProto {
    AttributeProto { g: Some(graph), ..blank(name, Kind::Graph) }
}

fn blank(name: &str, kind: Kind) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: kind as i32, ..Default::default() }
}

/// The oldest files do not state an attribute's type.
fn kind(proto: &AttributeProto) -> Kind {
    let stated = Kind::try_from(proto.r#type).ok().filter(|&kind| kind != Kind::Undefined);
    stated.unwrap_or_else(|| {
        let present = [
            (proto.f.is_some(), Kind::Float),
            (proto.i.is_some(), Kind::Int),
            (proto.s.is_some(), Kind::String),
            (proto.t.is_some(), Kind::Tensor),
            (!proto.floats.is_empty(), Kind::Floats),
            (!proto.strings.is_empty(), Kind::Strings),
        ];
        present.into_iter().find(|(present, _)| *present).map_or(Kind::Ints, |(_, kind)| kind)
    })
}

/// The value of a `Constant` node.
pub(super) fn constant(mut attributes: Attributes) -> Result<Tensor> {
    let count = attributes.len();
    ensure!(count == 1, Model, "a constant must have one value, but {count} are given");
    Ok(match attributes.pop_first().map(|(_, value)| value) {
        Some(Attribute::Tensor(tensor)) => tensor,
        Some(Attribute::Int(value)) => Tensor::scalar(value),
        Some(Attribute::Float(value)) => Tensor::scalar(value),
        Some(Attribute::String(value)) => Tensor::scalar(value),
        Some(Attribute::Ints(values)) => Tensor::vector(values),
        Some(Attribute::Floats(values)) => Tensor::vector(values),
        Some(Attribute::Strings(values)) => Tensor::vector(values),
        Some(Attribute::Type(_)) | None => bail!(Model, "a constant's value cannot be a type"),
    })
}
