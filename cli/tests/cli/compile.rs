//! `sardonyx compile`.

use serde_json::json;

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
    let read = format!("read={DIGITS}");
    let report = sandbox.json(&["compile", &read, "negate.onnx", "-o", "both.json", "--json", "--portable"]);
    let file = std::fs::read(sandbox.path("both.json")).unwrap();
    assert_eq!(
        report,
        json!({"output": "both.json", "bytes": file.len(), "entry_points": ["read", "negate"]})
    );
    assert!(serde_json::from_slice::<serde_json::Value>(&file).unwrap().is_object());
    assert!(sandbox.stdout(&["run", "both.json", "--entry", "negate"]).contains("negated"));
    sandbox.refuses(
        &["compile", DIGITS, "-o", "m.sdx", "--portable", "--precision", "bf16"],
        2,
        "--portable",
    );
    sandbox.refuses(&["run", "both.json", "--entry", "other"], 1, r#"["read", "negate"]"#);
    sandbox.refuses(&["compile", DIGITS, DIGITS, "-o", "twice.sdx"], 1, "NAME=FILE");
}

/// `cargo xtask capi` makes libraries and runs them.
#[test]
fn a_library_needs_the_runtime_library() {
    let sandbox = Sandbox::new();
    let refuses =
        |flags: &[&str], message| sandbox.refuses(&[&["compile", DIGITS], flags].concat(), 1, message);
    refuses(&["-o", "model.so", "--runtime", "absent.so"], "cannot use absent.so as the runtime library");
    refuses(&["-o", "model.so.1.2", "--runtime", DIGITS], "not a library for 64-bit");
    refuses(&["-o", "model.sdx", "--runtime", "absent.so"], "ends in .so");
    refuses(&["-o", "model.dll"], "only Linux's");
    if cfg!(target_os = "linux") {
        let command = env!("CARGO_BIN_EXE_sardonyx");
        refuses(&["-o", "model.so", "--runtime", command], "not a libsardonyx.so");
        sandbox.refuses(&["run", command], 1, "holds no program");
        let mut start = [0; 4096];
        std::io::Read::read_exact(&mut std::fs::File::open(command).unwrap(), &mut start).unwrap();
        sandbox.write("cut.so", start);
        sandbox.refuses(&["run", "cut.so"], 1, "cut short, with 4096 of");
    }
}

#[test]
fn other_commands_do_not_write_what_only_looks_like_a_library() {
    let sandbox = Sandbox::new();
    sandbox.refuses(&["optimize", DIGITS, "-o", "model.so"], 1, "`sardonyx compile` makes libraries");
    sandbox.refuses(&["quantize", DIGITS, "--mode", "fp16", "-o", "model.dll"], 1, "`sardonyx compile`");
}
