//! Import, export, the text form and the verifier.

mod export;
mod functions;
mod import;
mod protos;
mod shapes;
mod text;
mod values;
mod verify;

use std::fmt::Debug;

use sardonyx_ir::{Graph, Result};

#[track_caller]
fn graph(text: &str) -> Graph {
    let graph = Graph::parse(text).unwrap();
    graph.verify().unwrap();
    graph
}

/// Compares a graph with its text, however that is laid out.
#[track_caller]
fn assert_graph(actual: &Graph, expected: &str) {
    actual.verify().unwrap();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words(&actual.to_string()), words(expected));
}

#[track_caller]
fn assert_fails(result: Result<impl Debug>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    parts.iter().for_each(|part| assert!(message.contains(part), "no {part:?} in: {message}"));
}
