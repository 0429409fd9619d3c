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
fn a_file_that_is_no_sample_is_reported() {
    let sandbox = with_samples();
    sandbox.write("samples/eight.png", "");
    let ended =
        sandbox.run(&["quantize", DIGITS, "-o", "q.onnx", "--mode", "static", "--calibration", "samples"]);
    assert_eq!(ended.code, 0);
    assert!(
        ended.stderr.contains("left out 1 of the 2 entries") && ended.stderr.contains("eight.png"),
        "{}",
        ended.stderr
    );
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

/// Runs a product of 32 values of `1 + 2^-10`, which is 1 in bfloat16, and weights of 1.
fn product(isa: &str, precision: &str) -> Result<f32, String> {
    let sandbox = Sandbox::new();
    let text = "graph(%x: f32[]) {
        %zero = Mul(%x, f32[]{0})  %a = Add(%zero, f32[1, 32]{1.0009765625})
        %y = MatMul(%a, f32[32, 16]{1})
        return %y
    }";
    sandbox.model("product.onnx", text);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_sardonyx"));
    command.args(["run", "product.onnx", "--outputs", "out/", "--precision", precision]);
    let ended = command.current_dir(sandbox.path("")).env("SARDONYX_ISA", isa).output().unwrap();
    if !ended.status.success() {
        return Err(String::from_utf8(ended.stderr).unwrap());
    }
    let saved = std::fs::read(sandbox.path("out/output_0.pb")).unwrap();
    Ok(f32::from_le_bytes(*saved.last_chunk().unwrap()))
}

#[test]
fn bf16_rounds_products_or_says_that_it_cannot() {
    assert_eq!(product("", "f32"), Ok(32.03125));
    assert_eq!(product("portable", "bf16"), Ok(32.0));
    match product("", "bf16") {
        Ok(sum) => assert_eq!(sum, 32.0),
        Err(message) => assert!(message.contains("bf16 needs AVX-512 BF16 or Arm's BF16"), "{message}"),
    }
    assert!(product("", "f16").unwrap_err().contains("the CPU has no f16 products"));
}
