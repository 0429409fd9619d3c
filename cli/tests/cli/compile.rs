//! `sardonyx compile`.

use crate::{DIGITS, SEVEN, Sandbox};

#[test]
fn a_compiled_file_runs_from_its_cache_as_its_model_does() {
    let sandbox = Sandbox::new();
    sandbox.stdout(&["compile", DIGITS, "-o", "digits.sdx", "--tag", "one"]);
    let ended = sandbox.run(&["run", "digits.sdx", "--inputs", SEVEN, "--tag", "one"]);
    assert_eq!((ended.stdout, &*ended.stderr), (sandbox.stdout(&["run", DIGITS, "--inputs", SEVEN]), ""));
    assert!(sandbox.run(&["run", "digits.sdx", "--opt-level", "none"]).stderr.contains("so it was compiled"));
    sandbox.refuses(&["run", "digits.sdx", "--tag", "two"], 1, r#"tag is "one", not "two""#);
}

#[test]
fn several_models_become_entry_points() {
    let sandbox = Sandbox::new();
    sandbox.model("negate.onnx", "graph(%x: f32[2]) { %negated = Neg(%x) return %negated }");
    sandbox.stdout(&[
        "compile",
        &format!("read={DIGITS}"),
        "negate.onnx",
        "-o",
        "both.sdx",
        "--json",
        "--portable",
    ]);
    assert!(sandbox.stdout(&["run", "both.sdx", "--entry", "negate"]).contains("negated"));
    sandbox.refuses(&["run", "both.sdx", "--entry", "other"], 1, r#"["read", "negate"]"#);
    sandbox.refuses(&["compile", DIGITS, DIGITS, "-o", "twice.sdx"], 1, "NAME=FILE");
}
