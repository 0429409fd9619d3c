//! Tables as people and spreadsheets save them.

use anyhow::{Context, Result, bail, ensure};
use csv_core::{ReadFieldResult, ReaderBuilder};
use sardonyx::{DType, Port, Tensor};

use super::{Named, cells, fit};
use crate::names;
use crate::table::counted;

/// What a file leaves in doubt.
#[derive(clap::Args, Default, PartialEq)]
pub(super) struct Dialect {
    /// The decimal mark of a CSV file, where 1,234 could be read both ways
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,
    /// Whether the first row of a CSV file is a header [default: if it has no number]
    #[arg(long, value_name = "yes|no", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Mark {
    Point,
    Comma,
}

pub(super) struct Row {
    pub(super) line: usize,
    /// Without the empty ones at the end.
    pub(super) cells: Vec<String>,
}

impl Row {
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }
}

/// The rows that are not empty, and the delimiter. That is the first of `delimiters` that splits the last line,
/// which no title can be.
pub(super) fn rows(text: &str, delimiters: &[u8]) -> (Vec<Row>, Option<u8>) {
    let declared = text.lines().next().and_then(|line| line.trim_matches('"').strip_prefix("sep="));
    let declared = declared.and_then(|rest| rest.bytes().next());
    let last = text.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
    let splits =
        |&delimiter: &u8| split(last, Some(delimiter)).first().is_some_and(|row| row.cells.len() > 1);
    let delimiter = declared.or_else(|| delimiters.iter().copied().find(splits));
    let mut rows = split(text, delimiter);
    for row in &mut rows {
        row.cells
            .truncate(row.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1));
    }
    rows.retain(|row| !row.cells.is_empty() && (row.line > 1 || declared.is_none()));
    (rows, delimiter)
}

fn split(text: &str, delimiter: Option<u8>) -> Vec<Row> {
    let mut reader = ReaderBuilder::new().delimiter(delimiter.unwrap_or(0)).build();
    let (mut rest, mut field, mut filled) = (text.as_bytes(), vec![0; text.len() + 1], 0);
    let (mut rows, mut cells) = (Vec::new(), Vec::new());
    loop {
        let (result, read, written) = reader.read_field(rest, &mut field[filled..]);
        let ends_line = rest[..read].ends_with(b"\n");
        (rest, filled) = (&rest[read..], filled + written);
        match result {
            ReadFieldResult::End => return rows,
            ReadFieldResult::Field { record_end } => {
                cells.push(String::from_utf8_lossy(&field[..std::mem::take(&mut filled)]).into_owned());
                if record_end {
                    let line = reader.line() as usize - usize::from(ends_line);
                    rows.push(Row { line, cells: std::mem::take(&mut cells) });
                }
            }
            ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
        }
    }
}

impl Dialect {
    /// A whole table as one tensor, with a sample in each row.
    pub(super) fn read(&self, text: &str, port: &Port, explain: &dyn Fn(String)) -> Result<Tensor> {
        let dtype = fit::dtype(port.fact())?;
        let is_column = port.fact().dims().is_some_and(|dims| dims.iter().skip(1).all(|dim| *dim == 1));
        let (mut rows, delimiter) =
            if dtype == DType::String && is_column { rows(text, &[]) } else { self.rows(text) };
        if delimiter.is_none() && dtype != DType::String {
            rows.iter_mut()
                .for_each(|row| row.cells = row.cell(0).split_whitespace().map(String::from).collect());
        }
        let (headers, data) = rows.split_at(self.header_rows(&rows, dtype, port.name())?);
        let what = if dtype == DType::String { "text" } else { "numbers" };
        let first = data.first().with_context(|| format!("it has no row of {what}"))?;
        if let Some(header) = headers.last() {
            let headings = header.cells.join(", ");
            explain(format!(
                "the data begins at line {}, and its columns are taken in order, under \"{headings:.80}\"",
                first.line
            ));
        }
        let blank = |row: &Row| row.cells.iter().take_while(|cell| cell.trim().is_empty()).count();
        let start = data.iter().map(blank).min().unwrap_or(0);
        // pandas and R number the rows in a first column that has no heading.
        let is_numbered = headers
            .last()
            .is_some_and(|header| blank(header) == start + 1 && header.cells.len() == first.cells.len());
        if is_numbered {
            explain("the first column has no heading, so it is taken to number the rows".into());
        }
        if let Some(row) = data.iter().find(|row| row.cells.len() != first.cells.len()) {
            let hint =
                if delimiter == Some(b',') { "; for decimal commas, give --decimal comma" } else { "" };
            let cells = counted(row.cells.len(), "cell");
            bail!("line {} has {cells}, but line {} has {}{hint}", row.line, first.line, first.cells.len());
        }
        let columns: Vec<_> = (start + usize::from(is_numbered)..first.cells.len()).collect();
        fit::shaped(self.tensor(data, &columns, dtype, delimiter)?, port.fact())
    }

    /// Each port from the column that its name heads.
    pub(super) fn read_columns(&self, text: &str, ports: &[Port]) -> Result<Named> {
        let (rows, delimiter) = self.rows(text);
        let column = |row: &Row, port: &Port| row.cells.iter().position(|cell| cell.trim() == port.name());
        let named = |row: &Row| ports.iter().filter(|port| column(row, port).is_some()).count();
        let header = (0..rows.len())
            .rev()
            .max_by_key(|&index| named(&rows[index]))
            .filter(|&index| named(&rows[index]) > 0);
        let header =
            header.with_context(|| format!("no row names the columns {:?}", names::of_ports(ports)))?;
        let (header, data) = (&rows[header], &rows[header + 1..]);
        ensure!(!data.is_empty(), "it has no row after the header");
        if let Some(row) = data.iter().find(|row| row.cells.len() > header.cells.len()) {
            bail!(
                "line {} has {} cells, but the header has {}",
                row.line,
                row.cells.len(),
                header.cells.len()
            );
        }
        let mut values = Named::new();
        for port in ports {
            let Some(column) = column(header, port) else {
                ensure!(
                    !port.is_required(),
                    "it has no column {:?}; its columns are {:?}",
                    port.name(),
                    header.cells
                );
                continue;
            };
            let tensor = self.tensor(data, &[column], fit::dtype(port.fact())?, delimiter)?;
            values.push((port.name().to_owned(), fit::shaped(tensor, port.fact())?.into()));
        }
        Ok(values)
    }

