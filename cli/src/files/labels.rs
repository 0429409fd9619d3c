//! The names of a classifier's classes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::value::RawValue;

use super::{cells, csv, extension, json};

/// What people call a column of labels.
const HEADINGS: [&str; 9] =
    ["label", "labels", "class", "classes", "name", "names", "category", "class_name", "class name"];

pub(crate) struct Labels {
    path: PathBuf,
    names: Vec<String>,
}

impl Labels {
    /// Reads a label on each line, a table of numbers and labels, or JSON.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let read = || {
            let text = cells::text(&std::fs::read(path)?)?;
            let names = match &*extension(path) {
                "json" => from_json(json::parse(&text)?)?,
                "csv" | "tsv" => from_table(&text)?,
                _ if text.trim_start().starts_with(['[', '{']) && json::parse(&text).is_ok() => {
                    from_json(json::parse(&text)?)?
                }
                _ => from_lines(&text)?,
            };
            ensure!(!names.is_empty(), "it has no labels");
            Ok(names)
        };
        let names = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.to_owned(), names })
    }

    /// The labels of so many classes, unless the file is for another number.
    pub(crate) fn for_classes(&self, classes: usize) -> Option<&[String]> {
        let surplus = self.names.len().checked_sub(classes)?;
        let is_heading = |name: &String| HEADINGS.iter().any(|heading| name.eq_ignore_ascii_case(heading));
        // Above a heading there can only be titles.
        let (above, names) = self.names.split_at(surplus);
        above.last().is_none_or(is_heading).then_some(names)
    }

    pub(crate) fn mismatch(&self, output: &str, classes: usize) -> anyhow::Error {
        let (path, count, first) = (self.path.display(), self.names.len(), &self.names[0]);
        let hint = match count.checked_sub(classes) {
            Some(1..=3) => format!("; if {first:?} is a title or a background class, remove it"),
            _ => String::new(),
        };
        anyhow::anyhow!("{path} has {count} labels, but output {output:?} has {classes} classes{hint}")
    }
}

/// Labels in the order of their numbers, which count from 0 or 1.
fn in_order(mut numbered: Vec<(usize, String)>) -> Result<Vec<String>> {
    numbered.sort_by_key(|&(number, _)| number);
    let first = numbered.first().map_or(0, |&(number, _)| number.min(1));
    for (expected, (number, label)) in (first..).zip(&numbered) {
        ensure!(*number >= expected, "two labels have the number {number}; one is {label:?}");
        ensure!(*number == expected, "no label has the number {expected}");
    }
    Ok(numbered.into_iter().map(|(_, label)| label).collect())
}

/// The labels of rows that all have numbers, apart from titles at the top, or else `None`.
fn if_numbered(rows: Vec<Option<(usize, String)>>) -> Option<Result<Vec<String>>> {
    let titles = rows.iter().take_while(|row| row.is_none()).count();
    let numbered: Vec<_> = rows.into_iter().skip(titles).collect::<Option<_>>()?;
    (numbered.len() > 1 && numbered.iter().any(|&(number, _)| number <= 1)).then(|| in_order(numbered))
}

fn from_lines(text: &str) -> Result<Vec<String>> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("# "));
    let numbered = |line: &str| {
        let (number, label) = line.split_once([':', ',', ';', '\t'])?;
        // The lines of a Python dictionary, too.
        let label = label.trim().trim_end_matches([',', '}']).trim_matches(['\'', '"']);
        Some((number.trim_start_matches('{').trim().parse().ok()?, label.to_owned()))
    };
    if_numbered(lines.clone().map(numbered).collect())
        .unwrap_or_else(|| Ok(lines.map(String::from).collect()))
}

fn from_table(text: &str) -> Result<Vec<String>> {
    let (rows, _) = csv::rows(text, b"\t;|,")?;
    let joined = |row: &csv::Row, without: Option<usize>| {
        let cells = row.cells.iter().enumerate().filter(|&(column, _)| Some(column) != without);
        cells.map(|(_, cell)| cell.trim()).filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(", ")
    };
    let by_column = |column: usize| {
        let numbered = |row: &csv::Row| {
            let label = Some(joined(row, Some(column))).filter(|label| !label.is_empty())?;
            Some((row.cell(column).trim().trim_end_matches(".0").parse().ok()?, label))
        };
        if_numbered(rows.iter().map(numbered).collect())
    };
    let numbered = (0..rows.last().map_or(0, |row| row.cells.len())).find_map(by_column);
    numbered.unwrap_or_else(|| {
        Ok(match &rows[..] {
            [only] => only.cells.iter().map(|cell| cell.trim().to_owned()).collect(),
            rows => rows.iter().map(|row| joined(row, None)).collect(),
        })
    })
}

/// An array, an object from numbers to labels or the reverse, or a configuration with `id2label`.
fn from_json(root: &RawValue) -> Result<Vec<String>> {
    // Keras gives each class as its WordNet id and its name.
    let label = |raw: &RawValue| match json::items(raw).as_deref() {
        Some([.., name]) => Ok(json::cell(name)),
        _ if raw.get().starts_with(['{', '[', 'n']) => bail!("{:.40} is not a label", raw.get()),
        _ => Ok(json::cell(raw)),
    };
    if let Some(items) = json::items(root) {
        return items.into_iter().map(label).collect();
    }
    let members = json::members(root).context("it is neither an array nor an object")?.0;
    if let Some((_, inner)) = members.iter().find(|(key, _)| key == "id2label") {
        return from_json(inner);
    }
    let numbered = |(key, raw): (String, &RawValue)| match (key.parse(), raw.get().parse()) {
        (_, Ok(number)) => Ok((number, key)),
        (Ok(number), _) => Ok((number, label(raw)?)),
        _ => bail!("{key:?} is not the number of a class, and there is no \"id2label\""),
    };
    in_order(members.into_iter().map(numbered).collect::<Result<_>>()?)
}
