//! Names, shapes and layouts.

use sardonyx::{Dimension, ImageLayout, Options, ParseOptions, Port, SaveOptions, Session, Tensor};

use crate::schema::{AttrValue, NodeDef, TensorProto};
use crate::{
    FLOAT, assert_refused, constant, dtype, floats, graph, integers, list, load, node, placeholder, text,
};

fn described(ports: &[Port]) -> Vec<String> {
    ports.iter().map(|port| format!("{} {}", port.name(), port.fact())).collect()
}

fn convolution(name: &str, image: &str, format: &'static str) -> NodeDef {
    let node = node(name, "Conv2D", &[image, "w"]).with("strides", list(&[1; 4]));
    node.with("padding", text("SAME")).with("data_format", text(format))
}

/// Two channels in, and their sum and the second of them out.
fn mixer(sizes: &[i64], format: &'static str) -> [NodeDef; 4] {
    let weights = constant("w", floats(&[1, 1, 2, 2], &[1., 0., 1., 1.]));
    [placeholder("x", sizes), weights, convolution("mixed", "x:0", format), node("y", "Relu", &["mixed"])]
}

#[test]
fn outputs_are_the_nodes_that_nothing_reads() {
    let axis = TensorProto { dtype: 3, ..Default::default() };
    let nodes = [
        node("group", "NoOp", &["^sum"]),
        node("sum", "AddV2", &["a", "b", "^wait"]),
        node("wait", "NoOp", &["^early"]),
        node("early", "Neg", &["a"]),
        node("halves", "Split", &["axis", "a"])
            .with("num_split", AttrValue { i: Some(2), ..Default::default() }),
        constant("axis", axis),
        placeholder("b", &[]),
        placeholder("a", &[2]),
    ];
    let session = load(&ParseOptions::new(), nodes.clone()).unwrap();
    assert_eq!(described(session.inputs()), ["b f32[]", "a f32[2]"]);
    assert_eq!(described(session.outputs()), ["sum f32[2]", "halves f32[1]", "halves:1 f32[1]"]);

    let options = ParseOptions::new().output_names(["halves:1", "early:0", "early"]);
    let session = load(&options, nodes.clone()).unwrap();
    assert_eq!(described(session.inputs()), ["a f32[2]"]);
    assert_eq!(described(session.outputs()), ["halves:1 f32[1]", "early f32[2]"]);
    let outputs = session.run([("a:0", Tensor::vector([1f32, 2.]))]).unwrap();
    assert_eq!(outputs.tensor("early:0").unwrap(), &Tensor::vector([-1f32, -2.]));

    assert_refused(
        load(&ParseOptions::new().output_names(["summ"]), nodes.clone()),
        &["no node \"summ\"", "\"sum\""],
    );
    assert_refused(load(&ParseOptions::new().output_names(["halves:2"]), nodes), &["result 2", "halves"]);
}

#[test]
fn unknown_dimensions_are_open_until_an_option_fixes_them() {
    let inputs =
        |options: ParseOptions| described(load(&options, mixer(&[-1, -1, 3, 2], "NHWC")).unwrap().inputs());
    let options = ParseOptions::new;
    assert_eq!(inputs(options()), ["x f32[x_0, x_1, 3, 2]"]);
    assert_eq!(inputs(options().default_dimension(4)), ["x f32[4, 4, 3, 2]"]);
    assert_eq!(inputs(options().default_dimension(4).dimension("x_1", 7)), ["x f32[4, 7, 3, 2]"]);
    for name in ["x", "x:0"] {
        let dimensions = [Dimension::from("n"), 5.into(), 6.into(), 2.into()];
        assert_eq!(inputs(options().input_shape(name, dimensions)), ["x f32[n, 5, 6, 2]"]);
    }
    assert_refused(load(&options().input_shape("z", [1]), mixer(&[1, 1, 1, 2], "NHWC")), &["no input \"z\""]);
}

#[test]
fn a_shape_gives_a_rank_to_a_placeholder_without_one() {
    let flip = AttrValue { b: Some(true), ..Default::default() };
    let x = node("x", "Placeholder", &[]).with("dtype", dtype(FLOAT));
    let nodes = [x, node("y", "BatchMatMulV2", &["x", "x"]).with("adj_y", flip)];
    assert_refused(
        load(&ParseOptions::new(), nodes.clone()),
        &["rank", "give the shapes", "BatchMatMulV2 \"y\""],
    );
    let session = load(&ParseOptions::new().input_shape("x", [4, 2, 3]), nodes).unwrap();
    assert_eq!(described(session.outputs()), ["y f32[4, 2, 2]"]);
}

