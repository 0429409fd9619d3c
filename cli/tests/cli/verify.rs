//! `verify`. The planted faults of the optimizer and of a device are beside its source, where no user can reach them.

use serde_json::{Value, json};

use crate::{DIGITS, SEVEN, Sandbox};

fn layers(weight: &str) -> String {
    format!(
        r#"graph(%x: f32[n, 2]) {{
            %first = f32[2, 2]{{1.0, 2.0, 3.0, 4.0}}  %second = f32[2, 2]{{1.0, {weight}, 0.5, 1.0}}
            %a = MatMul "up"(%x, %first)  %b = Tanh "squash"(%a)  %c = MatMul "down"(%b, %second)
            %y = Sin "wave"(%c)  return %y }}"#
    )
}

impl Sandbox {
    /// The report of a verification that must fail.
    #[track_caller]
    fn failure(&self, arguments: &[&str]) -> Value {
        let ended = self.run(&[&["verify", "--json"], arguments].concat());
        assert_eq!(ended.code, 1, "{}", ended.stderr);
        serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{}", ended.stderr))
    }
}

#[test]
fn a_sound_model_passes_against_itself() {
    let report = Sandbox::new().json(&["verify", DIGITS, "--inputs", SEVEN, "--finite", "--json"]);
    assert_eq!((&report["passed"], &report["outputs"][0]["name"]), (&json!(true), &json!("probabilities")));
}

