//! Tables as people and spreadsheets save them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv_core::{ReadFieldResult, ReaderBuilder};
use sardonyx::{DType, Port, Tensor, Value};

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

    fn column_of(&self, port: &Port) -> Option<usize> {
        self.cells.iter().position(|cell| cell.trim() == port.name())
    }
}

/// A table whose first row names its columns.
struct Headed {
    rows: Vec<Row>,
    delimiter: Option<u8>,
}

impl Headed {
    /// Spaces around the headings show that those around the other cells are no part of them either.
    fn new(mut rows: Vec<Row>, delimiter: Option<u8>) -> Self {
        if rows[0].cells.iter().skip(1).any(|cell| cell.starts_with(' ')) {
            rows.iter_mut().flat_map(|row| &mut row.cells).for_each(|cell| *cell = cell.trim().to_owned());
        }
        Self { rows, delimiter }
    }
}

/// The rows that are not empty, and the delimiter. That is the first of `delimiters` that splits the last line,
/// which no title can be.
pub(super) fn rows(text: &str, delimiters: &[u8]) -> Result<(Vec<Row>, Option<u8>)> {
    let declared = text.lines().next().and_then(|line| line.trim_matches('"').strip_prefix("sep="));
    let declared = declared.and_then(|rest| rest.bytes().next());
    let last = text.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
    let splits =
        |&delimiter: &u8| split(last, Some(delimiter)).0.first().is_some_and(|row| row.cells.len() > 1);
    let delimiter = declared.or_else(|| delimiters.iter().copied().find(splits));
    let (mut rows, ends_line) = split(&format!("{text}\n"), delimiter);
    if let Some(Row { line, cells }) = rows.last().filter(|_| !ends_line) {
        let within = cells.last().map_or(0, |cell| cell.matches('\n').count());
        bail!("line {} opens a quotation that is never closed", line - within);
    }
    for row in &mut rows {
        row.cells
            .truncate(row.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1));
    }
    rows.retain(|row| !row.cells.is_empty() && (row.line > 1 || declared.is_none()));
    Ok((rows, delimiter))
}

/// The lines that are not blank, each as one cell with any quotation marks.
fn lines(text: &str) -> Vec<Row> {
    let filled = text.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty());
    filled.map(|(text, line)| Row { line, cells: vec![text.to_owned()] }).collect()
}

/// Whether each sample is one element.
fn is_column(port: &Port) -> bool {
    port.fact().dims().is_some_and(|dims| dims.iter().skip(1).all(|dim| *dim == 1))
}

/// The rows, and whether a line's end closed the last.
fn split(text: &str, delimiter: Option<u8>) -> (Vec<Row>, bool) {
    let mut reader = ReaderBuilder::new().delimiter(delimiter.unwrap_or(0)).build();
    let (mut rest, mut field, mut filled) = (text.as_bytes(), vec![0; text.len() + 1], 0);
    let (mut rows, mut cells, mut is_closed) = (Vec::new(), Vec::new(), true);
    loop {
        let (result, read, written) = reader.read_field(rest, &mut field[filled..]);
        let ends_line = rest[..read].ends_with(b"\n");
        (rest, filled) = (&rest[read..], filled + written);
        match result {
            ReadFieldResult::End => return (rows, is_closed),
            ReadFieldResult::Field { record_end } => {
                cells.push(String::from_utf8_lossy(&field[..std::mem::take(&mut filled)]).into_owned());
                if record_end {
                    is_closed = ends_line;
                    let line = reader.line() as usize - usize::from(ends_line);
                    rows.push(Row { line, cells: std::mem::take(&mut cells) });
                }
            }
            ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
        }
    }
}