#[test]
fn an_input_with_a_default_may_be_left_out() {
    let rate = node("rate", "PlaceholderWithDefault", &["one"]).with("dtype", dtype(FLOAT));
    let nodes = [constant("one", floats(&[], &[1.])), rate, node("y", "Neg", &["rate"])];
    let session = load(&ParseOptions::new(), nodes).unwrap();
    for (given, expected) in [(None, -1f32), (Some(("rate", Tensor::scalar(3f32))), -3.)] {
        assert_eq!(session.run(given).unwrap().tensor("y").unwrap(), &Tensor::scalar(expected));
    }
}

#[test]
fn the_caller_may_have_channels_first_whichever_the_graph_has() {
    let options = ParseOptions::new().image_layout(ImageLayout::Nchw);
    let image = |values: [f32; 6]| Tensor::new(&[1, 2, 1, 3], values.into()).unwrap();
    let (to_nchw, to_nhwc) = ([0, 3, 1, 2], [0, 2, 3, 1]);
    let transposing = |sizes: &[i64], before: [i32; 4], format, after: [i32; 4]| {
        let mut nodes = mixer(sizes, format)[..2].to_vec();
        nodes.extend([constant("before", integers(&before)), node("turned", "Transpose", &["x", "before"])]);
        nodes.extend([convolution("mixed", "turned", format), constant("after", integers(&after))]);
        nodes.push(node("y", "Transpose", &["mixed", "after"]));
        nodes
    };
    for nodes in [
        mixer(&[-1, 1, 3, 2], "NHWC").to_vec(),
        mixer(&[-1, 2, 1, 3], "NCHW").to_vec(),
        transposing(&[-1, 1, 3, 2], to_nchw, "NCHW", to_nhwc),
        transposing(&[-1, 2, 1, 3], to_nhwc, "NHWC", to_nchw),
    ] {
        let session = load(&options, nodes.clone()).unwrap();
        assert_eq!(described(session.inputs()), ["x f32[x_0, 2, 1, 3]"]);
        let outputs = session.run([("x", image([1., 2., 3., 10., 20., 30.]))]).unwrap();
        assert_eq!(outputs.tensor("y").unwrap(), &image([11., 22., 33., 10., 20., 30.]));
        let session = load(&options.clone().input_shape("x", [1, 2, 4, 5]), nodes).unwrap();
        assert_eq!(described(session.outputs()), ["y f32[1, 2, 4, 5]"]);
    }
}

#[test]
fn no_transposition_stays_between_convolutions() {
    let mut nodes = mixer(&[-1, 8, 8, 2], "NHWC").to_vec();
    nodes.extend([convolution("again", "y", "NHWC"), node("sum", "AddV2", &["again", "y"])]);
    let plan = load(&ParseOptions::new(), nodes).unwrap().plan().to_string();
    assert!(plan.matches("Conv(").count() == 2 && !plan.contains("Transpose"), "{plan}");
}

#[test]
fn a_saved_program_keeps_its_options_and_takes_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let (source, saved) = (folder.path().join("no extension"), folder.path().join("model.sdx"));
    std::fs::write(&source, graph(mixer(&[1, 1, 3, 2], "NHWC"))).unwrap();
    assert_eq!(described(Session::open(&source).unwrap().outputs()), ["y f32[1, 1, 3, 2]"]);

    let nchw = ParseOptions::new().image_layout(ImageLayout::Nchw);
    let program = nchw.clone().output_names(["mixed"]).open(&source).unwrap();
    program.save(&saved, &SaveOptions::new().compiled_for(&Options::new())).unwrap();
    let session = Session::open(&saved).unwrap();
    assert!(session.is_from_cache());
    assert_eq!(described(session.outputs()), ["mixed f32[1, 2, 1, 3]"]);
    for options in [nchw, ParseOptions::new().output_names(["y"])] {
        assert_refused(options.load(&saved, &Options::new()), &["only a TensorFlow graph"]);
    }
}

#[test]
fn weights_borrow_from_the_file() {
    let weights = TensorProto { tensor_content: vec![1; 64].into(), ..floats(&[16], &[]) };
    let bytes = prost::bytes::Bytes::from(graph([constant("w", weights)]));
    let graph = sardonyx_tf_import::import(bytes.clone(), &Default::default()).unwrap().graph;
    let stored = graph.fact(graph.outputs()[0].value).constant().unwrap().to_raw_data().unwrap();
    assert!(bytes.as_ptr_range().contains(&stored.as_ptr()));
}
