//! `sardonyx quantize`, and `--precision`.

use crate::{DIGITS, SEVEN, Sandbox};

fn with_samples() -> Sandbox {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("samples")).unwrap();
    std::fs::copy(SEVEN, sandbox.path("samples/seven.npz")).unwrap();
    sandbox
}

#[test]
fn every_mode_still_reads_a_seven() {
    let sandbox = with_samples();
    for mode in ["weights", "dynamic", "static", "int4", "fp16", "bf16", "fp8", "fp8-fnuz"] {
        let report = sandbox.json(&[
            "quantize",
            DIGITS,
            "-o",
            "q.onnx",
            "--mode",
            mode,
            "--calibration",
            "samples",
            "--json",
        ]);
        assert_eq!(report["file_bytes"]["after"], sandbox.path("q.onnx").metadata().unwrap().len());
        assert!(report["file_bytes"]["after"].as_u64() < report["file_bytes"]["before"].as_u64(), "{report}");
        assert!(report["error"]["worst"].as_f64().unwrap() < 0.05, "{report}");
        let top = sandbox.json(&["run", "q.onnx", "--inputs", SEVEN, "--top", "1", "--json"]);
        assert_eq!(top["probabilities"][0][0]["class"], 7);
    }
    let report = sandbox.stdout(&["quantize", DIGITS, "-o", "q.onnx", "--mode", "weights"]);
    assert!(report.contains("The error was not measured") && report.contains("Wrote q.onnx"), "{report}");
}

#[test]
fn bad_samples_are_named_and_nothing_is_written() {
    let sandbox = with_samples();
    let refuses = |flags: &[&str], cause| {
        sandbox.refuses(
            &[&["quantize", DIGITS, "-o", "q.onnx", "--mode", "static"], flags].concat(),
            1,
            cause,
        );
    };
    refuses(&[], "give --calibration DIR, or use --mode dynamic");
    refuses(&["--calibration", "."], "has no samples");
    refuses(&["--calibration", "absent"], "cannot read the folder absent");
    sandbox.write("samples/torn.npz", "not an archive");
    refuses(&["--calibration", "samples"], "torn.npz");
}

#[test]
fn a_precision_that_is_not_built_is_refused() {
    let sandbox = Sandbox::new();
    assert!(sandbox.stdout(&["run", DIGITS, "--precision", "f32"]).contains("probabilities"));
    for (command, precision) in [("run", "bf16"), ("bench", "f16"), ("profile", "bf16")] {
        sandbox.refuses(&[command, DIGITS, "--precision", precision], 1, "the CPU has no");
    }
}