    fn rows(&self, text: &str) -> (Vec<Row>, Option<u8>) {
        rows(text, if self.decimal == Some(Mark::Comma) { b"\t;|" } else { b"\t;|," })
    }

    /// How many rows are titles or headings. One with any number in it is data, so that a typing error is not dropped.
    fn header_rows(&self, rows: &[Row], dtype: DType, name: &str) -> Result<usize> {
        let is_datum = |cell: &String| {
            let cell = cell.trim();
            cells::number(cell).is_some()
                || cell.trim_start_matches(['-', '+', '.', ',']).starts_with(|c: char| c.is_ascii_digit())
                || ["NA", "N/A", "#N/A", "NULL"].iter().any(|missing| cell.eq_ignore_ascii_case(missing))
        };
        let is_title = |row: &Row| match dtype {
            DType::String => row.cells == [name],
            _ => row.cell(0).starts_with("# ") || row.cell(0) == "#" || !row.cells.iter().any(is_datum),
        };
        let titles = rows.iter().take_while(|row| is_title(row)).count();
        let counts_columns = |row: &Row| {
            let cells = row.cells.iter().skip_while(|cell| cell.is_empty());
            row.cells.len() > 1 && cells.enumerate().all(|(column, cell)| *cell == column.to_string())
        };
        match (self.header, rows) {
            (Some(has_header), _) => Ok(if has_header { titles.max(1).min(rows.len()) } else { 0 }),
            (None, [first, _, ..]) if counts_columns(first) && first.cell(0).is_empty() => Ok(1),
            (None, [first, second, ..])
                if counts_columns(first) && second.cells.iter().any(|cell| cell.contains(['.', ','])) =>
            {
                bail!(
                    "line {} counts from 0, as a header that pandas wrote does; give --header yes or no",
                    first.line
                )
            }
            (None, _) => Ok(titles),
        }
    }

    fn tensor(&self, rows: &[Row], columns: &[usize], dtype: DType, delimiter: Option<u8>) -> Result<Tensor> {
        let place = |index: usize| {
            format!(
                "line {}, column {}",
                rows[index / columns.len()].line,
                columns[index % columns.len()] + 1
            )
        };
        let cells = rows.iter().flat_map(|row| columns.iter().map(|&column| row.cell(column).to_owned()));
        let mut cells: Vec<_> = cells.collect();
        if dtype != DType::String {
            let mark = self.decimal.map_or_else(|| mark_of(&cells, delimiter, &place), Ok)?;
            cells.iter_mut().for_each(|cell| plain(cell, mark));
        }
        cells::tensor(dtype, &[rows.len(), columns.len()], &cells, &place)
    }
}

/// Whether a number could be a whole one with `separator` between its thousands.
fn is_grouped(number: &str, separator: char) -> bool {
    let mut groups = number.trim().trim_start_matches(['-', '+', '−']).split(separator);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && digits(first)
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && digits(group))
}

/// The decimal mark that the cells prove. Where none does, a point is one except among semicolons.
fn mark_of(cells: &[String], delimiter: Option<u8>, place: &dyn Fn(usize) -> String) -> Result<Mark> {
    let last_mark = |cell: &String| cell.chars().rfind(|c| matches!(c, '.' | ','));
    let is_number = |cell: &String| cells::number(&cell.replace(['.', ','], "")).is_some();
    let proof = |mark| {
        cells
            .iter()
            .position(|cell| last_mark(cell) == Some(mark) && !is_grouped(cell, mark) && is_number(cell))
    };
    let show = |index: usize| format!("{} is {}", place(index), cells[index].trim());
    match (proof('.'), proof(',')) {
        (Some(point), Some(comma)) => bail!("it has two decimal marks: {}, and {}", show(point), show(comma)),
        (Some(_), None) => Ok(Mark::Point),
        (None, Some(_)) => Ok(Mark::Comma),
        (None, None) => {
            let is_doubtful = |cell: &String| {
                is_number(cell) && (cell.contains(',') || (delimiter == Some(b';') && cell.contains('.')))
            };
            let Some(index) = cells.iter().position(is_doubtful) else { return Ok(Mark::Point) };
            bail!("{}, which could be thousands or a fraction; give --decimal point or comma", show(index))
        }
    }
}

/// Rewrites a number with a decimal point and no separators, and leaves any other text for the parser to refuse.
fn plain(cell: &mut String, mark: Mark) {
    let (decimal, thousands) = if mark == Mark::Comma { (',', '.') } else { ('.', ',') };
    let (whole, fraction) = cell.split_at(cell.find(decimal).unwrap_or(cell.len()));
    let separator = [thousands, ' ', '\u{a0}', '\u{202f}', '\'']
        .into_iter()
        .find(|&separator| is_grouped(whole, separator));
    let whole = separator.map_or(whole.to_owned(), |separator| whole.replace(separator, ""));
    let rewritten = whole + &fraction.replacen(decimal, ".", 1);
    if cells::number(&rewritten).is_some() {
        *cell = rewritten;
    }
}
