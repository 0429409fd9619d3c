use sardonyx_ir::{Graph, NodeId, Use};

use crate::{assert_fails, graph};

fn two_branches() -> (Graph, NodeId) {
    let graph = graph(
        "graph(%c: bool[], %x: f32[2], %longer: f32[3], %whole: i32[2]) {
           %a = If(%c) captures(%x) then_branch() { return %x } else_branch() { return %x }
           %b = If(%c) captures(%a) then_branch() { return %a } else_branch() { return %a }
           return %b
         }",
    );
    let first = graph.order()[0];
    (graph, first)
}

#[test]
fn a_cycle_is_found() {
    let (mut graph, first) = two_branches();
    graph.redirect(Use::Node(first, 1), graph.outputs()[0].value);
    assert_fails(graph.verify(), &["cycle"]);
}

#[test]
fn operands_that_no_longer_fit_are_found() {
    for (slot, input, cause) in
        [(1, 2, "captured f32[3]"), (1, 3, "captured i32[2]"), (0, 1, "not a Boolean")]
    {
        let (mut graph, first) = two_branches();
        graph.redirect(Use::Node(first, slot), graph.inputs()[input].value);
        assert_fails(graph.verify(), &[cause, "in If \"a\""]);
    }
}

#[test]
fn a_stale_fact_is_found() {
    let (mut graph, first) = two_branches();
    for region in graph.regions_mut(first) {
        let other = region.constant(sardonyx_ir::Tensor::vector([0f32; 5]));
        region.redirect(Use::Output(0), other);
    }
    assert_fails(graph.verify(), &["held to be f32[2]", "inferred to be f32[5]"]);
}

#[test]
fn a_removed_value_is_found() {
    let (mut graph, _) = two_branches();
    let constant = graph.ints(&[1]);
    graph.remove_if_unused_constant(constant);
    graph.add_output("gone", constant, None);
    assert_fails(graph.verify(), &["used but removed"]);
}

#[test]
fn clashing_names_are_found() {
    let (mut graph, _) = two_branches();
    graph.add_output("b", graph.inputs()[0].value, None);
    assert_fails(graph.verify(), &["two outputs are named \"b\""]);
}
