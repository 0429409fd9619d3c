use sardonyx::ir::Graph;
use sardonyx::{Model, Result, Session};

use crate::exercise::{options_for, run};
use crate::mutate::words;
use crate::seeds::{Seed, Sources, donor};
use crate::{Dice, Target};

/// A graph in the text form, which may have lowered operators, is read, printed and run.
pub const TEXT: Target = Target { seeds, mutate, exercise };

fn seeds(sources: &Sources) -> Vec<Seed> {
    let printed =
        sources.some_onnx_models().map(|(topic, model)| (topic, model.graph.to_string().into_bytes()));
    sources.files("text").into_iter().chain(printed).collect()
}

fn mutate(input: &[u8], dice: &mut Dice) -> Option<Vec<u8>> {
    if dice.one_in(6) { None } else { words::mutate(input, &donor("", dice), dice) }
}

fn exercise(input: &[u8]) -> Result<()> {
    let graph = Graph::parse(&String::from_utf8_lossy(input))?;
    drop(graph.to_string());
    run(&Session::new(Model::new(graph), &options_for(input))?, &[])
}
