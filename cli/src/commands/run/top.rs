//! A classifier's likeliest classes.

use anyhow::{Result, ensure};
use sardonyx::{DType, Outputs, Tensor};
use serde::Serialize;

use crate::files::json::{Element, Object};
use crate::files::labels::Labels;
use crate::table::Table;
use crate::terminal::bar;

const BAR_WIDTH: usize = 20;

/// The best classes of each row of an output.
pub(super) type Ranking<'a> = Vec<Vec<Class<'a>>>;

#[derive(Serialize)]
pub(super) struct Class<'a> {
    class: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    #[serde(serialize_with = "as_single")]
    score: f64,
    /// Absent if the scores are probabilities already.
    #[serde(skip_serializing_if = "Option::is_none")]
    softmax: Option<f32>,
}

fn as_single<S: serde::Serializer>(score: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    Element::real(*score, DType::F32).serialize(serializer)
}

/// The last axis that is longer than one, as in `[1, 1000, 1, 1]`. The first of several is the batch.
fn classes(scores: &Tensor) -> usize {
    let mut axes = scores.shape().iter().skip(usize::from(scores.rank() > 1));
    axes.rfind(|&&length| length > 1).copied().unwrap_or(1)
}

/// Ranks each output of floats or, with labels, each that has as many classes.
pub(super) fn rank<'a>(
    outputs: &'a Outputs,
    count: usize,
    labels: Option<&'a Labels>,
) -> Result<Object<'a, Ranking<'a>>> {
    let tensors = outputs.iter().filter_map(|(name, value)| Some((name, value.as_tensor().ok()?)));
    let scores: Vec<_> =
        tensors.filter(|(_, tensor)| tensor.dtype().is_float() && !tensor.is_empty()).collect();
    ensure!(!scores.is_empty(), "--top needs an output of floats, and the model gave none");
    let mut rankings = Vec::new();
    for &(name, tensor) in &scores {
        let names = labels.and_then(|labels| labels.for_classes(classes(tensor)));
        if names.is_some() == labels.is_some() {
            let values = tensor.to_f64s()?;
            rankings
                .push((name, values.chunks(classes(tensor)).map(|row| best(row, count, names)).collect()));
        }
    }
    match labels {
        Some(labels) if rankings.is_empty() => Err(labels.mismatch(scores[0].0, classes(scores[0].1))),
        _ => Ok(Object(rankings)),
    }
}

fn best<'a>(scores: &[f64], count: usize, labels: Option<&'a [String]>) -> Vec<Class<'a>> {
    let mut ranked: Vec<_> = scores.iter().copied().enumerate().collect();
    ranked.sort_by(|a, b| a.1.is_nan().cmp(&b.1.is_nan()).then(b.1.total_cmp(&a.1)));
    let are_probabilities = scores.iter().all(|score| (0.0..=1.0).contains(score));
    let weight = |score: f64| (score - ranked[0].1).exp();
    let total: f64 = scores.iter().copied().map(weight).sum();
    let class = |&(class, score): &(usize, f64)| Class {
        class,
        label: labels.map(|labels| &*labels[class]),
        score,
        softmax: (!are_probabilities && scores.len() > 1 && total.is_finite())
            .then(|| (weight(score) / total) as f32),
    };
    ranked.iter().take(count).map(class).collect()
}

pub(super) fn tables(rankings: &Object<'_, Ranking<'_>>) -> String {
    let table = |(name, rows): &(&str, Ranking<'_>)| {
        let mut table = Table::new(">><>>=", &["row", "class", "label", name, "softmax", ""]);
        for (row, classes) in rows.iter().enumerate() {
            for (place, &Class { class, label, score, softmax }) in classes.iter().enumerate() {
                let share = softmax.map(f64::from).or((0.0..=1.0).contains(&score).then_some(score));
                table.row([
                    if place == 0 && rows.len() > 1 { row.to_string() } else { String::new() },
                    class.to_string(),
                    label.unwrap_or_default().to_owned(),
                    format!("{score:.4}"),
                    softmax.map(|share| format!("{:.1}%", 100.0 * share)).unwrap_or_default(),
                    bar(share.unwrap_or(0.0), BAR_WIDTH),
                ]);
            }
        }
        table.to_string()
    };
    rankings.0.iter().map(table).collect::<Vec<_>>().join("\n")
}
