//! `sardonyx run`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use sardonyx::{Tensor, Value};

use crate::engine::{Engine, Limits, positive};
use crate::files;
use crate::inputs::Inputs;
use crate::table::printable;

/// How many elements of a tensor, rows of scores or items of a sequence are printed.
const SHOWN: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Run {
    #[command(flatten)]
    engine: Engine,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    limits: Limits,
    /// An .npz file to write or, ending in `/`, a folder for output_K.pb [default: print a summary]
    #[arg(long, value_name = "PATH")]
    outputs: Option<PathBuf>,
    /// Print the N highest scores along the last axis of each float output, with their classes
    #[arg(long, value_name = "N", value_parser = positive())]
    top: Option<usize>,
}

impl Run {
    pub(crate) fn run(self, out: &mut dyn Write) -> Result<()> {
        let session = self.engine.open()?;
        let outputs = session.run_with(self.inputs.load(session.inputs())?, &self.limits.run_options())?;
        if let Some(count) = self.top {
            let scores = outputs.iter().filter_map(|(name, value)| Some((name, value.as_tensor().ok()?)));
            let scores: Vec<_> =
                scores.filter(|(_, tensor)| tensor.dtype().is_float() && !tensor.is_empty()).collect();
            ensure!(!scores.is_empty(), "--top needs an output of floats, and the model gave none");
            scores
                .into_iter()
                .try_for_each(|(name, tensor)| print_top(out, &printable(name), tensor, count))?;
        }
        match &self.outputs {
            Some(path) => files::write_outputs(path, session.outputs(), &outputs),
            None if self.top.is_some() => Ok(()),
            None => outputs.iter().try_for_each(|(name, value)| print_value(out, &printable(name), value)),
        }
    }
}

fn print_top(out: &mut dyn Write, name: &str, scores: &Tensor, count: usize) -> Result<()> {
    let (values, classes) = (scores.to_f64s()?, scores.shape().last().copied().unwrap_or(1));
    for (row, scores) in values.chunks(classes).enumerate() {
        let mut ranked: Vec<_> = scores.iter().enumerate().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(a.1));
        for (class, score) in ranked.into_iter().take(count) {
            writeln!(out, "{name}[{row}]: class {class} ({score:.4})")?;
        }
    }
    Ok(())
}

fn print_value(out: &mut dyn Write, name: &str, value: &Value) -> Result<()> {
    writeln!(out, "{name}: {value}")?;
    match value {
        Value::Tensor(tensor) => print_elements(out, tensor),
        Value::Map(map) => print_elements(out, map.keys()).and(print_elements(out, map.values())),
        Value::Sequence(items) => (items.iter().take(SHOWN).enumerate())
            .try_for_each(|(index, item)| print_value(out, &format!("{name}[{index}]"), item)),
        _ => Ok(()),
    }
}

fn print_elements(out: &mut dyn Write, tensor: &Tensor) -> Result<()> {
    let head = format!("{:?}", tensor.part(0, &[tensor.len().min(SHOWN)])?);
    let elements = head.split_once('{').and_then(|(_, rest)| rest.strip_suffix('}')).unwrap_or_default();
    writeln!(out, "  [{elements}{}]", if tensor.len() > SHOWN { ", ..." } else { "" })?;
    if let Some(values) = tensor.to_f64s().ok().filter(|values| values.len() > SHOWN) {
        let least = values.iter().copied().fold(f64::INFINITY, f64::min) as f32;
        let most = values.iter().copied().fold(f64::NEG_INFINITY, f64::max) as f32;
        let mean = (values.iter().sum::<f64>() / values.len() as f64) as f32;
        writeln!(out, "  min {least}, mean {mean}, max {most}")?;
    }
    Ok(())
}
