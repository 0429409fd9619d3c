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
    sandbox.refuses(&["bench", DIGITS, "--runs", "0"], 2, "--runs");
    sandbox.refuses(&["bench", DIGITS, "--seconds", "0"], 2, "positive");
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
}