#[test]
fn a_planted_wrong_weight_is_located_and_cut_out() {
    let sandbox = Sandbox::new();
    sandbox.model("good.onnx", &layers("2.0"));
    sandbox.model("bad.onnx", &layers("-2.0"));
    let arguments = ["bad.onnx", "--against", "good.onnx", "-i", "0.1,0.2", "--minimal", "case"];
    let report = sandbox.failure(&arguments);
    let found = &report["divergence"];
    assert_eq!((&report["cause"], &found["node"]), (&json!("model"), &json!(r#"MatMul "down""#)));
    assert_eq!(found["matching_values_before"], 2);
    let weight = found["differences"][0].as_str().unwrap();
    assert!(
        weight.contains(r#""second""#) && weight.contains("element 1 is -2.0 instead of 2.0"),
        "{weight}"
    );

    assert_eq!(report["minimal"]["nodes"], 1);
    assert_eq!(sandbox.json(&["inspect", "case/model.onnx", "--json"])["operators"], json!({"MatMul": 1}));
    assert_eq!(sandbox.failure(&["case"])["outputs"][0]["mismatch"], found["mismatch"]);
    sandbox.refuses(&[&["verify"], &arguments[..]].concat(), 1, "case has a model or test data already");
}

#[test]
fn a_planted_nan_is_traced_past_harmless_infinities() {
    let sandbox = Sandbox::new();
    sandbox.model(
        "nan.onnx",
        r#"graph(%x: f32[3]) { %masked = Add "mask"(%x, f32[3]{0.0, 0.0, -inf})  %p = Softmax(%masked)
            %shifted = Sub(%p, f32[]{0.1})  %root = Sqrt "culprit"(%shifted)  %y = Tanh(%root)  return %y }"#,
    );
    let report = sandbox.failure(&["nan.onnx", "-i", "1,1,1", "--minimal", "case"]);
    let [found] = &report["non_finite"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&found["kind"], &found["node"]), (&json!("NaN"), &json!(r#"Sqrt "culprit""#)));
    assert_eq!(found["elements"], "NaN in 1 of 3 elements, first at [2]");
    assert_eq!(found["operands"], json!([r#"its operand "shifted" is from -0.1 to 0.4"#]));
    assert_eq!(sandbox.failure(&["case"])["non_finite"][0]["node"], found["node"]);
    sandbox.stdout(&["verify", "nan.onnx", "-i", "1,1,1", "--against", "nan.onnx"]);

    sandbox.model("weight.onnx", &layers("NaN"));
    let found = &sandbox.failure(&["weight.onnx"])["non_finite"][0];
    assert_eq!((&found["source"], &found["value"]), (&json!("weight"), &json!("second")));
}

#[test]
fn an_infinity_that_reaches_no_output_counts_only_if_asked() {
    let sandbox = Sandbox::new();
    sandbox.model("m.onnx", r#"graph(%x: f32[2]) { %e = Exp "grow"(%x)  %y = Reciprocal(%e)  return %y }"#);
    sandbox.stdout(&["verify", "m.onnx", "-i", "1,200"]);
    let found = &sandbox.failure(&["m.onnx", "-i", "1,200", "--finite"])["non_finite"][0];
    assert_eq!((&found["kind"], &found["node"]), (&json!("infinity"), &json!(r#"Exp "grow""#)));
}

/// Adding 1e8 and taking it away again loses the product, unless the two are merged first.
#[test]
fn a_real_rewrite_that_changes_a_result_is_blamed() {
    let sandbox = Sandbox::new();
    sandbox.model(
        "m.onnx",
        r#"graph(%x: f32[1, 2]) { %same = Identity(%x)  %minus = Neg(%same)  %h = Abs(%minus)
            %product = Gemm "dense"(%h, f32[2, 2]{1.0, 1.0, 1.0, 1.0}, f32[2]{1.0e8, 1.0e8})
            %centred = Add "centre"(%product, f32[2]{-1.0e8, -1.0e8})  %y = Sin(%centred)  return %y }"#,
    );
    let report = sandbox.failure(&["m.onnx", "-i", "1,2", "--minimal", "case"]);
    assert_eq!(
        (&report["cause"], &report["rewrite"]["node"]),
        (&json!("optimizer"), &json!(r#"Add "centre""#))
    );
    assert_eq!(report["minimal"]["nodes"], 2);
    assert_eq!(sandbox.failure(&["case"])["rewrite"]["rule"], report["rewrite"]["rule"]);
    sandbox.stdout(&["verify", "case", "--opt-level", "basic"]);
}

#[test]
fn expected_values_come_from_files_and_test_folders() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("test")).unwrap();
    sandbox.model("test/model.onnx", "graph(%x: f32[2]) { %h = Abs(%x)  %y = Neg(%h)  return %y }");
    sandbox.model("echo.onnx", "graph(%x: f32[2]) { %h = Identity(%x)  return %h }");
    let save = |values, path| sandbox.stdout(&["run", "echo.onnx", "-i", values, "-o", path]);
    for (set, input, output) in [(0, "1,-2", "-1,-2"), (1, "3,4", "-3,-4")] {
        std::fs::create_dir(sandbox.path(format!("test/test_data_set_{set}"))).unwrap();
        sandbox.stdout(&[
            "run",
            "echo.onnx",
            "-i",
            input,
            "-o",
            &format!("test/test_data_set_{set}/input_0.pb"),
        ]);
        sandbox.stdout(&[
            "run",
            "echo.onnx",
            "-i",
            output,
            "-o",
            &format!("test/test_data_set_{set}/output_0.pb"),
        ]);
    }
    assert_eq!(sandbox.json(&["verify", "test", "--json"])["outputs"].as_array().unwrap().len(), 2);
    sandbox.refuses(&["verify", "test", "--seed", "1"], 1, "take no --dim, --shape or --seed");
    save("-3,4", "test/test_data_set_1/output_0.pb");
    sandbox.refuses(&["verify", "test"], 1, r#"test_data_set_1: output "y" does not match"#);
    sandbox.refuses(
        &["verify", "test/model.onnx", "--inputs", "test/test_data_set_1"],
        1,
        "is -4.0 instead of 4.0",
    );

    let verify = |more: &[&'static str]| [&["test/model.onnx", "-i", "1,-2", "--expected"], more].concat();
    sandbox.stdout(&[&["verify"], &verify(&["-1,-2"])[..]].concat());
    assert_eq!(sandbox.failure(&verify(&["y=-1,2"]))["divergence"], Value::Null);
    sandbox.write("doubtful.csv", "-1,000;-2,000");
    sandbox.stdout(&[&["verify"], &verify(&["doubtful.csv", "--decimal", "comma"])[..]].concat());
    save("1,-2", "inner.npz");
    assert_eq!(sandbox.failure(&verify(&["y=-1,2", "--expected", "inner.npz"]))["divergence"]["value"], "h");
}

#[test]
fn what_differs_is_named() {
    let sandbox = Sandbox::new();
    sandbox.model("abs.onnx", "graph(%x: f32[8]) { %y = Abs(%x)  return %y }");
    let verify = ["verify", "other.onnx", "--against", "abs.onnx", "--atol", "2"];
    for (body, cause) in [
        ("%y = Log(%x)  return %y", "is NaN instead of"),
        ("%y = ReduceSum(%x)  return %y", "\"y\" does not match: it is f32[1] instead of f32[8]"),
        ("%z = Abs(%x)  return %z", "the outputs are {\"z\"} instead of {\"y\"}"),
        ("%y = Relu(%x)  return %y", "is 0.0 instead of"),
    ] {
        sandbox.model("other.onnx", &format!("graph(%x: f32[8]) {{ {body} }}"));
        sandbox.refuses(&verify[..4], 1, cause);
    }
    assert!(sandbox.stdout(&verify).contains("The outputs match."));
}
