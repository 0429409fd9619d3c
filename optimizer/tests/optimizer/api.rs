//! Options, reports, and changes to a graph's interface.

use sardonyx_ir::{ErrorKind, Graph, OpKind};
use sardonyx_kernels_cpu::CpuBackend;
use sardonyx_optimizer::{Level, Options, compile, cut, fix_dimension, fix_input_shape, optimize};

fn sample() -> Graph {
    let text = "graph(%x: f32[n, 2], %z: f32[n, m]) {
        %unused = f32[4]{1.0}
        %a = Identity(%x)  %w = Neg(f32[2]{1, 2})  %b = Mul(%a, %w)  %c = Relu(%b)  %y = Concat(%c, %z, axis=1)
        return %y
    }";
    Graph::parse(text).unwrap()
}

fn interface(graph: &Graph) -> String {
    let inputs = graph.inputs().iter().map(|input| (&input.name, input.value));
    let ports = inputs.chain(graph.outputs().iter().map(|output| (&output.name, output.value)));
    ports.map(|(name, value)| format!("{name}: {}", graph.fact(value))).collect::<Vec<_>>().join("; ")
}

#[test]
fn the_report_counts_what_happened() {
    let report =
        optimize(&mut sample(), &Options::default(), Some(&CpuBackend::new(Some(1)).unwrap())).unwrap();
    let json = serde_json::to_value(&report).unwrap();
    assert_eq!(json["nodes"], serde_json::json!({"before": 5, "after": 3}));
    assert_eq!(json["operators"]["Neg"], serde_json::json!({"before": 1, "after": 0}));
    assert_eq!((report.weight_bytes.before, report.weight_bytes.after), (24, 8));
    assert_eq!((report.identities_removed, report.nodes_folded, report.initializers_removed), (1, 1, 1));
    let table = report.to_string();
    assert!(table.lines().any(|line| line.split_whitespace().eq(["Identity", "1", "0"])), "{table}");
}

#[test]
fn without_an_evaluator_constants_stay() {
    let mut graph = sample();
    optimize(&mut graph, &Options::default(), None).unwrap();
    assert!(graph.nodes().any(|node| node.op.kind() == OpKind::Neg));
}

#[test]
fn wrong_options_are_errors() {
    assert_eq!("extended".parse::<Level>().unwrap().to_string(), "extended");
    assert!("fast".parse::<Level>().unwrap_err().message().contains("none, basic, extended, all"));
    let mut options = Options::default();
    options.skip.push("flod".into());
    let error = optimize(&mut sample(), &options, None).unwrap_err();
    assert!(error.message().contains("\"flod\"") && error.message().contains("fold"), "{error}");
    let (mut options, cpu) = (Options::default(), CpuBackend::new(Some(1)).unwrap());
    options.opset = Some(17);
    assert_eq!(compile(&mut sample(), &options, &cpu, &cpu).unwrap_err().kind(), ErrorKind::Options);
}

#[test]
fn a_node_that_fails_is_left_for_run_time() {
    let mut graph = Graph::parse("graph() { %y = Gather(f32[2]{1, 2}, i64[1]{5})  return %y }").unwrap();
    let report = optimize(&mut graph, &Options::default(), Some(&CpuBackend::new(Some(1)).unwrap())).unwrap();
    assert_eq!((report.nodes_folded, graph.node_count()), (0, 1));
}

#[test]
fn an_exported_mask_has_a_row_for_each_query() {
    let text =
        "graph(%q: f32[b, 2, n, 4], %k: f32[b, 2, 4, m], %v: f32[b, 2, m, 4], %keep: bool[b, 1, 1, m]) {
        %s = MatMul(%q, %k)  %bias = Where(%keep, f32[]{0}, f32[]{-10000})  %z = Add(%s, %bias)
        %p = Softmax(%z)  %y = MatMul(%p, %v)
        return %y
    }";
    let (source, mut options) = (Graph::parse(text).unwrap(), Options::default());
    options.opset = Some(23);
    let mut graph = source.clone();
    optimize(&mut graph, &options, Some(&CpuBackend::new(Some(1)).unwrap())).unwrap();
    let attention = graph.nodes().find(|node| node.op.kind() == OpKind::Attention).unwrap();
    assert_eq!(graph.fact(attention.input(3).unwrap()).to_string(), "f32[b, 1, n, m]");
    crate::compare::check_equivalent(&source, &graph).unwrap();
}

#[test]
fn dimensions_can_be_fixed() {
    let mut graph = sample();
    assert!(fix_dimension(&mut graph, "k", 3).unwrap_err().message().contains(r#"["m", "n"]"#));
    assert!(fix_input_shape(&mut graph, "x", &[4, 3]).unwrap_err().message().contains("f32[n, 2]"));
    assert!(fix_dimension(&mut graph, "m", usize::MAX).unwrap_err().message().contains("too large"));
    assert!(fix_input_shape(&mut graph, "x", &[usize::MAX, 2]).unwrap_err().message().contains("too large"));
    fix_dimension(&mut graph, "m", 3).unwrap();
    fix_input_shape(&mut graph, "x", &[4, 2]).unwrap();
    assert_eq!(interface(&graph), "x: f32[4, 2]; z: f32[4, 3]; y: f32[4, 5]");
}

#[test]
fn a_graph_can_be_cut() {
    let mut graph = sample();
    assert!(cut(&mut graph, &[], &["q"]).unwrap_err().message().contains("\"q\""));
    assert!(cut(&mut graph, &["c"], &["b"]).unwrap_err().message().contains("no output depends on \"c\""));
    assert_eq!(graph.to_string(), sample().to_string());
    cut(&mut graph, &["a"], &["c"]).unwrap();
    graph.verify().unwrap();
    assert_eq!(interface(&graph), "a: f32[n, 2]; c: f32[n, 2]");
}
