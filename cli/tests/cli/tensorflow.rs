//! The flags for TensorFlow graphs.

use crate::{DIGITS, Sandbox};

/// `b = Neg(a)` and `a = Relu(x)`, where `x` is a placeholder for `f32[?, 2, 2, 3]`.
const GRAPH: &[u8] = b"\x0a\x43\x0a\x01x\x12\x0bPlaceholder\x2a\x0b\x0a\x05dtype\x12\x02\x30\x01\
    \x2a\x24\x0a\x05shape\x12\x1b\x3a\x19\x12\x0b\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\
    \x12\x02\x08\x02\x12\x02\x08\x02\x12\x02\x08\x03\
    \x0a\x0c\x0a\x01a\x12\x04Relu\x1a\x01x\x0a\x0b\x0a\x01b\x12\x03Neg\x1a\x01a";

#[test]
fn a_graph_is_read_and_converted_as_the_flags_say() {
    let sandbox = Sandbox::new();
    sandbox.write("model.pb", GRAPH);
    let cases: [(&[&str], _); 3] = [
        (&[], ["b", "f32[x_0, 2, 2, 3]"]),
        (&["--image-layout", "nchw", "--default-dim", "5"], ["b", "f32[5, 3, 2, 2]"]),
        (&["--input-shape", "x:0=7", "--output-names", "a:0"], ["a", "f32[7]"]),
    ];
    for (flags, expected) in cases {
        sandbox.stdout(&[&["optimize", "model.pb", "-o", "model.onnx", "--check"], flags].concat());
        sandbox.stdout(&[&["compile", "model.pb", "-o", "model.sdx"], flags].concat());
        for (model, flags) in [("model.pb", flags), ("model.onnx", &[]), ("model.sdx", &[])] {
            let summary = sandbox.json(&[&["inspect", model, "--json"], flags].concat());
            assert_eq!(["name", "type"].map(|key| summary["outputs"][0][key].as_str().unwrap()), expected);
        }
    }
    sandbox.refuses(&["run", DIGITS, "--image-layout", "nchw"], 1, "only a TensorFlow graph");
    sandbox.refuses(&["run", "model.pb", "--image-layout", "hwc"], 2, "nhwc or nchw");
}
