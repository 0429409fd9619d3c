//! Files that are something else, or are damaged.

use std::fs;

use sardonyx::{ErrorKind, Options, ParseOptions, Program, Result, Tensor};

use crate::schema::{AttrValue, NodeDef, TensorProto};
use crate::{assert_refused, constant, dtype, floats, graph, node, placeholder};

fn parse(nodes: impl Into<Vec<NodeDef>>) -> Result<Program> {
    ParseOptions::new().parse(graph(nodes))
}

#[test]
fn the_other_files_of_tensorflow_are_named() {
    let files: [(&[u8], &[&str]); 5] = [
        (b"\x08\x01\x12\x85\x01\x0a\x83\x01\x12\x81\x01", &["SavedModel", "freeze"]),
        (b"\x0a\x83\x01\x12\x81\x01\x0a\x7f", &["MetaGraph", "freeze"]),
        (b"node {\n  name: \"x\"\n}\n", &["as text", "as_text=False"]),
        (b"saved_model_schema_version: 1\n", &["SavedModel", "freeze"]),
        (b"\x1c\0\0\0TFL3", &["TensorFlow Lite", "tf2onnx"]),
    ];
    for (bytes, words) in files {
        assert_refused(ParseOptions::new().parse(bytes), words);
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saved_model.pb"), files[0].0).unwrap();
    assert_refused(Program::open(folder.path()), files[0].1);
}

#[test]
fn a_graph_with_variables_is_not_frozen() {
    let handle = node("w", "Placeholder", &[]).with("dtype", dtype(20));
    for variable in [node("w", "VariableV2", &[]), node("w", "VarHandleOp", &[]), handle] {
        let nodes = [variable, node("y", "ReadVariableOp", &["w"])];
        assert_refused(parse(nodes), &["not frozen", "\"w\"", "convert_variables_to_constants"]);
    }
}

#[test]
fn unknown_operators_are_all_listed_if_they_are_needed() {
    let nodes = [
        placeholder("x", &[2]),
        node("kept", "Relu", &["x"]),
        node("a", "Zeta", &["kept"]),
        node("b", "Relu", &["a"]),
        node("c", "Zeta", &["b"]),
        node("d", "Bincount", &["c"]),
    ];
    let words = ["Bincount (node \"d\")", "Zeta (2 nodes, such as \"a\")", "name outputs"];
    assert_eq!(assert_refused(parse(nodes.clone()), &words).kind(), ErrorKind::Unsupported);

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, graph(nodes)).unwrap();
    let counts = ParseOptions::new().unsupported_operators(&file).unwrap();
    assert_eq!(counts, [("Bincount".into(), 1), ("Zeta".into(), 2)].into());
    ParseOptions::new().output_names(["kept"]).open(&file).unwrap();
}

#[test]
fn loops_and_undecided_branches_are_refused() {
    let flag = placeholder("flag", &[]).with("dtype", dtype(10));
    let branch =
        [flag, node("switch", "Switch", &["flag", "flag"]), node("y", "Merge", &["switch", "switch:1"])];
    assert_refused(parse(branch), &["Switch (node \"switch\")", "conditions are constants"]);
    let cycle = [
        placeholder("x", &[]),
        node("enter", "Enter", &["x"]),
        node("merge", "Merge", &["enter", "next"]),
        node("next", "NextIteration", &["merge"]),
        node("y", "Exit", &["merge"]),
    ];
    assert_refused(parse(cycle), &["NextIteration", "no loops"]);
}

#[test]
fn broken_edges_are_named() {
    let (x, negation) = (|| placeholder("x", &[2]), |name, input| node(name, "Neg", &[input]));
    assert_refused(parse([negation("y", "gone")]), &["\"y\" reads \"gone\""]);
    assert_refused(parse([x(), negation("y", "x:3")]), &["result 3", "Neg \"y\""]);
    assert_refused(parse([x(), negation("x", "x")]), &["two nodes", "\"x\""]);
    assert_refused(parse([negation("a", "b"), negation("b", "a"), negation("y", "a")]), &["cycle", "\"a\""]);
    assert_refused(parse([negation("a", "a")]), &["name its outputs"]);
    assert_refused(parse([x(), node("y", "AddV2", &["x"])]), &["input 1 is missing", "AddV2 \"y\""]);
    let parts = node("y", "Unpack", &["x"]).with("num", AttrValue { i: Some(1 << 40), ..Default::default() });
    assert_refused(parse([x(), parts]), &["`num` is 1099511627776"]);
}

#[test]
fn constants_must_fit_their_shapes() {
    let short = TensorProto { tensor_content: vec![0; 7].into(), ..floats(&[2], &[]) };
    for (tensor, words) in [
        (short, "needs 8 bytes, but there are 7"),
        (floats(&[2], &[1., 2., 3.]), "2 elements, but 3"),
        (floats(&[-1], &[1.]), "shape [-1]"),
        (floats(&[1 << 40, 1 << 40], &[1.]), "no tensor can have"),
        (TensorProto { dtype: 8, ..floats(&[], &[]) }, "complex"),
    ] {
        assert_refused(parse([constant("w", tensor)]), &[words, "Const \"w\""]);
    }
}

#[test]
fn a_huge_repeated_constant_takes_no_memory_until_it_is_run() {
    for values in [&[1.][..], &[1., 2.]] {
        let bytes = graph([constant("w", floats(&[1 << 30, 1 << 30], values))]);
        let session = ParseOptions::new().load_bytes(bytes, &Options::new()).unwrap();
        assert_eq!(
            assert_refused(session.run(None::<(&str, Tensor)>), &["\"w\""]).kind(),
            ErrorKind::OutOfMemory
        );
    }
}

#[test]
fn a_graph_cut_within_a_node_is_truncated() {
    let bytes = graph([constant("w", floats(&[64], &[1.; 64]))]);
    for size in 10..bytes.len() - 4 {
        assert_refused(ParseOptions::new().parse(bytes[..size].to_vec()), &["truncated"]);
    }
}

#[test]
fn a_long_chain_needs_no_stack() {
    const LENGTH: usize = 30_000;
    let link = |k: usize| node(&format!("n{k}"), "Neg", &[&format!("n{}", k - 1)]);
    let nodes: Vec<_> = (1..=LENGTH).rev().map(link).chain([placeholder("n0", &[2])]).collect();
    let model = sardonyx_tf_import::import(graph(nodes).into(), &Default::default()).unwrap();
    assert_eq!(model.graph.node_count(), LENGTH);
}
