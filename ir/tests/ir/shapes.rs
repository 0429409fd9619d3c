//! What the rules of the shape and movement operators find out before a model runs.

use sardonyx_ir::Graph;

/// The fact of `%y`, after nodes that may use `%x`, `%z` and its lengths `%b` and `%n`.
fn fact(input: &str, nodes: &str) -> String {
    let text = format!(
        "graph(%x: {input}, %z: f32[b, n]) {{ %b = Shape(%z, end=1) %n = Shape(%z, start=-1) {nodes} return %y }}"
    );
    let graph = Graph::parse(&text).unwrap();
    graph.fact(graph.outputs()[0].value).to_string()
}

#[test]
fn a_reshape_follows_its_symbolic_target() {
    let reshaped = |input, parts| fact(input, &format!("%t = Concat({parts}, axis=0) %y = Reshape(%x, %t)"));
    assert_eq!(reshaped("f32[b, n, 768]", "%b, %n, i64[2]{-1, 64}"), "f32[b, n, 12, 64]");
    assert_eq!(reshaped("f32[b*n, 768]", "%b, %n, i64[1]{768}"), "f32[b, n, 768]");
    assert_eq!(reshaped("f32[b, n, 12, 64]", "i64[3]{0, 0, -1}"), "f32[b, n, 768]");
    assert_eq!(reshaped("f32[b, n, 8]", "i64[2]{-1, 8}"), "f32[b*n, 8]");
    // If `n` is 0, the first axis keeps its length.
    assert_eq!(reshaped("f32[6, 4]", "%n, i64[1]{-1}"), "f32[?, ?]");
}

#[test]
fn slices_clamp_their_bounds() {
    let sliced = |input, bounds| fact(input, &format!("%m = Neg(%n) %y = Slice(%x, {bounds})"));
    assert_eq!(sliced("f32[512]", "i64[1]{0}, %n"), "f32[min(512, n)]");
    assert_eq!(sliced("f32[k]", "i64[1]{0}, i64[1]{9223372036854775807}"), "f32[k]");
    assert_eq!(sliced("f32[k]", "i64[1]{-1}, i64[1]{-9223372036854775807}, _, i64[1]{-1}"), "f32[k]");
    // From `-n` on is everything if `n` is 0.
    assert_eq!(sliced("f32[8]", "%m, i64[1]{8}"), "f32[?]");
}

#[test]
fn elements_are_followed_through_matrices() {
    let nodes = "%p = Concat(%b, i64[2]{2, 3}, %n, axis=0) %q = Reshape(%p, i64[2]{-1, 2})
        %r = Slice(%q, i64[1]{-1}, i64[1]{-9}, _, i64[1]{-1}) %s = Transpose(%r) %t = Reshape(%s, i64[1]{-1})
        %u = Gather(%t, i64[4]{0, 1, -2, -1}) %y = ConstantOfShape(%u)";
    assert_eq!(fact("f32[]", nodes), "f32[3, b, n, 2]");
    assert_eq!(fact("f32[]", "%l = Squeeze(%n) %y = Range(i64[]{0}, %l, i64[]{1})"), "i64[n]");
}

#[test]
fn an_axis_that_may_have_length_one_leaves_a_squeeze_open() {
    assert_eq!(fact("f32[1, n]", "%y = Squeeze(%x)"), "f32");
    assert_eq!(fact("f32[1, n + 2]", "%y = Squeeze(%x)"), "f32[n + 2]");
}

#[test]
fn a_saved_fact_cannot_overrule_a_fixed_length() {
    use sardonyx_ir::onnx::exact;

    let text = "graph(%x: f32[]) { %s = Shape(%x) %y = Mul(%s, %s) return %y }";
    let (model, mut custom) = (sardonyx_ir::Model::new(text.parse().unwrap()), Default::default());
    let mut proto = exact::encode(&model, true, &mut custom).unwrap();
    proto.graph.as_mut().unwrap().value_info[0].doc_string = "i64[3]".into();
    let graph = exact::decode(&proto, &custom).unwrap().graph;
    assert_eq!(graph.fact(graph.outputs()[0].value).to_string(), "i64[0]");
}

#[test]
fn the_long_axes_of_an_empty_tensor_are_not_looped_over() {
    for (node, shape) in [
        ("Concat(%x, %x, axis=2)", "[4611686018427387904, 5, 0]"),
        ("Transpose(%x, perm=[1, 0, 2])", "[5, 4611686018427387904, 0]"),
        ("Neg(%x)", "[4611686018427387904, 5, 0]"),
        ("ReduceSum(%x, keepdims=0)", "[]"),
    ] {
        let text = format!("graph(%x: i64[4611686018427387904, 5, 0]) {{ %y = {node} return %y }}");
        let graph = sardonyx_ir::Graph::parse(&text).unwrap();
        assert_eq!(graph.fact(graph.outputs()[0].value).to_string(), format!("i64{shape}"));
    }
}
