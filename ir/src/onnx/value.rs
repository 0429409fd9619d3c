//! Values as ONNX's `.pb` files hold them. The bytes do not say which message they are, so a type must.

use bytes::Bytes;
use sardonyx_onnx_proto::sequence_proto::DataType as Kind;
use sardonyx_onnx_proto::{MapProto, Message, OptionalProto, SequenceProto, TensorProto};

use super::tensor::{decode_sparse, decode_strings, decode_tensor, encode_strings, encode_tensor};
use crate::{DType, Map, Result, Tensor, Type, Value, bail, ensure, error};

/// Reads a `TensorProto`, `SequenceProto`, `OptionalProto` or `MapProto`, whichever suits the type.
///
/// A tensor keeps the element type that the bytes give it.
pub fn decode_value(bytes: impl Into<Bytes>, ty: &Type) -> Result<Value> {
    fn parse<M: Message + Default>(bytes: Bytes, ty: &Type) -> Result<M> {
        M::decode(bytes)
            .map_err(|cause| error!(Input, "the bytes are not an ONNX value of type {ty}: {cause}"))
    }
    let bytes = bytes.into();
    match ty {
        Type::Tensor(_) => decode_tensor(&parse::<TensorProto>(bytes, ty)?).map(Value::from),
        Type::Sequence(item) => decode_sequence(&parse(bytes, ty)?, item).map(Value::from),
        Type::Optional(item) => decode_optional(&parse(bytes, ty)?, item),
        Type::Map(..) => decode_map(&parse(bytes, ty)?, ty),
    }
}

/// Writes the message that [`decode_value`] reads.
pub fn encode_value(value: &Value, name: &str, ty: &Type) -> Result<Vec<u8>> {
    ensure!(ty.admits(value), "{value} is not of type {ty}");
    let name = name.to_owned();
    Ok(match ty {
        Type::Tensor(_) => encode_tensor(value.as_tensor()?, &name)?.encode_to_vec(),
        Type::Sequence(item) => {
            SequenceProto { name, ..encode_sequence(value.as_sequence()?, item)? }.encode_to_vec()
        }
        Type::Optional(item) => OptionalProto { name, ..encode_optional(value, item)? }.encode_to_vec(),
        Type::Map(..) => MapProto { name, ..encode_map(value.as_map()?)? }.encode_to_vec(),
    })
}

fn kind(ty: &Type) -> i32 {
    (match ty {
        Type::Tensor(_) => Kind::Tensor,
        Type::Sequence(_) => Kind::Sequence,
        Type::Optional(_) => Kind::Optional,
        Type::Map(..) => Kind::Map,
    }) as i32
}

fn decode_sequence(proto: &SequenceProto, item: &Type) -> Result<Vec<Value>> {
    let SequenceProto {
        tensor_values,
        sparse_tensor_values,
        sequence_values,
        map_values,
        optional_values,
        ..
    } = proto;
    let items: Vec<Value> = match item {
        Type::Tensor(_) => {
            let tensors =
                tensor_values.iter().map(decode_tensor).chain(sparse_tensor_values.iter().map(decode_sparse));
            tensors.map(|tensor| tensor.map(Value::from)).collect::<Result<_>>()
        }
        Type::Sequence(inner) => {
            sequence_values.iter().map(|each| decode_sequence(each, inner).map(Value::from)).collect()
        }
        Type::Optional(inner) => optional_values.iter().map(|each| decode_optional(each, inner)).collect(),
        Type::Map(..) => map_values.iter().map(|each| decode_map(each, item)).collect(),
    }?;
    let tensors = tensor_values.len() + sparse_tensor_values.len();
    let count = tensors + sequence_values.len() + map_values.len() + optional_values.len();
    ensure!(items.len() == count, Input, "sequence {:?} has items that are not {item}", proto.name);
    Ok(items)
}

