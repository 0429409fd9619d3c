//! Declared types and shapes.

use sardonyx_onnx_proto::tensor_shape_proto::{Dimension, dimension};
use sardonyx_onnx_proto::type_proto::{self, Value as Kind};
use sardonyx_onnx_proto::{TensorShapeProto, TypeProto};

use crate::{DType, Dim, Fact, Result, Symbol, Type, bail};

/// What a declaration says. Only a tensor has a shape: exporters declare those of containers carelessly.
pub(super) fn decode_fact(proto: &TypeProto) -> Result<Fact> {
    let ty = decode_type(proto)?;
    Ok(match &proto.value {
        Some(
            Kind::TensorType(type_proto::Tensor { shape: Some(shape), .. })
            | Kind::SparseTensorType(type_proto::SparseTensor { shape: Some(shape), .. }),
        ) => Fact::new(ty, shape.dim.iter().map(decode_dim)),
        _ => Fact::of_type(ty),
    })
}

pub(super) fn decode_type(proto: &TypeProto) -> Result<Type> {
    let inner =
        |inner: &Option<Box<TypeProto>>| decode_type(inner.as_deref().unwrap_or(&TypeProto::default()));
    Ok(match &proto.value {
        Some(
            Kind::TensorType(type_proto::Tensor { elem_type, .. })
            | Kind::SparseTensorType(type_proto::SparseTensor { elem_type, .. }),
        ) => DType::from_onnx((*elem_type).into())?.into(),
        Some(Kind::SequenceType(sequence)) => Type::Sequence(inner(&sequence.elem_type)?.into()),
        Some(Kind::OptionalType(optional)) => Type::Optional(inner(&optional.elem_type)?.into()),
        Some(Kind::MapType(map)) => match inner(&map.value_type)? {
            Type::Tensor(item) => Type::Map(DType::from_onnx(map.key_type.into())?, item),
            other => bail!(Unsupported, "a map's values must be scalars, not {other}"),
        },
        Some(Kind::OpaqueType(opaque)) => {
            bail!(Unsupported, "the opaque type {:?} is not supported", opaque.name)
        }
        None => bail!(Model, "no type is declared"),
    })
}

fn decode_dim(proto: &Dimension) -> Dim {
    match &proto.value {
        Some(dimension::Value::DimValue(length @ 0..)) => (*length).into(),
        Some(dimension::Value::DimParam(name)) if is_a_name(name) => Dim::named(name),
        _ => Dim::UNKNOWN,
    }
}

/// Exporters write such things as "?", "-1" and "None" for sizes that have nothing to do with each other.
fn is_a_name(name: &str) -> bool {
    name.contains(char::is_alphabetic)
        && !["none", "null", "unknown"].iter().any(|junk| name.eq_ignore_ascii_case(junk))
}

/// The declaration of a value. Dimensions other than numbers and names are left open.
pub(super) fn encode_type(ty: &Type, dims: Option<&[Dim]>) -> TypeProto {
    let inner = |ty: &Type, dims| Some(Box::new(encode_type(ty, dims)));
    let value = match ty {
        Type::Tensor(dtype) => Kind::TensorType(type_proto::Tensor {
            elem_type: dtype.to_onnx(),
            shape: dims.map(|dims| TensorShapeProto { dim: dims.iter().map(encode_dim).collect() }),
        }),
        Type::Sequence(item) => {
            Kind::SequenceType(type_proto::Sequence { elem_type: inner(item, dims) }.into())
        }
        Type::Optional(item) => {
            Kind::OptionalType(type_proto::Optional { elem_type: inner(item, dims) }.into())
        }
        Type::Map(key, item) => Kind::MapType(
            type_proto::Map { key_type: key.to_onnx(), value_type: inner(&(*item).into(), None) }.into(),
        ),
    };
    TypeProto { value: Some(value), ..Default::default() }
}

fn encode_dim(dim: &Dim) -> Dimension {
    let value = match dim.as_symbol() {
        Some(Symbol::Named(name)) => Some(dimension::Value::DimParam(name.to_string())),
        _ => dim.as_i64().map(dimension::Value::DimValue),
    };
    Dimension { value, ..Default::default() }
}
