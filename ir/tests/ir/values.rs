use sardonyx_ir::onnx::proto::{Bytes, TensorProto};
use sardonyx_ir::onnx::{decode_tensor, decode_value, encode_value};
use sardonyx_ir::{DType, Map, Tensor, Type, Value};

use crate::assert_fails;

#[test]
fn values_of_every_kind_round_trip() {
    let (tensor, words) = (Tensor::vector([1.5f32, -2.0]), Tensor::vector(["a".to_owned(), "é".to_owned()]));
    let (float, list) = (Type::from(DType::F32), Value::from(vec![Value::from(tensor.clone()); 2]));
    let sequence = Type::Sequence(float.clone().into());
    let by_word = Value::from(Map::new(words.clone(), tensor.clone()).unwrap());
    for (value, ty) in [
        (words.clone().into(), DType::String.into()),
        (Tensor::from_i64s(DType::I4, &[3], &[-8, 7, 1]).unwrap().into(), DType::I4.into()),
        (list.clone(), sequence.clone()),
        (Vec::new().into(), sequence.clone()),
        (Value::None, Type::Optional(float.clone().into())),
        (tensor.into(), Type::Optional(float.into())),
        (list, Type::Optional(sequence.into())),
        (Map::new(Tensor::vector([4i64, 5]), words).unwrap().into(), Type::Map(DType::I64, DType::String)),
        (vec![by_word].into(), Type::Sequence(Type::Map(DType::String, DType::F32).into())),
    ] {
        assert_eq!(decode_value(encode_value(&value, "v", &ty).unwrap(), &ty).unwrap(), value, "{ty}");
    }
}

#[test]
fn tensors_are_read_from_their_typed_fields() {
    let of = |dtype: DType| TensorProto { dims: vec![2], data_type: dtype.to_onnx(), ..Default::default() };
    let narrow = |dtype, codes: &[i32]| TensorProto { int32_data: codes.into(), ..of(dtype) };
    for (proto, text) in [
        (narrow(DType::I8, &[-1, 2]), "i8[2]{-1, 2}"),
        (narrow(DType::I16, &[-300, 2]), "i16[2]{-300, 2}"),
        (narrow(DType::F16, &[0x3c00, 0xc000]), "f16[2]{1.0, -2.0}"),
        (narrow(DType::I4, &[0x2f]), "i4[2]{-1, 2}"),
        (narrow(DType::Bool, &[0, 1]), "bool[2]{false, true}"),
        (TensorProto { uint64_data: vec![1, u32::MAX.into()], ..of(DType::U32) }, "u32[2]{1, 4294967295}"),
        (
            TensorProto { float_data: vec![1.0, 2.0, 3.0, 4.0], ..of(DType::Complex64) },
            "c64[2]{(1.0, 2.0), (3.0, 4.0)}",
        ),
    ] {
        assert_eq!(format!("{:?}", decode_tensor(&proto).unwrap()), text);
    }
    assert_fails(decode_tensor(&narrow(DType::I32, &[1])), &["2 elements, but 1"]);
    assert_fails(decode_tensor(&TensorProto { dims: vec![-2], ..of(DType::F32) }), &["negative"]);
}

#[test]
fn a_value_of_another_type_is_refused() {
    assert_fails(encode_value(&Value::None, "v", &DType::F32.into()), &["not of type f32"]);
    assert_fails(decode_value(Bytes::from_static(b"\xff\xff"), &DType::F32.into()), &["not an ONNX value"]);
}
