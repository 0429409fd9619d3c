use std::fs;

use sardonyx_onnx_proto::{AttributeProto, Defect, Error, GraphProto, Message, ModelProto};
use tempfile::tempdir;

use crate::{assert_mentions, model, node_with, tensor};

fn defect(bytes: &[u8]) -> Defect {
    match ModelProto::from_bytes(bytes.to_vec().into()) {
        Err(Error::NotAModel { defect, .. }) => defect,
        other => panic!("{other:?}"),
    }
}

#[test]
fn other_formats_are_named() {
    let files: &[(&[u8], &str)] = &[
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>\n<html></html>", "HTML"),
        (b"\x08\x01\0\0\0\0\0\0{\"w\":{\"dtype\":\"F32\"}}", "safetensors"),
        (b"PK\x03\x04\x14\0\0\0archive/data.pkl", "PyTorch"),
        (b"PK\x03\x04\x14\0\0\0pixels.npy", "NumPy"),
        (b"PK\x03\x04\x14\0\0\0model.onnx", "zip"),
        (b"\x80\x02\x8a\x0a", "pickle"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b"\x1c\0\0\0TFL3", "TensorFlow Lite"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (b" {\"model_type\": \"bert\"}", "JSON"),
        (b"\x89PNG\r\n\x1a\n", "PNG"),
        (b"\xff\xd8\xff\xe0", "JPEG"),
        ("Entrée introuvable".as_bytes(), "is text"),
        (&[0; 64], "not an ONNX model"),
        (b"\x08\x0a", "no graph"),
    ];
    for (bytes, words) in files {
        assert_mentions(defect(bytes), &[words]);
    }
}

#[test]
fn a_model_cut_anywhere_in_its_graph_is_truncated() {
    let mut model = model(vec![tensor("w", 300, 0)]);
    model.opset_import.clear();
    let bytes = model.encode_to_vec();
    for size in 3..bytes.len() {
        let found = defect(&bytes[..size]);
        let needs_more = |needed| (size + 1..=bytes.len()).contains(&(needed as usize));
        assert!(matches!(found, Defect::Truncated { needed, .. } if needs_more(needed)), "{size}: {found}");
    }
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| {
        let wrap = |graph, _| GraphProto {
            node: vec![node_with(AttributeProto { g: Some(graph), ..Default::default() })],
            ..Default::default()
        };
        ModelProto { graph: Some((0..depth).fold(GraphProto::default(), wrap)), ..model(vec![]) }
            .encode_to_vec()
    };
    ModelProto::from_bytes(nested(30).into()).unwrap();
    assert_mentions(defect(&nested(40)), &["nested too deeply"]);
}

#[test]
fn errors_name_the_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("réseau.onnx");
    assert_mentions(ModelProto::open(&path).unwrap_err(), &["cannot read", "réseau.onnx"]);
    fs::write(&path, "").unwrap();
    assert_mentions(ModelProto::open(&path).unwrap_err(), &["réseau.onnx", "empty"]);
    assert_mentions(ModelProto::open(folder.path()).unwrap_err(), &["directory"]);
}
