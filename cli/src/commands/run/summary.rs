//! Outputs, in a few lines each.

use std::fmt::Write;

use anyhow::Result;
use sardonyx::{Outputs, Tensor, Value};

use crate::terminal::{BAD, BOLD, DIM, paint, printable};

/// How many elements of a tensor or items of a sequence are printed.
const SHOWN: usize = 10;

pub(super) fn of(outputs: &Outputs) -> Result<String> {
    let mut text = String::new();
    outputs.iter().try_for_each(|(name, output)| value(&mut text, &printable(name), output))?;
    Ok(text)
}

fn value(text: &mut String, name: &str, output: &Value) -> Result<()> {
    writeln!(text, "{}: {output}", paint(BOLD, name))?;
    match output {
        Value::Tensor(tensor) => elements(text, tensor),
        Value::Map(map) => elements(text, map.keys()).and(elements(text, map.values())),
        Value::Sequence(items) => (items.iter().take(SHOWN).enumerate())
            .try_for_each(|(index, item)| value(text, &format!("{name}[{index}]"), item)),
        _ => Ok(()),
    }
}

fn elements(text: &mut String, tensor: &Tensor) -> Result<()> {
    let head = tensor.part(0, &[tensor.len().min(SHOWN)])?;
    let listed = if head.dtype().is_float() {
        head.to_f64s()?.into_iter().map(rounded).collect::<Vec<_>>().join(", ")
    } else {
        let head = format!("{head:?}");
        printable(head.split_once('{').and_then(|(_, rest)| rest.strip_suffix('}')).unwrap_or_default())
    };
    writeln!(text, "  [{listed}{}]", if tensor.len() > SHOWN { ", ..." } else { "" })?;
    let Some(mut values) = tensor.to_f64s().ok().filter(|values| values.len() > SHOWN) else { return Ok(()) };
    values.retain(|value| value.is_finite());
    if !values.is_empty() {
        let least = rounded(values.iter().copied().fold(f64::INFINITY, f64::min));
        let most = rounded(values.iter().copied().fold(f64::NEG_INFINITY, f64::max));
        let mean = rounded(values.iter().sum::<f64>() / values.len() as f64);
        writeln!(text, "  {}", paint(DIM, format_args!("min {least}, mean {mean}, max {most}")))?;
    }
    if let count @ 1.. = tensor.len() - values.len() {
        let warning = format!("{count} of {} are NaN or infinite", tensor.len());
        writeln!(text, "  {}; `sardonyx verify` finds the first", paint(BAD, warning))?;
    }
    Ok(())
}

/// Five significant digits.
fn rounded(value: f64) -> String {
    format!("{:?}", format!("{value:.4e}").parse().unwrap_or(value))
}
