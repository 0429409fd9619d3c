use sardonyx_ir::onnx::proto::{FunctionProto, ModelProto, NodeProto};
use sardonyx_ir::{Limits, Model};

use crate::assert_fails;
use crate::protos::*;

/// `local.NAME`, from `a` and the optional `b` to `r`.
fn function(name: &str, nodes: impl Into<Vec<NodeProto>>) -> FunctionProto {
    let (name, domain, node) = (name.into(), "local".into(), nodes.into());
    FunctionProto {
        name,
        domain,
        node,
        input: names("a b"),
        output: names("r"),
        opset_import: opset(21),
        ..Default::default()
    }
}

fn calling(nodes: impl Into<Vec<NodeProto>>, functions: impl Into<Vec<FunctionProto>>) -> ModelProto {
    ModelProto { functions: functions.into(), ..model(nodes) }
}

#[test]
fn attributes_come_from_the_call_then_the_default_and_else_are_absent() {
    let inner = function("Inner", [node_with("r = Elu a", [reference("alpha", "slope")])]);
    let mut outer = function("Outer", [node_with("r = local.Inner a", [reference("slope", "k")])]);
    outer.attribute_proto.push(float("k", 2.0));
    let calls = [
        node_with("p = local.Outer x", [float("k", 3.0)]),
        node("q = local.Outer p"),
        node("y = local.Inner q"),
    ];
    let expected = "%p = Elu(%x, alpha=3.0) %q = Elu(%p, alpha=2.0) %y = Elu(%q) return %y";
    assert_imports(&calling(calls, [inner, outer]), expected);
}

#[test]
fn overloads_and_own_opsets_count() {
    let mut old = function("F", [node_with("r = Slice a", [ints("starts", &[0]), ints("ends", &[1])])]);
    (old.overload, old.opset_import) = ("old".into(), opset(9));
    let calls = [NodeProto { overload: "old".into(), ..node("t = local.F x") }, node("y = local.F t")];
    let model = calling(calls, [function("F", [node("r = Neg a")]), old]);
    assert_imports(&model, "%t = Slice(%x, i64[1]{0}, i64[1]{1}) %y = Neg(%t) return %y");
}

#[test]
fn a_parameter_may_be_left_out_even_in_a_subgraph() {
    let branches = [
        subgraph("then_branch", body("", [node("t = Clip a b")], "t")),
        subgraph("else_branch", body("", [], "a")),
    ];
    let mut choose = function("F", [node_with("r = If go", branches)]);
    choose.input = names("a go b");
    assert_imports(
        &calling([node("y = local.F x c")], [choose]),
        r#"%y = If(%c) captures(%x) then_branch() { %"y/t" = Clip(%x) return %"y/t" } else_branch() { return %x } return %y"#,
    );
}

#[test]
fn an_error_names_the_node_and_the_call() {
    let model = calling([node("y = local.F x c")], [function("F", [node("r = Add a b")])]);
    assert_fails(Model::from_proto(&model), &["in Add \"y/r\"", "in F \"y\""]);
}

#[test]
fn only_functions_that_are_called_need_be_supported() {
    let functions = [function("Unused", [node("r = Frob a")]), function("F", [node("r = Neg a")])];
    assert_imports(&calling([node("y = local.F x")], functions), "%y = Neg(%x) return %y");
}

#[test]
fn inlining_that_would_not_end_is_refused() {
    let chain = |length: usize, calls: &[&str]| {
        let level = |k: usize| {
            let calls = calls.iter().map(|output| node(&format!("{output} = local.F{} a", k + 1)));
            function(&format!("F{k}"), if k < length { calls.collect() } else { vec![node("r = Neg a")] })
        };
        Model::from_proto(&calling([node("y = local.F0 x")], (0..=length).map(level).collect::<Vec<_>>()))
    };
    assert_eq!(chain(60, &["r"]).unwrap().graph.node_count(), 1);
    assert_fails(chain(5000, &["r"]), &["nested", "call_depth=64"]);
    let deepest: Limits = "call_depth=128".parse().unwrap();
    assert_eq!(deepest.apply(|| chain(127, &["r"])).unwrap().graph.node_count(), 1);
    assert_fails(deepest.apply(|| chain(128, &["r"])), &["call_depth=128"]);
    assert_fails(chain(50, &["s", "r"]), &["too large"]);
    let mutual = [function("F", [node("r = local.G a")]), function("G", [node("r = local.F a")])];
    assert_fails(Model::from_proto(&calling([node("y = local.F x")], mutual)), &["\"F\" is recursive"]);
}

#[test]
fn graphs_that_are_passed_to_functions_are_limited_too() {
    let branches = || [reference("then_branch", "g"), reference("else_branch", "g")];
    let twice = || function("F", [node_with("r = If a", branches())]);
    let calling_with = |attribute| {
        let call = NodeProto { attribute, ..node("t = local.F go") };
        body("", [node_with("k = Constant", [float("value_float", 1.0)]), node("go = IsNaN k"), call], "t")
    };
    let mut recursive = twice();
    recursive.attribute_proto.push(subgraph("g", calling_with(Vec::new())));
    assert_fails(Model::from_proto(&calling([node("y = local.F c")], [recursive])), &["\"F\" is recursive"]);

    let leaf = body("", [node_with("t = Constant", [float("value_float", 1.0)])], "t");
    let doubling = (0..12).fold(leaf, |inner, _| calling_with(vec![subgraph("g", inner)]));
    let model = calling([node_with("y = local.F c", [subgraph("g", doubling)])], [twice()]);
    let few: Limits = "nodes=500".parse().unwrap();
    assert_fails(few.apply(|| Model::from_proto(&model)), &["nodes=500"]);
}

#[test]
fn a_constant_counts_for_each_call() {
    let constant = function("F", [node_with("r = Constant", [ints("value_ints", &[1; 1000])])]);
    let model = calling([node("p = local.F x"), node("q = local.F x"), node("y = Add p q")], [constant]);
    let load = |limits: &str| limits.parse::<Limits>().unwrap().apply(|| Model::from_proto(&model));
    let error = load("fold_bytes=15999").unwrap_err();
    assert!(error.message().contains("the limit fold_bytes"), "{error}");
    load("fold_bytes=16000").unwrap();
}
