use sardonyx_onnx_proto::attribute_proto::AttributeType;
use sardonyx_onnx_proto::{AttributeProto, Bytes, FunctionProto, Message, ModelProto};

use crate::{model, tensor, weights};

#[test]
fn a_file_from_onnx_itself_decodes_and_encodes_to_the_same_bytes() {
    let bytes = include_bytes!("../../../examples/digits/model.onnx");
    let model = ModelProto::from_bytes(Bytes::from_static(bytes)).unwrap();
    let graph = model.graph.as_ref().unwrap();
    assert_eq!((&*graph.input[0].name, &*graph.output[0].name), ("image", "probabilities"));
    assert!(model.encode_to_vec() == bytes);
}

#[test]
fn weights_are_borrowed_from_the_buffer() {
    let buffer = Bytes::from(model(vec![tensor("w", 100, 0)]).encode_to_vec());
    let model = ModelProto::from_bytes(buffer.clone()).unwrap();
    assert!(buffer.as_ptr_range().contains(&weights(&model)[0].raw_data.as_ptr()));
}

#[test]
fn zeros_that_onnx_requires_are_written() {
    let axis = AttributeProto { i: Some(0), r#type: AttributeType::Int.into(), ..Default::default() };
    assert_eq!(axis.encode_to_vec(), [3 << 3, 0, 20 << 3, 1, 2]);
    let empty_domain = [10 << 3 | 2, 0];
    assert_eq!(FunctionProto::default().encode_to_vec(), empty_domain);
}
