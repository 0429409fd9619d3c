//! Chains of convolutions, on images that take several bands and threads.

use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use sardonyx::ir::Graph;
use sardonyx::{DType, Level, Model, Options, Session, Tensor};

#[derive(Clone, Debug)]
struct Layer {
    filters: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    pads: [usize; 4],
    has_bias: bool,
    activation: &'static str,
}

fn layer() -> impl Strategy<Value = Layer> {
    let mostly_one = || prop_oneof![2 => Just(1usize), 1 => 2..4usize];
    let activation = proptest::sample::select(&["Identity", "Relu", "HardSwish", "Tanh"]);
    let pads = [0..5usize, 0..3usize, 0..5usize, 0..3usize];
    (2..40usize, 1..4usize, mostly_one(), mostly_one(), pads, any::<bool>(), activation).prop_map(
        |(filters, kernel, stride, dilation, mut pads, has_bias, activation)| {
            // Even one pixel then fills a window.
            (pads[2], pads[3]) = (pads[2] + (kernel - 1) * dilation, pads[3] + (kernel - 1) * dilation);
            Layer { filters, kernel, stride, dilation, pads, has_bias, activation }
        },
    )
}

fn constant(shape: &[usize]) -> String {
    let values: Vec<_> =
        (0..shape.iter().product()).map(|k: usize| format!("{:.2}", (k as f32 * 1.7).sin() / 3.0)).collect();
    format!("f32{shape:?}{{{}}}", values.join(", "))
}

/// Dense and depthwise layers in turn.
fn graph(layers: &[Layer], mut channels: usize, first_is_dense: bool) -> String {
    let mut text = format!("graph(%x0: f32[n, {channels}, h, w]) {{\n");
    for (k, &Layer { filters, mut kernel, stride, dilation, pads, has_bias, activation }) in
        layers.iter().enumerate()
    {
        let (mut group, mut depth) = (channels, 1);
        if (k % 2 == 0) == first_is_dense {
            (group, depth, channels) = (1, channels, filters);
            kernel = if stride == 1 { 1 } else { kernel };
        }
        let weights = constant(&[channels, depth, kernel, kernel]);
        let bias = if has_bias { format!(", {}", constant(&[channels])) } else { String::new() };
        let window = format!("strides=[{stride}, 1], dilations=[{dilation}, 1], pads={pads:?}");
        writeln!(text, "%c{k} = Conv(%x{k}, {weights}{bias}, group={group}, {window})").unwrap();
        writeln!(text, "%x{} = {activation}(%c{k})", k + 1).unwrap();
    }
    format!("{text}return %x{} }}", layers.len())
}

/// Checks the chained result against the plain one, and that the threads do not change its bits.
fn check(text: &str, shape: [usize; 4]) {
    let x = Tensor::generate(DType::F32, &shape, 1).unwrap();
    let run = |level, threads| {
        let options = Options::new().level(level).threads(threads);
        let session = Session::new(Model::new(Graph::parse(text).unwrap()), &options).unwrap();
        assert_eq!(
            session.plan().to_string().contains("in bands"),
            level == Level::All,
            "{}",
            session.plan()
        );
        let outputs = session.run([("x0", x.clone())]).unwrap();
        outputs.tensor(session.outputs()[0].name()).unwrap().as_slice::<f32>().unwrap().to_vec()
    };
    let (expected, found) = (run(Level::None, 1), run(Level::All, 1));
    assert_eq!(expected.len(), found.len());
    for (at, (expected, found)) in expected.iter().zip(&found).enumerate() {
        assert!(
            (expected - found).abs() <= 1e-4 * (1.0 + expected.abs()),
            "value {at} is {found}, not {expected}"
        );
    }
    for threads in [2, 5] {
        assert!(run(Level::All, threads) == found, "the result differs on {threads} threads");
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]

    #[test]
    fn a_chain_computes_its_layers(
        layers in vec(layer(), 2..8),
        shape in [0..4usize, 2..24usize, 1..90usize, 1..160usize],
        first_is_dense: bool,
    ) {
        check(&graph(&layers, shape[1], first_is_dense), shape);
    }
}

#[test]
fn a_chain_adds_its_residual_line_by_line() {
    let [expand, depthwise, project] =
        [[48, 8, 1, 1], [48, 1, 3, 3], [8, 48, 1, 1]].map(|shape| constant(&shape));
    let text = format!(
        "graph(%x0: f32[n, 8, 100, 120]) {{
           %a = Conv(%x0, {expand})  %b = Conv(%a, {depthwise}, group=48, pads=[1, 1, 1, 1])  %c = Conv(%b, {project})
           %y = Add(%c, %x0)  return %y
         }}"
    );
    check(&text, [3, 8, 100, 120]);
}
