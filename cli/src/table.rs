//! Aligned columns and readable numbers.

use std::fmt;

use unicode_width::UnicodeWidthStr;

pub(crate) use crate::terminal::printable;
use crate::terminal::{ACCENT, BOLD, paint};

/// Rows of text under headings.
pub(crate) struct Table {
    /// `<` or `>` for each column, or `=` for one of bars.
    alignment: &'static str,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(alignment: &'static str, headings: &[&str]) -> Self {
        Self { alignment, rows: vec![headings.iter().map(|heading| printable(heading)).collect()] }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell)).collect());
    }
}

/// A column in which every row is empty is left out.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_used =
            |column: usize| self.rows.len() == 1 || self.rows[1..].iter().any(|row| !row[column].is_empty());
        let width = |column: usize| self.rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
        let columns = self.alignment.char_indices().filter(|&(column, _)| is_used(column));
        let columns: Vec<_> = columns.map(|(column, side)| (column, side, width(column))).collect();
        for (index, row) in self.rows.iter().enumerate() {
            let pad = |&(column, side, width): &(usize, char, usize)| {
                let cell = &row[column];
                let padding = " ".repeat(width - cell.width());
                match side {
                    '>' => format!("{padding}{cell}  "),
                    '=' if !cell.is_empty() => format!("{}{padding}  ", paint(ACCENT, cell)),
                    _ => format!("{cell}{padding}  "),
                }
            };
            let line: String = columns.iter().map(pad).collect();
            writeln!(
                f,
                "{}",
                if index == 0 { paint(BOLD, line.trim_end()) } else { line.trim_end().into() }
            )?;
        }
        Ok(())
    }
}

/// A count with a decimal prefix before its unit, as in `25.6 MB`.
pub(crate) fn scaled(count: u64, unit: &str) -> String {
    let prefix =
        [(1e12, 'T'), (1e9, 'G'), (1e6, 'M'), (1e3, 'k')].into_iter().find(|&(size, _)| count as f64 >= size);
    let text =
        prefix.map_or(format!("{count} "), |(size, prefix)| format!("{:.1} {prefix}", count as f64 / size));
    (text + unit).trim_end().to_owned()
}

/// A count with its noun, as in `1 node` or `2 nodes`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
