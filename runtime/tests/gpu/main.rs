//! Tests on the GPU that `SARDONYX_TEST_DEVICE` names, as in `cuda` or `rocm:1`. `cargo xtask gpu-test` runs them.

mod cases;
mod custom;
mod running;
mod warnings;

use sardonyx::ir::Graph;
use sardonyx::{Model, Options, Result, Session, Target, Tensor};

fn target() -> Target {
    std::env::var("SARDONYX_TEST_DEVICE").expect("SARDONYX_TEST_DEVICE must name a GPU").parse().unwrap()
}

fn on_device() -> Options {
    Options::new().target(target()).threads(1).strict(true)
}

fn compile(text: &str, options: &Options) -> Result<Session> {
    Session::new(Model::new(Graph::parse(text)?), options)
}

fn floats(tensor: &Tensor) -> &[f32] {
    tensor.as_slice().unwrap()
}