fn decode_optional(proto: &OptionalProto, item: &Type) -> Result<Value> {
    match (item, proto) {
        (Type::Tensor(_), OptionalProto { tensor_value: Some(held), .. }) => {
            decode_tensor(held).map(Value::from)
        }
        (Type::Tensor(_), OptionalProto { sparse_tensor_value: Some(held), .. }) => {
            decode_sparse(held).map(Value::from)
        }
        (Type::Sequence(inner), OptionalProto { sequence_value: Some(held), .. }) => {
            decode_sequence(held, inner).map(Value::from)
        }
        (Type::Optional(inner), OptionalProto { optional_value: Some(held), .. }) => {
            decode_optional(held, inner)
        }
        (Type::Map(..), OptionalProto { map_value: Some(held), .. }) => decode_map(held, item),
        _ => {
            let empty =
                OptionalProto { name: proto.name.clone(), elem_type: proto.elem_type, ..Default::default() };
            ensure!(*proto == empty, Input, "optional {:?} holds something other than {item}", proto.name);
            Ok(Value::None)
        }
    }
}

fn decode_map(proto: &MapProto, ty: &Type) -> Result<Value> {
    let &Type::Map(key, item) = ty else { bail!(Internal, "{ty} is not a map") };
    let keys = match key {
        DType::String => Tensor::vector(decode_strings(&proto.string_keys)?),
        _ => Tensor::from_i64s(key, &[proto.keys.len()], &proto.keys)?,
    };
    let scalars =
        proto.values.as_ref().map_or(Ok(Vec::new()), |values| decode_sequence(values, &item.into()))?;
    let mut values = Tensor::zeros(item, &[scalars.len()])?;
    for (index, scalar) in scalars.iter().enumerate() {
        let scalar = scalar.as_tensor()?;
        ensure!(scalar.dtype() == item && scalar.len() == 1, Input, "a {ty} cannot hold {scalar}");
        match item {
            DType::String => {
                values.as_mut_slice::<String>()?[index].clone_from(&scalar.as_slice::<String>()?[0])
            }
            _ => values.as_bytes_mut()?[index * item.size()..][..item.size()]
                .copy_from_slice(scalar.as_bytes()?),
        }
    }
    Ok(Map::new(keys, values)?.into())
}

fn encode_sequence(items: &[Value], item: &Type) -> Result<SequenceProto> {
    let mut proto = SequenceProto { elem_type: kind(item), ..Default::default() };
    for value in items {
        match item {
            Type::Tensor(_) => proto.tensor_values.push(encode_tensor(value.as_tensor()?, "")?),
            Type::Sequence(inner) => {
                proto.sequence_values.push(encode_sequence(value.as_sequence()?, inner)?)
            }
            Type::Optional(inner) => proto.optional_values.push(encode_optional(value, inner)?),
            Type::Map(..) => proto.map_values.push(encode_map(value.as_map()?)?),
        }
    }
    Ok(proto)
}

fn encode_optional(value: &Value, item: &Type) -> Result<OptionalProto> {
    let mut proto = OptionalProto { elem_type: kind(item), ..Default::default() };
    match item {
        _ if matches!(value, Value::None) => proto.elem_type = Kind::Undefined as i32,
        Type::Tensor(_) => proto.tensor_value = Some(encode_tensor(value.as_tensor()?, "")?),
        Type::Sequence(inner) => proto.sequence_value = Some(encode_sequence(value.as_sequence()?, inner)?),
        Type::Optional(inner) => proto.optional_value = Some(encode_optional(value, inner)?.into()),
        Type::Map(..) => proto.map_value = Some(encode_map(value.as_map()?)?),
    }
    Ok(proto)
}

fn encode_map(map: &Map) -> Result<MapProto> {
    let (keys, values) = (map.keys(), map.values());
    let scalars = (0..values.len()).map(|index| values.part(index, &[]).map(Value::from));
    let values = encode_sequence(&scalars.collect::<Result<Vec<_>>>()?, &values.dtype().into())?;
    let proto = MapProto { key_type: keys.dtype().to_onnx(), values: Some(values), ..Default::default() };
    Ok(match keys.dtype() {
        DType::String => MapProto { string_keys: encode_strings(keys.as_slice()?), ..proto },
        _ => MapProto { keys: keys.to_i64s()?, ..proto },
    })
}
