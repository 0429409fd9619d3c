//! `optimize`.

use sardonyx::Model;
use sardonyx::ir::Graph;
use serde_json::json;

use crate::{DIGITS, SEVEN, Sandbox};

const UNTIDY: &str = "graph(%x: f32[n, 2]) {
    %same = Identity(%x)  %gate = Sigmoid(%same)  %swish = Mul(%same, %gate)  %y = Neg(%swish)  return %y }";

fn untidy() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.model("in.onnx", UNTIDY);
    sandbox
}

fn optimize<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["optimize", "in.onnx", "-o", "out.onnx"], flags].concat()
}

fn written(sandbox: &Sandbox) -> Graph {
    Model::open(sandbox.path("out.onnx")).unwrap().graph
}

#[test]
fn the_report_describes_the_written_file() {
    let sandbox = untidy();
    let report = sandbox.json(&optimize(&["--json", "--check"]));
    let size = |name| sandbox.path(name).metadata().unwrap().len();
    assert_eq!(report["file_bytes"], json!({"before": size("in.onnx"), "after": size("out.onnx")}));
    assert_eq!(report["nodes"], json!({"before": 4, "after": 3}));
    assert_eq!((&report["identities_removed"], &report["check_error"]), (&json!(1), &json!(0.0)));
    assert_eq!(written(&sandbox).node_count(), 3);
    let table = sandbox.stdout(&optimize(&["--explain"]));
    assert!(table.contains("Swish needs opset 24") && table.contains("Wrote out.onnx at opset"), "{table}");
}

#[test]
fn flags_choose_the_passes() {
    let sandbox = untidy();
    for (flags, nodes) in [
        (&["--opt-level", "none"][..], 4),
        (&["--opset", "24"], 2),
        (&["--opset", "24", "--skip", "fuse"], 3),
        (&["--opset", "24", "--opt-level", "extended"], 3),
    ] {
        sandbox.stdout(&optimize(flags));
        assert_eq!(written(&sandbox).node_count(), nodes, "{flags:?}");
    }
}

#[test]
fn dimensions_are_fixed_and_the_graph_is_cut() {
    let sandbox = untidy();
    for (flags, input, output) in [
        (&[][..], "x: f32[n, 2]", "y"),
        (&["--dim", "n=4"], "x: f32[4, 2]", "y"),
        (&["--shape", "x=5x2", "--to", "gate"], "x: f32[5, 2]", "gate"),
        (&["--from", "swish", "--shape", "swish=3x2", "--check"], "swish: f32[3, 2]", "y"),
    ] {
        sandbox.stdout(&optimize(flags));
        let graph = written(&sandbox);
        let ([only], [result]) = (graph.inputs(), graph.outputs()) else { panic!("{graph}") };
        assert_eq!((&*format!("{}: {}", only.name, graph.fact(only.value)), &*result.name), (input, output));
    }
}

#[test]
fn mistakes_write_nothing() {
    let sandbox = untidy();
    sandbox.refuses(&optimize(&["--skip", "fusion"]), 1, "no pass or rule \"fusion\"");
    sandbox.refuses(&optimize(&["--dim", "m=1"]), 1, "no named dimension \"m\"");
    sandbox.refuses(&optimize(&["--shape", "x=1x3"]), 1, "cannot have the shape [1, 3]");
    sandbox.refuses(&optimize(&["--to", "z"]), 1, "no value \"z\"");
    sandbox.refuses(&optimize(&["--opset", "9"]), 1, "13");
    sandbox.refuses(&optimize(&["--atol", "1"]), 2, "--check");
    sandbox.model("in.onnx", "graph(%x: f32[64]) { %y = RandomUniformLike(%x)  return %y }");
    sandbox.refuses(&optimize(&["--check"]), 1, "output \"y\" does not match");
}

#[test]
fn a_model_and_its_data_are_replaced_in_place() {
    let sandbox = Sandbox::new();
    let stored = || sandbox.0.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    let first = sandbox.json(&["optimize", DIGITS, "-o", "m.onnx", "--external-data", "--json"]);
    assert_eq!((stored().count(), &first["file_bytes"]["after"]), (2, &json!(stored().sum::<u64>())));
    let second =
        sandbox.json(&["optimize", "m.onnx", "-o", "m.onnx", "--check", "--inputs", SEVEN, "--json"]);
    assert_eq!((stored().count(), &second["file_bytes"]["before"]), (1, &first["file_bytes"]["after"]));
    let table = sandbox.stdout(&["verify", "m.onnx", "--inputs", SEVEN, "--against", DIGITS]);
    assert!(table.contains("probabilities") && table.contains("The outputs match."), "{table}");
}
