//! What the fixtures do not meet: corners of TensorFlow's sources, and of the engines that read converted files.

use prost::Message;
use sardonyx::{ImageLayout, Level, Options, ParseOptions, Tensor};

use crate::schema::{AttrValue, GraphDef, NodeDef, TensorProto};
use crate::{constant, floats, graph, integers, list, load, node, placeholder, text};

fn resizing(sizes: &[i64], size: [i32; 2], flag: &str) -> [NodeDef; 3] {
    let set = AttrValue { b: Some(true), ..Default::default() };
    let resize = node("y", "ResizeNearestNeighbor", &["x", "size"]).with(flag, set);
    [placeholder("x", sizes), constant("size", integers(&size)), resize]
}

/// The source of a position, as TensorFlow's kernel computes it.
fn nearest(position: usize, from: usize, to: usize, flag: &str) -> f32 {
    let (position, from, to) = (position as f32, from as f32, to as f32);
    let source = match flag {
        "align_corners" if to > 1.0 => (position * ((from - 1.0) / (to - 1.0))).round(),
        "half_pixel_centers" => ((position + 0.5) * (from / to)).floor(),
        _ => (position * (from / to)).floor(),
    };
    source.min(from - 1.0)
}

#[test]
fn the_nearest_pixel_is_found_in_single_precision() {
    // Exact arithmetic gives 13, 7 and 7.
    assert_eq!(nearest(11, 26, 22, "neither"), 12.0);
    assert_eq!(["half_pixel_centers", "align_corners"].map(|flag| nearest(11, 14, 23, flag)), [6.0; 2]);

    for flag in ["neither", "half_pixel_centers", "align_corners"] {
        for (from, to) in [(26, 22), (14, 23), (2, 82), (2, 83), (5, 15), (4, 1)] {
            let pixel =
                |at: usize| nearest(at / to, from, to, flag) * from as f32 + nearest(at % to, from, to, flag);
            let expected = Tensor::new(&[1, to, to, 1], (0..to * to).map(pixel).collect()).unwrap();
            let image =
                Tensor::new(&[1, from, from, 1], (0..from * from).map(|at| at as f32).collect()).unwrap();
            for (length, level) in [(from as i64, Level::All), (-1, Level::All), (-1, Level::None)] {
                let bytes = graph(resizing(&[1, length, length, 1], [to as i32; 2], flag));
                let session = ParseOptions::new().load_bytes(bytes, &Options::new().level(level).threads(1));
                let outputs = session.unwrap().run([("x", &image)]).unwrap();
                assert!(
                    outputs.tensor("y").unwrap() == &expected,
                    "{flag}, {from} as {length} to {to}, {level:?}"
                );
            }
        }
    }
}

#[test]
fn a_whole_enlargement_is_one_step() {
    let session = load(&ParseOptions::new(), resizing(&[-1, 5, 4, 3], [10, 12], "half_pixel_centers"));
    let session = session.unwrap();
    let plan = session.plan().to_string();
    assert!(plan.contains("Resize(") && !plan.contains("Transpose"), "{plan}");
    let outputs = session.run([("x", Tensor::new::<f32>(&[0, 5, 4, 3], vec![]).unwrap())]).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().shape(), [0, 10, 12, 3]);
}

/// TensorFlow 2 inlines each branch as a function, whose constants wait for a `NoOp` that waits for the branch.
#[test]
fn the_constants_of_an_inlined_branch_belong_to_it() {
    for (condition, expected) in [(false, 1f32), (true, 2.)] {
        let nodes = [
            constant("flag", TensorProto { dtype: 10, bool_val: vec![condition], ..Default::default() }),
            node("switch", "Switch", &["flag", "flag"]),
            node("pivot_f", "Identity", &["switch"]),
            node("pivot_t", "Identity", &["switch:1"]),
            node("else", "NoOp", &["^pivot_f"]),
            node("then", "NoOp", &["^pivot_t"]),
            node("then/call", "NoOp", &["^then"]),
            NodeDef { input: vec!["^else".into()], ..constant("one", floats(&[], &[1.])) },
            NodeDef { input: vec!["^then/call".into()], ..constant("two", floats(&[], &[2.])) },
            node("y", "Merge", &["one", "two"]),
        ];
        let outputs = load(&ParseOptions::new(), nodes).unwrap().run(None::<(&str, Tensor)>).unwrap();
        assert_eq!(outputs.tensor("y").unwrap(), &Tensor::scalar(expected));
    }
}

/// TensorFlow 1's freezing drops the version.
#[test]
fn only_a_plain_placeholder_of_an_old_graph_loses_its_rank() {
    let rate = NodeDef {
        op: "PlaceholderWithDefault".into(),
        input: vec!["one".into()],
        ..placeholder("rate", &[])
    };
    let nodes = vec![
        placeholder("x", &[]),
        constant("one", floats(&[], &[1.])),
        rate,
        node("y", "Mul", &["x", "rate"]),
    ];
    let bytes = GraphDef { node: nodes, versions: None }.encode_to_vec();
    let inputs = ParseOptions::new().parse(bytes.clone()).unwrap().main().parameters();
    assert_eq!(Vec::from_iter(inputs.iter().map(|port| port.fact().rank())), [None, Some(0)]);
    ParseOptions::new().image_layout(ImageLayout::Nchw).input_shape("x", [1, 3, 2, 2]).parse(bytes).unwrap();
}

#[test]
fn forms_on_which_onnx_runtime_fails_are_avoided() {
    let scalar = |value| TensorProto { tensor_shape: None, ..integers(&[value]) };
    let pool =
        node("pooled", "MaxPool", &["x"]).with("ksize", list(&[1; 4])).with("strides", list(&[1, 2, 2, 1]));
    let nodes = [
        placeholder("x", &[-1, -1, -1, 3]),
        pool.with("padding", text("SAME")),
        constant("size", integers(&[4, 4])),
        node("resized", "ResizeBilinear", &["x", "size"]),
        constant("five", scalar(5)),
        constant("zero", scalar(0)),
        node("hot", "OneHot", &["size", "five", "five", "zero"]),
    ];
    let graph = sardonyx_tf_import::import(graph(nodes).into(), &Default::default()).unwrap().graph;
    let text = graph.to_string();
    assert!(!text.contains("SAME_UPPER") && !text.contains("axes"), "{text}");
    let hot = graph.nodes().find(|node| node.op.kind() == sardonyx_ir::OpKind::OneHot).unwrap();
    assert_eq!(hot.dtype(2), Some(sardonyx::DType::I64));
}
