use std::fs;

use sardonyx_onnx_proto::tensor_proto::DataLocation;
use sardonyx_onnx_proto::{
    AttributeProto, Bytes, FunctionProto, GraphProto, Message, ModelProto, Result, SparseTensorProto,
    StringStringEntryProto, TensorProto, TrainingInfoProto,
};
use tempfile::{TempDir, tempdir};

use crate::{assert_mentions, model, node_with, tensor, weights};

/// A tensor of four bytes, stored as `entries` say.
pub(crate) fn external(entries: &[(&str, &str)]) -> TensorProto {
    let entry =
        |&(key, value): &(&str, &str)| StringStringEntryProto { key: key.into(), value: value.into() };
    TensorProto {
        raw_data: Bytes::new(),
        external_data: entries.iter().map(entry).collect(),
        data_location: DataLocation::External.into(),
        ..tensor("fc_bias", 4, 0)
    }
}

/// A folder with `w.bin`, and another `w.bin` in its subfolder `m`.
fn folder() -> TempDir {
    let root = tempdir().unwrap();
    fs::create_dir(root.path().join("m")).unwrap();
    fs::write(root.path().join("w.bin"), [0, 1, 2, 3, 4, 5, 6, 7]).unwrap();
    fs::write(root.path().join("m/w.bin"), [9; 4]).unwrap();
    root
}

fn load(entries: &[(&str, &str)]) -> Result<Bytes> {
    let mut model = model(vec![external(entries)]);
    model.load_external_data(folder().path())?;
    Ok(weights(&model)[0].raw_data.clone())
}

#[test]
fn offset_and_length_select_the_bytes_and_default_to_what_the_tensor_needs() {
    assert_eq!(*load(&[("location", "w.bin"), ("offset", "3"), ("length", "4")]).unwrap(), [3, 4, 5, 6]);
    assert_eq!(*load(&[("location", "w.bin"), ("offset", "1"), ("length", "0")]).unwrap(), [1, 2, 3, 4]);
    assert_eq!(*load(&[("location", "./m/../w.bin")]).unwrap(), [0, 1, 2, 3]);
    assert_eq!(*load(&[("location", "m/w.bin")]).unwrap(), [9; 4]);
}

#[test]
fn bad_references_name_the_file_and_the_tensor() {
    let cases = [
        ("gone.bin", "0", "cannot be read"),
        ("m", "0", "directory"),
        ("w.bin", "5", "4 bytes at offset 5, but that file has only 8"),
        ("w.bin", "18446744073709551615", "only 8"),
        ("w.bin", "-1", "offset is \"-1\""),
    ];
    for (location, offset, words) in cases {
        let error = load(&[("location", location), ("offset", offset)]).unwrap_err();
        assert_mentions(error, &["fc_bias", location, words]);
    }
}

#[test]
fn a_location_may_not_leave_the_folder() {
    let root = folder();
    for location in ["../w.bin", "x/../../w.bin", root.path().join("w.bin").to_str().unwrap(), ""] {
        let error =
            model(vec![external(&[("location", location)])]).load_external_data(root.path().join("m"));
        assert_mentions(error.unwrap_err(), &["within the model's folder"]);
    }
}

#[test]
fn tensors_are_loaded_wherever_they_are() {
    let everywhere = |tensor: TensorProto| {
        let some = Some(tensor.clone());
        let sparse = SparseTensorProto { values: some.clone(), indices: some.clone(), dims: vec![] };
        let graph = GraphProto {
            initializer: vec![tensor.clone()],
            sparse_initializer: vec![sparse.clone()],
            ..Default::default()
        };
        let attribute = AttributeProto {
            t: some,
            tensors: vec![tensor],
            sparse_tensor: Some(sparse.clone()),
            sparse_tensors: vec![sparse],
            g: Some(graph.clone()),
            graphs: vec![graph.clone()],
            ..Default::default()
        };
        let node = vec![node_with(attribute.clone())];
        let graph = Some(GraphProto { node: node.clone(), ..graph });
        let (initialization, algorithm) = (graph.clone(), graph.clone());
        ModelProto {
            graph,
            functions: vec![FunctionProto { node, attribute_proto: vec![attribute], ..Default::default() }],
            training_info: vec![TrainingInfoProto { initialization, algorithm, ..Default::default() }],
            ..Default::default()
        }
    };
    let root = folder();
    let path = root.path().join("model.onnx");
    fs::write(&path, everywhere(external(&[("location", "w.bin")])).encode_to_vec()).unwrap();
    assert_eq!(ModelProto::open(path).unwrap(), everywhere(tensor("fc_bias", 4, 0)));
}

#[cfg(unix)]
#[test]
fn a_hugging_face_snapshot_of_links_opens() {
    use std::os::unix::fs::symlink;

    let root = folder();
    let blob = model(vec![external(&[("location", "model.onnx_data")])]).encode_to_vec();
    fs::write(root.path().join("9f2c"), blob).unwrap();
    symlink("../9f2c", root.path().join("m/model.onnx")).unwrap();
    symlink("../w.bin", root.path().join("m/model.onnx_data")).unwrap();
    assert_eq!(
        ModelProto::open(root.path().join("m/model.onnx")).unwrap(),
        model(vec![tensor("fc_bias", 4, 0)])
    );
}

#[cfg(unix)]
#[test]
fn a_device_is_not_read() {
    let (folder, mut model) = (folder(), model(vec![external(&[("location", "endless")])]));
    std::os::unix::fs::symlink("/dev/zero", folder.path().join("endless")).unwrap();
    let error = model.load_external_data(folder.path()).unwrap_err().to_string();
    assert!(error.contains("not a regular file"), "{error}");
}