impl Dialect {
    /// One tensor with a sample in each row: the column that the port's name heads, or else the whole table.
    ///
    /// Unless the file `is_csv` by its name, a line of text is taken as it is.
    pub(super) fn read(
        &self,
        text: &str,
        is_csv: bool,
        port: &Port,
        explain: &dyn Fn(String),
    ) -> Result<Value> {
        let (dtype, ports) = (fit::dtype(port.fact())?, std::slice::from_ref(port));
        let is_text = dtype == DType::String;
        let may_be_headed = is_column(port) && (is_csv || !is_text) && self.header != Some(false);
        let is_among_others = |table: &Headed| table.rows[0].cells.len() > 1;
        if may_be_headed && let Some(table) = self.headed(text, ports).ok().filter(is_among_others) {
            explain(format!(
                "only the column that {:?} heads in line {} is taken",
                port.name(),
                table.rows[0].line
            ));
            return Ok(self.columns(&table, ports)?.pop().context("it has no column")?.1);
        }
        let (mut rows, delimiter) = match is_text && is_column(port) {
            true if is_csv => rows(text, &[])?,
            true => (lines(text), None),
            false => rows(text, self.delimiters())?,
        };
        if delimiter.is_none() && !is_text {
            rows.iter_mut()
                .for_each(|row| row.cells = row.cell(0).split_whitespace().map(String::from).collect());
        }
        let (headers, data) = rows.split_at(self.header_rows(&rows, dtype, port.name())?);
        let what = if is_text { "text" } else { "numbers" };
        let first = data.first().with_context(|| format!("it has no row of {what}"))?;
        if let Some(header) = headers.last() {
            let headings = header.cells.join(", ");
            explain(format!(
                "the data begins at line {}, and its columns are taken in order, under \"{headings:.80}\"",
                first.line
            ));
        } else if is_text && is_csv && self.header.is_none() {
            explain(format!("line {} is taken as data; if it is a heading, give --header yes", first.line));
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
        let gap = data.windows(2).find(|pair| pair[1].line > pair[0].line + 1);
        if let Some(pair) = gap.filter(|_| first.cells.len() == 1 && !is_text) {
            explain(format!("line {} is empty, and is not taken for a missing value", pair[0].line + 1));
        }
        let columns: Vec<_> = (start + usize::from(is_numbered)..first.cells.len()).collect();
        Ok(fit::shaped(self.tensor(data, &columns, dtype, delimiter)?, port.fact())?.into())
    }

    /// Each port from the column that its name heads.
    pub(super) fn read_columns(&self, text: &str, ports: &[Port]) -> Result<Named> {
        ensure!(self.header != Some(false), "a table for several values needs a header that names them");
        self.columns(&self.headed(text, ports)?, ports)
    }

    /// The table from the row that names the most ports. That row also shows which the delimiter is.
    fn headed(&self, text: &str, ports: &[Port]) -> Result<Headed> {
        let named = |row: &Row| ports.iter().filter(|port| row.column_of(port).is_some()).count();
        let mut failure = anyhow!("no row names the columns {:?}, letter for letter", names::of_ports(ports));
        for delimiters in [self.delimiters()].into_iter().chain(self.delimiters().chunks(1)) {
            match rows(text, delimiters) {
                Ok((mut rows, delimiter)) => {
                    let best = (0..rows.len()).rev().max_by_key(|&index| named(&rows[index]));
                    if let Some(header) = best.filter(|&index| named(&rows[index]) > 0) {
                        return Ok(Headed::new(rows.split_off(header), delimiter));
                    }
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn columns(&self, Headed { rows, delimiter }: &Headed, ports: &[Port]) -> Result<Named> {
        let (header, data) = (&rows[0], &rows[1..]);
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
            let Some(column) = header.column_of(port) else {
                ensure!(
                    !port.is_required(),
                    "it has no column {:?}; its columns are {:?}",
                    port.name(),
                    header.cells
                );
                continue;
            };
            let tensor = self.tensor(data, &[column], fit::dtype(port.fact())?, *delimiter)?;
            values.push((port.name().to_owned(), fit::shaped(tensor, port.fact())?.into()));
        }
        Ok(values)
    }

    fn delimiters(&self) -> &'static [u8] {
        if self.decimal == Some(Mark::Comma) { b"\t;|" } else { b"\t;|," }
    }

    /// How many rows are titles or headings. One with any number in it is data, so that a typing error is not dropped.
    fn header_rows(&self, rows: &[Row], dtype: DType, name: &str) -> Result<usize> {
        let is_datum = |cell: &String| {
            let cell = cell.trim();
            cells::number(cell).is_some()
                || cell.trim_start_matches(['-', '+', '.', ',']).starts_with(char::is_numeric)
                || (cell.starts_with('#') && cell.ends_with(['!', '?']))
                || ["NA", "N/A", "#N/A", "NULL", "?"].iter().any(|missing| cell.eq_ignore_ascii_case(missing))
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
        // Whole numbers below a short count prove little, and positions repeat it or count on.
        let is_unlike = |first: &Row, second: &Row| {
            let goes_on = second.cells == first.cells || second.cell(0) == first.cells.len().to_string();
            second.cells.iter().any(|cell| cell.contains(['.', ','])) || (first.cells.len() > 4 && !goes_on)
        };
        match (self.header, rows) {
            (Some(has_header), _) => Ok(if has_header { titles.max(1).min(rows.len()) } else { 0 }),
            (None, [first, _, ..]) if counts_columns(first) && first.cell(0).is_empty() => Ok(1),
            (None, [first, second, ..]) if counts_columns(first) && is_unlike(first, second) => {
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
