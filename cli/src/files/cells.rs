//! Elements that are written as text.

use anyhow::{Context, Result, bail, ensure};
use sardonyx::{DType, Fact, Tensor, Value};

use super::{fit, json};

/// The text of a file in UTF-8, or in the UTF-16 that its first bytes announce.
pub(super) fn text(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    if let Some(at) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        bail!("line {} is not UTF-8 text; save the file as UTF-8", text[..at].matches('\n').count() + 1);
    }
    Ok(text)
}

/// A value typed on the command line: JSON, a list of numbers with commas, or the text itself for a string.
pub(crate) fn inline(text: &str, fact: &Fact) -> Option<Result<Value>> {
    let takes_text = fit::dtype(fact).is_ok_and(|dtype| dtype == DType::String);
    let cells: Vec<_> = if takes_text { vec![text] } else { text.split(',').collect() };
    // Text may begin with a bracket too, as `[CLS]` does.
    let holds_text = |rest: &str| rest.trim_start().starts_with(['"', '[', ']']);
    let start = text.trim_start();
    let is_json = if takes_text {
        start.strip_prefix('[').is_some_and(holds_text)
    } else {
        start.starts_with(['[', '{'])
    };
    if is_json {
        return Some(json::parse(text).and_then(|root| json::value(root, fact)));
    }
    (takes_text || number(cells[0]).is_some()).then(|| {
        let shape = if cells.len() == 1 { &[][..] } else { &[cells.len()] };
        let tensor = tensor(fit::dtype(fact)?, shape, &cells, &|index| format!("element {index}"))?;
        Ok(fit::shaped(tensor, fact)?.into())
    })
}

#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Real(f64),
}

pub(super) fn number(cell: &str) -> Option<Number> {
    let cell = cell.trim().replace('−', "-");
    let truth = ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word));
    let integer = cell.parse().ok().or(truth.map(|truth| truth as i128));
    integer.map(Number::Integer).or_else(|| cell.parse().ok().map(Number::Real))
}

/// A tensor of these elements. `place` says where the one at an index is in its file.
pub(super) fn tensor(
    dtype: DType,
    shape: &[usize],
    cells: &[impl AsRef<str>],
    place: &dyn Fn(usize) -> String,
) -> Result<Tensor> {
    if dtype == DType::String {
        return Ok(Tensor::new(shape, cells.iter().map(|cell| cell.as_ref().to_owned()).collect())?);
    }
    let parse = |(index, cell): (usize, &str)| match cell.trim() {
        "" => bail!("{} is empty", place(index)),
        cell => number(cell).with_context(|| format!("{} is {cell:?}, which is not a number", place(index))),
    };
    let numbers: Vec<_> = cells.iter().map(AsRef::as_ref).enumerate().map(parse).collect::<Result<_>>()?;
    let refusal = |index: usize| {
        format!("{} is {}, which {dtype} cannot hold", place(index), cells[index].as_ref().trim())
    };

    if let Some((least, most)) = dtype.integer_range().or((dtype == DType::Bool).then_some((0, 1))) {
        let whole = |(index, number): (usize, &Number)| {
            let integer = match *number {
                Number::Integer(integer) => Some(integer),
                Number::Real(real) => {
                    (real.fract() == 0.0 && real.abs() < 2f64.powi(53)).then_some(real as i128)
                }
            };
            // A `u64` wraps to an `i64` and back.
            let integer =
                integer.filter(|integer| (least..=most).contains(integer)).map(|integer| integer as i64);
            integer.with_context(|| refusal(index))
        };
        return Ok(Tensor::from_i64s(
            dtype,
            shape,
            &numbers.iter().enumerate().map(whole).collect::<Result<Vec<_>>>()?,
        )?);
    }
    let real = |number: &Number| match *number {
        Number::Integer(integer) => integer as f64,
        Number::Real(real) => real,
    };
    let tensor = Tensor::from_f64s(dtype, shape, &numbers.iter().map(real).collect::<Vec<_>>())?;
    for (index, (number, stored)) in numbers.into_iter().zip(tensor.to_f64s()?).enumerate() {
        let has_digits = || cells[index].as_ref().contains(|c: char| c.is_ascii_digit());
        ensure!(
            stored.is_finite() == has_digits() || matches!(number, Number::Integer(0 | 1)),
            refusal(index)
        );
        if let Number::Integer(integer) = number {
            ensure!(stored as i128 == integer, "{}; write {integer}.0 to let it round", refusal(index));
        }
    }
    Ok(tensor)
}
