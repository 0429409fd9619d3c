//! Files in and out, generated inputs, and mistakes.

use std::io::{Cursor, Write};

use crate::{DIGITS, SEVEN, Sandbox};

const ECHO: &str = "graph(%x: f32[n, 2]) { %y = Identity(%x) return %y }";

/// An `.npz` file of one array.
fn npz(name: &str, descr: &str, fortran_order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran_order}, 'shape': ({shape}), }}\n");
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
    archive
        .write_all(&[b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat())
        .unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn the_shipped_model_reads_its_digit() {
    let top = Sandbox::new().json(&["run", DIGITS, "--inputs", SEVEN, "--top", "1", "--json"]);
    assert_eq!(top["probabilities"][0][0]["class"], 7);
}

#[test]
fn arrays_of_any_order_and_number_type_are_read() {
    let sandbox = Sandbox::new();
    sandbox.model("echo.onnx", ECHO);
    for file in [
        npz("x", "<f4", "False", "2, 2", [1f32, 2., 3., 4.].map(f32::to_le_bytes).as_flattened()),
        npz("x", ">f8", "True", "2, 2", [1f64, 3., 2., 4.].map(f64::to_be_bytes).as_flattened()),
        npz("x", "|u1", "False", "2, 2", &[1, 2, 3, 4]),
    ] {
        sandbox.write("in.npz", file);
        assert_eq!(
            sandbox.stdout(&["run", "echo.onnx", "--inputs", "in.npz"]),
            "y: f32[2, 2]\n  [1.0, 2.0, 3.0, 4.0]\n"
        );
    }
}

#[test]
fn written_outputs_can_be_read_again() {
    let sandbox = Sandbox::new();
    sandbox.model("make.onnx", r#"graph() { %x = string[2]{"é", "a b"} return %x }"#);
    sandbox.model("echo.onnx", "graph(%x: string[2]) { %y = Identity(%x) return %y }");
    sandbox.stdout(&["run", "make.onnx", "--outputs", "x.npz"]);
    sandbox.stdout(&["run", "make.onnx", "--outputs", "data/"]);
    std::fs::rename(sandbox.path("data/output_0.pb"), sandbox.path("data/input_0.pb")).unwrap();
    for inputs in ["x.npz", "data"] {
        assert!(sandbox.stdout(&["run", "echo.onnx", "--inputs", inputs]).contains(r#"["é", "a b"]"#));
    }
}

#[test]
fn every_format_gives_back_what_was_written() {
    let sandbox = Sandbox::echo("f16[n, 2]");
    for file in ["x.npz", "x.npy", "x.safetensors", "x.json", "x.pb"] {
        sandbox.stdout(&["run", "echo.onnx", "-i", "1,-2.5,3,4", "-o", file]);
        assert_eq!(sandbox.echoed(&["-i", file]), serde_json::json!([[1.0, -2.5], [3.0, 4.0]]), "{file}");
    }
    let file = std::fs::read(sandbox.path("x.safetensors")).unwrap();
    assert!(file[8..].starts_with(br#"{"x":{"dtype":"F16","shape":[2,2],"data_offsets":[0,8]}}"#));
    sandbox.write("short.safetensors", &file[..file.len() - 1]);
    sandbox.refuses(&["run", "echo.onnx", "-i", "short.safetensors"], 1, "bytes 0 to 8 of 7");
    sandbox.refuses(&["run", "echo.onnx", "-o", "x.dat"], 1, "cannot tell the format of x.dat");
    sandbox.write(
        "one.npz",
        npz("sample", "<i8", "False", "2,", [1i64, 2].map(i64::to_le_bytes).as_flattened()),
    );
    assert_eq!(sandbox.echoed(&["-i", "one.npz"]), serde_json::json!([[1.0, 2.0]]), "it is a batch of one");
}

#[test]
fn generated_inputs_are_announced_and_follow_the_flags() {
    let sandbox = Sandbox::new();
    sandbox.model("echo.onnx", ECHO);
    let first = sandbox.run(&["run", "echo.onnx", "--dim", "n=3"]);
    assert!(first.stderr.contains("generated") && first.stdout.starts_with("y: f32[3, 2]"));
    assert_eq!(sandbox.stdout(&["run", "echo.onnx", "--shape", "x=3x2"]), first.stdout);
    assert_ne!(sandbox.stdout(&["run", "echo.onnx", "--dim", "n=3", "--seed", "1"]), first.stdout);
    sandbox.refuses(&["run", "echo.onnx", "--dim", "batch=3"], 1, r#"its named dimensions are ["n"]"#);
    sandbox.refuses(&["run", "echo.onnx", "--shape", "x=3xx"], 2, "expected a name and a shape");
}

#[test]
fn mistakes_are_named_and_leave_no_file() {
    let sandbox = Sandbox::new();
    sandbox.model("echo.onnx", ECHO);
    sandbox.model("pair.onnx", "graph(%x: f32[2], %other: f32[2]) { %y = Add(%x, %other) return %y }");
    sandbox.write("page.onnx", "<!DOCTYPE html><html></html>");
    sandbox.write("flat.npz", npz("x", "<f4", "False", "2,", &[0; 8]));
    sandbox.write("short.npz", npz("x", "<f4", "False", "1099511627776, 2", &[0; 8]));
    sandbox.write(
        "odd.npz",
        npz("x", "<i4", "False", "1, 2", [1, (1 << 24) + 1].map(i32::to_le_bytes).as_flattened()),
    );
    for (model, inputs, cause) in [
        ("absent.onnx", "flat.npz", "absent.onnx"),
        ("page.onnx", "flat.npz", "HTML"),
        ("echo.onnx", "absent.npz", "absent.npz"),
        ("echo.onnx", "page.onnx", "not an .npz file"),
        ("pair.onnx", "flat.npz", r#"input "other" (f32[2]) is missing"#),
        ("echo.onnx", "flat.npz", r#"input "x" is f32[2], but the model takes f32[n, 2]"#),
        ("echo.onnx", "short.npz", "its header claims"),
        ("echo.onnx", "odd.npz", "cannot hold 16777217"),
    ] {
        sandbox.refuses(&["run", model, "--inputs", inputs, "--outputs", "out.npz"], 1, cause);
    }
    sandbox.refuses(
        &["run", "echo.onnx", "--outputs", "flat.npz/out.npz"],
        1,
        "cannot write flat.npz/out.npz",
    );
}
