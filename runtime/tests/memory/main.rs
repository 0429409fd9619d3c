//! Tests that watch or ration the whole process's memory, and so have a binary of their own and take turns.

mod heap;
mod refusals;
mod returns;
mod sequences;
mod soak;

use sardonyx::ir::Graph;
use sardonyx::{DType, Model, Options, Session, Tensor};

fn compile(text: &str, options: &Options) -> Session {
    let graph = Graph::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
    Session::new(Model::new(graph), options).unwrap()
}

fn floats(shape: &[usize], seed: u64) -> Tensor {
    Tensor::generate(DType::F32, shape, seed).unwrap()
}
