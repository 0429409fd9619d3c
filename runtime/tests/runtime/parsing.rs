//! The options of parsing.

use sardonyx::ir::onnx::proto::{Message, ModelProto};
use sardonyx::ir::{Graph, SaveOptions};
use sardonyx::{Dimension, Level, Model, Options, ParseOptions, Result, Session, Tensor};

const NEGATE: &str = "graph(%x: f32[batch, ?, 3]) { %t = Neg(%x) %y = Abs(%t) return %y }";

fn proto(text: &str) -> ModelProto {
    Model::new(Graph::parse(text).unwrap()).to_proto(None).unwrap()
}

fn session(text: &str, options: ParseOptions) -> Result<Session> {
    Session::new(options.parse(proto(text).encode_to_vec())?, &Options::new().level(Level::None))
}

#[test]
fn input_shapes_are_set_by_input_by_name_or_by_default() {
    let shape =
        |options| session(NEGATE, options).map(|session| session.outputs()[0].shape().unwrap().to_string());
    let options = ParseOptions::new;
    assert_eq!(shape(options()).unwrap(), "f32[batch, ?, 3]");
    assert_eq!(shape(options().input_shape("x", [4, 5]).default_dimension(1)).unwrap(), "f32[4, 5]");
    assert_eq!(
        shape(options().dimension("batch", 1..=4).default_dimension(2)).unwrap(),
        "f32[batch in 1..=4, 2, 3]"
    );
    assert_eq!(shape(options().default_dimension(1..=2)).unwrap(), "f32[batch in 1..=2, x_1 in 1..=2, 3]");
    for (options, cause) in [
        (options().input_shape("z", [1]), r#"no input "z""#),
        (options().dimension("n", 1), r#"no input has a dimension "n""#),
        (options().dimension("batch", Dimension::from(1..=4).preferring([5])), "preferred length 5"),
        (options().tag("v2"), "has no tag"),
    ] {
        assert!(shape(options).unwrap_err().message().contains(cause), "{cause}");
    }
}

#[test]
fn a_range_is_checked_and_preferred_lengths_are_ready() {
    let batch = Dimension::from(1..=16).preferring([2, 8]);
    let session =
        session(NEGATE, ParseOptions::new().dimension("batch", batch).default_dimension(10)).unwrap();
    let run = |batch| {
        session.run([("x", Tensor::generate(sardonyx::DType::F32, &[batch, 10, 3], 0).unwrap())]).map(drop)
    };
    assert_eq!(session.memory().buffers, 2 * 8 * 30 * 4);
    run(8).unwrap();
    assert_eq!(session.memory().buffers, 2 * 8 * 30 * 4);
    run(16).unwrap();
    assert!(run(17).unwrap_err().to_string().ends_with("axis 0 has length 17, outside 1..=16"));
}

#[test]
fn reaching_a_loop_limit_is_an_error() {
    let count = |trips: &str, options, to: i64| {
        let text = format!(
            "graph(%to: i64[]) {{
                %y = Loop({trips}, bool[]{{true}}, i64[]{{0}}) captures(%to) body(%i: i64[], %go: bool[], %n: i64[]) {{
                    %m = Add(%n, i64[]{{1}})  %more = Less(%m, %to)  return %more, %m
                }}
                return %y
            }}"
        );
        session(&text, options)?.run([("to", Tensor::scalar(to))])?.tensor("y")?.to_i64()
    };
    let (default, upper) = (ParseOptions::new().default_loop_limit(5), ParseOptions::new().loop_limit(5));
    assert_eq!(count("_", default.clone(), 5).unwrap(), 5);
    assert!(count("_", default.clone(), 6).unwrap_err().message().contains("limit of 5 trips"));
    assert_eq!(count("i64[]{100}", default, 6).unwrap(), 6);
    assert!(count("i64[]{100}", upper, 6).unwrap_err().message().contains("limit of 5 trips"));
}

#[test]
fn external_data_is_found_in_the_folder_given() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    let model =
        Model::new(Graph::parse("graph(%x: f32[]) { %y = Add(%x, f32[4096]{2}) return %y }").unwrap());
    let mut options = SaveOptions::default();
    options.external_data = true;
    model.save(&path, options).unwrap();
    let bytes = std::fs::read(&path).unwrap();
    assert!(ParseOptions::new().parse(bytes.clone()).unwrap_err().to_string().contains("in another file"));
    assert_eq!(ParseOptions::new().external_data(folder.path()).parse(bytes).unwrap(), model.into());
    assert_eq!(Session::open(&path).unwrap().model_path(), Some(&*path));
}

#[test]
fn unsupported_operators_are_listed_without_failing() {
    let (mut proto, file) = (proto(NEGATE), tempfile::NamedTempFile::new().unwrap());
    proto.graph.as_mut().unwrap().node.iter_mut().for_each(|node| node.op_type = "Frobnicate".into());
    std::fs::write(&file, proto.encode_to_vec()).unwrap();
    assert_eq!(
        ParseOptions::new().unsupported_operators(&file).unwrap(),
        [("Frobnicate".to_owned(), 2)].into()
    );
}

#[test]
fn the_default_dimension_spares_inputs_that_have_a_default() {
    let text = "graph(%x: f32[batch], %w: f32[k] = f32[3]{1}) { %y = Concat(%x, %w, axis=0) return %y }";
    let session = session(text, ParseOptions::new().default_dimension(2)).unwrap();
    let shapes: Vec<_> = session.inputs().iter().map(|port| port.shape().unwrap().to_string()).collect();
    assert_eq!(shapes, ["f32[2]", "f32[k]"]);
    let outputs = session.run([("x", Tensor::vector([0f32; 2])), ("w", Tensor::vector([0f32; 3]))]).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().len(), 5);
}
