//! Compiling and running whatever was read.

use std::time::Duration;

use sardonyx::{Dim, Level, Map, Options, Port, Result, RunOptions, Session, Tensor, Type, Value};

/// Larger inputs are not made up, since they are slow and show nothing new.
const MOST_ELEMENTS: usize = 1 << 14;
/// A model may loop for ever by right, but must notice the time limit.
const TIME_LIMIT: Duration = Duration::from_millis(50);

/// The input's length chooses the level, so that mutations try both.
pub(crate) fn options_for(input: &[u8]) -> Options {
    options().level(if input.len().is_multiple_of(3) { Level::None } else { Level::All })
}

pub(crate) fn options() -> Options {
    Options::new().threads(1)
}

/// Runs a session on the given inputs, with the others made up. If some lengths are open, it runs at others too.
pub(crate) fn run(session: &Session, given: &[(String, Tensor)]) -> Result<()> {
    let is_open = session.inputs().iter().any(|port| port.fact().fixed_shape().is_none());
    let run_at = |&open_length: &usize| {
        let value = |port: &Port| match given.iter().find(|(name, _)| name == port.name()) {
            Some((_, tensor)) if open_length == 2 || port.fact().fixed_shape().is_some() => {
                Ok(tensor.clone().into())
            }
            _ => made_up(&port.fact().ty, port.fact().dims(), open_length),
        };
        let ports = session.inputs().iter().filter(|port| port.default_value().is_none() || open_length == 1);
        let inputs: Vec<_> = ports.map(|port| Ok((port.name(), value(port)?))).collect::<Result<_>>()?;
        session.run_with(inputs, &RunOptions::new().timeout(TIME_LIMIT)).map(drop)
    };
    let outcomes: Vec<_> = if is_open { &[2, 0, 1][..] } else { &[2] }.iter().map(run_at).collect();
    outcomes.into_iter().collect()
}

fn made_up(ty: &Type, dims: Option<&[Dim]>, open_length: usize) -> Result<Value> {
    let length = |dim: &Dim| dim.as_usize().unwrap_or(open_length);
    Ok(match ty {
        &Type::Tensor(dtype) => {
            let shape = dims.map_or(vec![3; open_length], |dims| dims.iter().map(length).collect());
            let count = shape.iter().fold(1, |count: usize, &length| count.saturating_mul(length));
            sardonyx::ir::ensure!(count <= MOST_ELEMENTS, "{shape:?} is too large to try");
            Tensor::generate(dtype, &shape, 0)?.into()
        }
        Type::Sequence(item) => vec![made_up(item, dims, open_length)?; open_length].into(),
        Type::Optional(inner) if open_length > 0 => made_up(inner, dims, open_length)?,
        &Type::Map(key, item) => {
            let column = |dtype| Tensor::generate(dtype, &[open_length.min(1)], 0);
            Map::new(column(key)?, column(item)?)?.into()
        }
        _ => Value::None,
    })
}
