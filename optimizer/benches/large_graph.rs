//! The time to optimize a graph of 100,000 nodes in which every stage has work.

use std::fmt::Write;

use criterion::{BatchSize, Criterion};
use sardonyx_ir::Graph;
use sardonyx_optimizer::{Options, cpu_evaluator, optimize};

const NODES: usize = 100_000;

/// Twenty nodes. `@` stands for the number of the layer and `$` for that of the next.
const LAYER: &str = "
    %shape@ = Shape(%x@)
    %batch@ = Gather(%shape@, i64[1]{0})
    %target@ = Concat(%batch@, i64[2]{4, 4}, axis=0)
    %square@ = Reshape(%x@, %target@)
    %turned@ = Transpose(%square@, perm=[0, 2, 1])
    %gate@ = Sigmoid(%turned@)
    %swish@ = Mul(%gate@, %turned@)
    %back@ = Transpose(%swish@, perm=[0, 2, 1])
    %flat@ = Flatten(%back@)
    %weights@ = Mul(f32[16, 16]{@}, f32[]{0.001})
    %product@ = MatMul(%flat@, %weights@)
    %biased@ = Add(%product@, f32[16]{0.5})
    %same@ = Identity(%biased@)
    %left@ = Tanh(%same@)
    %right@ = Tanh(%biased@)
    %unused@ = Exp(%right@)
    %sum@ = Add(%left@, %right@)
    %wide@ = Cast(%sum@, to=f64)
    %narrow@ = Cast(%wide@, to=f32)
    %x$ = Add(%narrow@, %x@)";

fn large_graph() -> Graph {
    let (mut text, layers) = (String::from("graph(%x0: f32[n, 16]) {"), NODES / 20);
    for layer in 0..layers {
        text += &LAYER.replace('@', &layer.to_string()).replace('$', &(layer + 1).to_string());
    }
    write!(text, " return %x{layers} }}").unwrap();
    Graph::parse(&text).unwrap()
}

fn main() {
    let (graph, evaluator) = (large_graph(), cpu_evaluator().unwrap());
    assert_eq!(graph.node_count(), NODES);
    let run = |mut graph| optimize(&mut graph, &Options::default(), Some(&evaluator)).unwrap();
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    criterion.bench_function("optimize 100,000 nodes", |bench| {
        bench.iter_batched(|| graph.clone(), run, BatchSize::PerIteration);
    });
    criterion.final_summary();
}
