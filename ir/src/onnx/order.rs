//! Putting a graph's nodes in an order in which they can run.

use rustc_hash::{FxHashMap, FxHashSet};
use sardonyx_onnx_proto::{GraphProto, NodeProto};

use super::tensor::sparse_name;
use crate::{Error, Result, ensure, error};

/// How many values of a cycle an error names.
const CYCLE_EXCERPT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Waiting,
    Open,
    Placed,
}

/// The nodes with each after those whose outputs it reads. Nodes that are in order stay so.
pub(super) fn sorted(nodes: &[NodeProto]) -> Result<Vec<&NodeProto>> {
    let mut producers = FxHashMap::default();
    for (index, node) in nodes.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            ensure!(
                producers.insert(name.as_str(), index).is_none(),
                Model,
                "value {name:?} is produced twice"
            );
        }
    }
    let (mut marks, mut order) = (vec![Mark::Waiting; nodes.len()], Vec::with_capacity(nodes.len()));
    // The nodes being visited, each with the output that was asked of it and the reads still to follow.
    let mut path = Vec::new();
    for root in 0..nodes.len() {
        if marks[root] == Mark::Waiting {
            marks[root] = Mark::Open;
            path.push((root, "", reads(&nodes[root]).into_iter()));
        }
        while let Some((index, _, unread)) = path.last_mut() {
            let Some(name) = unread.next() else {
                marks[*index] = Mark::Placed;
                order.push(&nodes[*index]);
                path.pop();
                continue;
            };
            match producers.get(name) {
                Some(&producer) if marks[producer] == Mark::Waiting => {
                    marks[producer] = Mark::Open;
                    path.push((producer, name, reads(&nodes[producer]).into_iter()));
                }
                Some(&producer) if marks[producer] == Mark::Open => {
                    let between = path.iter().skip_while(|step| step.0 != producer).skip(1);
                    return Err(cycle(name, between.map(|step| step.1)));
                }
                _ => {}
            }
        }
    }
    Ok(order)
}

fn cycle<'a>(start: &str, between: impl Iterator<Item = &'a str>) -> Error {
    let mut names: Vec<String> =
        between.take(CYCLE_EXCERPT + 1).map(|name| format!("{name:?} <- ")).collect();
    if let Some(last) = names.get_mut(CYCLE_EXCERPT) {
        *last = "... <- ".into();
    }
    error!(Model, "the graph has a cycle: {start:?} <- {}{start:?}", names.concat())
}

/// The names that a node reads, directly or from within its subgraphs.
pub(super) fn reads(node: &NodeProto) -> Vec<&str> {
    node.input.iter().map(String::as_str).chain(subgraphs(node).flat_map(free_names)).collect()
}

pub(super) fn subgraphs(node: &NodeProto) -> impl Iterator<Item = &GraphProto> {
    node.attribute.iter().flat_map(|attribute| attribute.g.iter().chain(&attribute.graphs))
}

/// The names that a graph takes from those around it, each once.
pub(super) fn free_names(graph: &GraphProto) -> Vec<&str> {
    let mut known: FxHashSet<&str> =
        graph.node.iter().flat_map(|node| &node.output).map(String::as_str).collect();
    known.insert("");
    known.extend(graph.input.iter().map(|input| input.name.as_str()));
    known.extend(graph.initializer.iter().map(|tensor| tensor.name.as_str()));
    known.extend(graph.sparse_initializer.iter().map(sparse_name));
    let outputs = graph.output.iter().map(|output| output.name.as_str());
    graph.node.iter().flat_map(reads).chain(outputs).filter(|name| known.insert(name)).collect()
}
