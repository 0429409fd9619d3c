//! Models as files: the wire format, external data, saving, and the messages for files that are not models.

mod external;
mod mistakes;
#[cfg(target_os = "linux")]
mod residency;
mod saving;
mod wire;

use sardonyx_onnx_proto::tensor_proto::DataType;
use sardonyx_onnx_proto::{
    AttributeProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TensorProto,
};

/// A tensor of bytes that differ by position and by `seed`.
fn tensor(name: &str, length: usize, seed: u8) -> TensorProto {
    let period: Vec<u8> = (0..251).map(|k: u8| k.wrapping_add(seed)).collect();
    let mut data = period.repeat(length.div_ceil(period.len()));
    data.truncate(length);
    TensorProto {
        name: name.into(),
        dims: vec![length as i64],
        data_type: DataType::Uint8.into(),
        raw_data: data.into(),
        ..Default::default()
    }
}

fn model(initializer: Vec<TensorProto>) -> ModelProto {
    ModelProto {
        ir_version: 10,
        graph: Some(GraphProto { initializer, ..Default::default() }),
        opset_import: vec![OperatorSetIdProto { domain: String::new(), version: 21 }],
        ..Default::default()
    }
}

fn weights(model: &ModelProto) -> &[TensorProto] {
    &model.graph.as_ref().unwrap().initializer
}

fn node_with(attribute: AttributeProto) -> NodeProto {
    NodeProto { attribute: vec![attribute], ..Default::default() }
}

#[track_caller]
fn assert_mentions(error: impl ToString, words: &[&str]) {
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
}
