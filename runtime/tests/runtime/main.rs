//! Tests of whole sessions. Those of single operators are text files: see [`cases`].

mod bands;
mod builder;
mod cases;
mod custom;
mod files;
mod generated;
mod limits;
mod maps;
mod movement;
mod overwriting;
mod parsing;
mod random;
mod running;
mod session;
mod sharing;

use sardonyx::ir::Graph;
use sardonyx::{Level, Model, Options, Result, Session};

fn compile(text: &str, level: Level) -> Result<Session> {
    Session::new(Model::new(Graph::parse(text)?), &Options::new().level(level).threads(2))
}
