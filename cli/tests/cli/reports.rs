//! `bench`, `profile` and `inspect`.

use crate::{DIGITS, Sandbox};

#[test]
fn bench_gives_ordered_figures_for_the_runs_asked_for() {
    let sandbox = Sandbox::new();
    let figures = sandbox.json(&["bench", DIGITS, "--runs", "7", "--threads", "1", "--json"]);
    assert_eq!((&figures["runs"], &figures["threads"]), (&7.into(), &1.into()));
    let times = ["min_ms", "median_ms", "p90_ms", "p95_ms", "p99_ms", "max_ms"]
        .map(|key| figures[key].as_f64().unwrap());
    assert!(times.is_sorted() && times[0] > 0.0, "{times:?}");
    sandbox.refuses(&["bench", DIGITS, "--runs", "0"], 2, "expected a whole number, 1 or more");
    sandbox.refuses(&["bench", DIGITS, "--seconds", "0"], 2, "positive");
}

#[test]
fn bench_compares_models_and_settings_that_inherit_its_flags() {
    let sandbox = Sandbox::echo("f32[batch]");
    let flags = [
        "--runs",
        "23",
        "--threads",
        "3",
        "--json",
        "--vs",
        "--callers 4",
        "--vs",
        "--threads 1 --dim batch=9",
    ];
    let all = sandbox.json(&[&["bench", DIGITS, "echo.onnx"], &flags[..]].concat());
    let column = |key: &str| all.as_array().unwrap().iter().map(|row| row[key].clone()).collect::<Vec<_>>();
    assert_eq!(column("name"), [DIGITS, "echo.onnx", "--callers 4", "--threads 1 --dim batch=9"]);
    assert_eq!([column("runs"), column("threads"), column("callers")], [[23; 4], [3, 3, 3, 1], [1, 1, 4, 1]]);
    assert!(column("runs_per_second").iter().all(|rate| rate.as_f64().unwrap() > 0.0));
    sandbox.refuses(&["bench", DIGITS, "--vs", "--treads 1"], 2, "--threads");
    sandbox.refuses(&["bench", DIGITS, "--vs", "--dim bach=1"], 1, r#"did you mean "batch"?"#);
}

#[test]
fn profile_counts_the_arithmetic_and_writes_a_trace() {
    let sandbox = Sandbox::new();
    let rows = sandbox.json(&[
        "profile",
        DIGITS,
        "--dim",
        "batch=3",
        "--runs",
        "2",
        "--json",
        "--trace",
        "trace.json",
    ]);
    let sum = |key: &str| rows.as_array().unwrap().iter().map(|row| row[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!(sum("flops"), 2 * 3 * (64 * 128 + 128 * 10));
    let trace: serde_json::Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("trace.json")).unwrap()).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().len() as u64, sum("calls"));
    assert!(
        Sandbox::echo("f32[1]")
            .stdout(&["profile", "echo.onnx", "--runs", "1"])
            .contains("\n0.000 ms in 0 calls")
    );
}

#[test]
fn inspect_describes_the_model_its_graph_and_its_plan() {
    let sandbox = Sandbox::new();
    let summary = sandbox.json(&["inspect", DIGITS, "--json"]);
    assert_eq!(summary["inputs"], serde_json::json!([{ "name": "image", "type": "f32[batch, 8, 8]" }]));
    assert_eq!(summary["operators"]["Softmax"], 1);
    assert!(sandbox.stdout(&["inspect", DIGITS]).contains("probabilities  f32[batch, 10]"));
    assert!(sandbox.stdout(&["inspect", DIGITS, "--graph"]).contains("Relu"));
    assert!(!sandbox.stdout(&["inspect", DIGITS, "--plan"]).contains("= Relu"), "the activation is fused");
    assert_eq!(
        sandbox.stdout(&["inspect", DIGITS, "--device", "cpu"]),
        sandbox.stdout(&["inspect", DIGITS, "--plan"])
    );
    assert!(!sandbox.stdout(&["inspect", DIGITS, "--graph", "--optimized"]).contains("= Relu"));
    let buffers = |batch| {
        sandbox.json(&["inspect", DIGITS, "--plan", "--json", "--dim", batch])["buffer_bytes"].as_u64()
    };
    assert!(buffers("batch=1") < Some(1000 * 128 * 4) && buffers("batch=1000") >= Some(1000 * 128 * 4));
    sandbox.refuses(&["inspect", DIGITS, "--shape", "image=1x4x16"], 1, "the model takes f32[batch, 8, 8]");
    let flops = &sandbox.json(&["inspect", DIGITS, "--dim", "batch=3", "--json"])["flops"];
    assert_eq!(*flops, serde_json::json!({ "count": 2 * 3 * (64 * 128 + 128 * 10), "uncounted_nodes": 0 }));
}

#[test]
fn a_model_with_unsupported_operators_is_described_and_drawn() {
    let sandbox = Sandbox::new();
    let mut model = sardonyx::ir::onnx::proto::ModelProto::open(DIGITS).unwrap();
    model.graph.as_mut().unwrap().node.last_mut().unwrap().op_type = "Frobnicate".into();
    model.save(sandbox.path("m.onnx"), Default::default()).unwrap();
    let (summary, sound) =
        (sandbox.json(&["inspect", "m.onnx", "--json"]), sandbox.json(&["inspect", DIGITS, "--json"]));
    assert_eq!(summary["unsupported_operators"], serde_json::json!({ "Frobnicate": 1 }));
    for key in ["inputs", "outputs", "opsets", "parameter_bytes"] {
        assert_eq!(summary[key], sound[key], "{key}");
    }
    let edges = |model| sandbox.stdout(&["inspect", model, "--dot", "-"]).matches(" -> ").count();
    assert_eq!(edges("m.onnx"), edges(DIGITS));
    sandbox.refuses(&["inspect", "m.onnx", "--plan"], 1, "Frobnicate");
}
