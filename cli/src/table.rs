//! Aligned columns and readable numbers.

use std::fmt;

/// Rows of text under headings.
pub(crate) struct Table {
    /// `<` or `>` for each column.
    alignment: &'static str,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(alignment: &'static str, headings: &[&str]) -> Self {
        Self { alignment, rows: vec![headings.iter().map(|&heading| heading.to_owned()).collect()] }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| printable(&cell)).collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |column: usize| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let columns: Vec<_> =
            self.alignment.char_indices().map(|(column, side)| (side, width(column))).collect();
        for row in &self.rows {
            let pad = |(cell, &(side, width)): (&String, &(char, usize))| match side {
                '<' => format!("{cell:<width$}  "),
                _ => format!("{cell:>width$}  "),
            };
            writeln!(f, "{}", row.iter().zip(&columns).map(pad).collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

/// Text from a model, with the characters that would steer a terminal escaped.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A count with a decimal prefix before its unit, as in `25.6 MB`.
pub(crate) fn scaled(count: u64, unit: &str) -> String {
    let prefix =
        [(1e12, 'T'), (1e9, 'G'), (1e6, 'M'), (1e3, 'k')].into_iter().find(|&(size, _)| count as f64 >= size);
    let text =
        prefix.map_or(format!("{count} "), |(size, prefix)| format!("{:.1} {prefix}", count as f64 / size));
    (text + unit).trim_end().to_owned()
}
