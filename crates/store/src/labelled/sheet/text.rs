//! Numbers as CSV, TSV or NumPy's `savetxt` writes them, perhaps under a title and a header.

use std::path::Path;

use super::columns::{Column, Notation, Sheet, describe_column};
use super::roles::is_identifier_name;
use crate::table::{Record, parse_records};
use crate::text::get_extension;
use crate::{Error, Result, read_text};

const MISSING: [&str; 5] = ["na", "n/a", "#n/a", "null", "none"];

/// What the last row, which is data, says about a file.
struct Dialect {
    delimiter: u8,
    /// For each column, whether the last row has a number there.
    is_numeric: Vec<bool>,
    has_fractions: bool,
}

impl Sheet {
    /// `row_count` is the number of data rows, if it is known. It settles whether the first row is
    /// a header, which the cells of a table of words cannot.
    pub fn read_delimited(path: &Path, row_count: Option<usize>) -> Result<Self> {
        let (mut records, delimiter) = split_records(path, &read_text(path)?)?;
        let last_index = records.iter().rposition(|record| !record.cells[0].starts_with('#'));
        let last_index = last_index.or(records.len().checked_sub(1));
        let last_index =
            last_index.ok_or_else(|| Error::content(path, None, "the file is empty"))?;
        let dialect = Dialect::new(&records[last_index].cells, delimiter);

        let mut comments: Vec<Record> =
            records.extract_if(.., |record| dialect.is_comment(&record.cells)).collect();
        let first_index = match row_count.and_then(|count| records.len().checked_sub(count)) {
            Some(0) if !dialect.is_named_header(records.first()) => Some(0),
            Some(0 | 1) => Some(1),
            _ if !dialect.is_numeric.contains(&true) => row_count.map(|_| 0),
            _ => records.iter().position(|record| dialect.is_data(&record.cells)),
        };
        let first_index = first_index.filter(|&index| index < records.len());
        let first_index = first_index
            .ok_or_else(|| Error::content(path, None, "the file has no rows of numbers"))?;
        let rows = records.split_off(first_index);
        comments.retain(|comment| comment.line < rows[0].line);
        let names = dialect.find_names(path, records, comments.pop())?;
        Ok(Self {
            path: path.into(),
            columns: dialect.build_columns(path, rows, names)?,
            embeddings: None,
        })
    }
}

fn split_records(path: &Path, text: &str) -> Result<(Vec<Record>, u8)> {
    let last_line =
        text.lines().map(str::trim).rfind(|line| !line.is_empty() && !line.starts_with('#'));
    let last_line = last_line.unwrap_or_default();
    let is_table = matches!(get_extension(path).as_str(), "csv" | "tsv");
    let has_delimiter = last_line.contains([',', ';', '\t']);
    // One cell of a CSV file may hold a space, as `document 3` does.
    let number_count = last_line.split(' ').filter(|cell| cell.parse::<f64>().is_ok()).count();
    if has_delimiter || is_table && number_count < 2 {
        return parse_records(path, text, &[]);
    }
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(b' ').quoting(text.starts_with('"')).flexible(true).has_headers(false);
    // Reading valid text from memory, with rows of any length, cannot fail.
    let records = reader.from_reader(text.as_bytes()).into_records().flatten();
    let line_numbers = (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty());
    let build_record = |(record, (line, _)): (csv::StringRecord, (usize, &str))| Record {
        line,
        cells: record
            .iter()
            .map(str::trim)
            .filter(|cell| !cell.is_empty())
            .map(String::from)
            .collect(),
    };
    let records = records.zip(line_numbers).map(build_record);
    Ok((records.filter(|record| !record.cells.is_empty()).collect(), b' '))
}

impl Dialect {
    fn new(last_row: &[String], delimiter: u8) -> Self {
        let mut dialect = Self { delimiter, is_numeric: Vec::new(), has_fractions: false };
        let width = last_row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        dialect.is_numeric =
            last_row[..width].iter().map(|cell| dialect.parse_number(cell).is_some()).collect();
        dialect.has_fractions = last_row.iter().any(|cell| dialect.is_fraction(cell));
        dialect
    }

    fn count_columns(&self) -> usize {
        self.is_numeric.len()
    }

    fn parse_number(&self, cell: &str) -> Option<f64> {
        cell.parse().ok().or_else(|| match cell {
            "True" | "TRUE" | "true" => Some(1.0),
            "False" | "FALSE" | "false" => Some(0.0),
            _ if self.delimiter == b',' => cell.replace('\u{2212}', "-").parse().ok(),
            _ => cell.replace('\u{2212}', "-").replacen(',', ".", 1).parse().ok(),
        })
    }

    fn is_fraction(&self, cell: &str) -> bool {
        let has_digit = cell.contains(|character: char| character.is_ascii_digit());
        has_digit && cell.parse::<i128>().is_err() && self.parse_number(cell).is_some()
    }

    /// A row whose label starts with `#` is data.
    fn is_comment(&self, cells: &[String]) -> bool {
        let is_full_row = || cells.len() == self.count_columns() && self.is_data(cells);
        cells[0].starts_with('#') && (cells[0].starts_with("# ") || !is_full_row())
    }

    fn is_named_header(&self, record: Option<&Record>) -> bool {
        record.is_some_and(|record| self.is_numeric.contains(&true) && !self.is_data(&record.cells))
    }

    fn is_data(&self, cells: &[String]) -> bool {
        let values = cells.iter().zip(&self.is_numeric).filter(|(_, is_numeric)| **is_numeric);
        let values = Vec::from_iter(values.map(|(cell, _)| cell));
        let is_number = |cell: &String| self.parse_number(cell).is_some();
        let is_missing = |cell: &String| MISSING.contains(&cell.to_lowercase().as_str());
        let number_count = values.iter().filter(|cell| is_number(cell)).count();
        let numeric_count = self.is_numeric.iter().filter(|&&is_numeric| is_numeric).count();
        let is_mostly_numbers = 2 * number_count >= numeric_count;
        // A damaged first row must not pass for a header.
        let is_damaged = cells.len() >= self.count_columns()
            && values.iter().any(|cell| is_number(cell) || is_missing(cell))
            && values.iter().all(|cell| cell.is_empty() || is_missing(cell) || is_number(cell));
        let is_header = self.has_column_numbers(cells) || is_identifier_name(&cells[0]);
        values.iter().any(|cell| self.is_fraction(cell))
            || (is_mostly_numbers || is_damaged) && !is_header
    }

    /// pandas numbers columns from 0, and people from 1.
    fn has_column_numbers(&self, cells: &[String]) -> bool {
        let numbers = Vec::from_iter(cells.iter().filter(|cell| self.parse_number(cell).is_some()));
        let counts_from =
            |first: usize| (first..).zip(&numbers).all(|(index, cell)| **cell == index.to_string());
        let is_all_numbers = numbers.len() == cells.len();
        numbers.len() > 2 && counts_from(0)
            || numbers.len() > 1
                && self.has_fractions
                && (counts_from(0) || is_all_numbers && counts_from(1))
    }

    /// The header is the last record above the data. Failing that, `savetxt` puts it in a comment.
    fn find_names(
        &self,
        path: &Path,
        mut above: Vec<Record>,
        comment: Option<Record>,
    ) -> Result<Option<Vec<String>>> {
        let width = self.count_columns();
        let count_filled =
            |record: &Record| record.cells.iter().filter(|cell| !cell.is_empty()).count();
        let header = above.pop();
        if let (Some(header), Some(_)) =
            (&header, above.iter().find(|title| count_filled(title) >= width.max(2)))
        {
            let reason =
                "the row is neither data nor the first header; a matrix has one header row";
            return Err(Error::content(path, Some(header.line), reason));
        }
        if let Some(Record { cells: mut names, .. }) = header {
            // R leaves out the header of the row names.
            if names.len() > 1 && names.len() + 1 == width {
                names.insert(0, String::new());
            }
            return Ok((names.len() >= width).then_some(names));
        }
        Ok(comment.and_then(|Record { cells: mut names, .. }| {
            names[0] = names[0].trim_start_matches('#').trim().into();
            if self.delimiter == b' ' && names[0].is_empty() {
                names.remove(0);
            }
            (names.len() == width).then_some(names)
        }))
    }

    fn build_columns(
        &self,
        path: &Path,
        mut rows: Vec<Record>,
        names: Option<Vec<String>>,
    ) -> Result<Vec<Column>> {
        let count_cells = |cells: &[String]| {
            cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
        };
        let width = names.as_deref().map_or(0, count_cells).max(self.count_columns());
        if let Some(row) =
            rows.iter().find(|row| row.cells.len() < width || count_cells(&row.cells) > width)
        {
            let reason =
                format!("the row has {} cells, but the table has {width} columns", row.cells.len());
            return Err(Error::content(path, Some(row.line), reason));
        }
        let lines = Vec::from_iter(rows.iter().map(|row| row.line));
        let build_column = |index: usize| {
            let cells = rows.iter_mut().map(|row| std::mem::take(&mut row.cells[index]));
            let name = names.as_ref().map(|names| names[index].clone());
            self.build_column(name, index, cells.collect(), &lines)
        };
        Ok((0..width).map(build_column).collect())
    }

    fn build_column(
        &self,
        name: Option<String>,
        index: usize,
        cells: Vec<String>,
        lines: &[usize],
    ) -> Column {
        let numbers = Vec::from_iter(cells.iter().map(|cell| self.parse_number(cell)));
        let invalid_cell = numbers.iter().position(Option::is_none).map(|row| {
            let column = describe_column(name.as_deref(), index);
            (Some(lines[row]), format!("{:?} is not a number, in {column}", cells[row]))
        });
        // One stray word among numbers is an error, and not a sign of labels.
        let is_word = |(cell, number): &(&String, &Option<f64>)| {
            number.is_none() && !cell.is_empty() && !MISSING.contains(&cell.to_lowercase().as_str())
        };
        let word_count = cells.iter().zip(&numbers).filter(is_word).count();
        // `savetxt` writes ids in scientific notation too, so only a plain `1.0` marks a measurement.
        let is_integer = |(cell, number): (&String, &Option<f64>)| {
            number.is_none_or(|number| {
                !self.is_fraction(cell) || cell.contains("e+") && number.fract() == 0.0
            })
        };
        let (notation, cells) = if word_count > 0 && word_count >= numbers.iter().flatten().count()
        {
            (Notation::Text, cells)
        } else if cells.iter().zip(&numbers).all(is_integer) {
            let normalise = |(cell, number): (String, &Option<f64>)| match number {
                Some(number) if self.is_fraction(&cell) => number.to_string(),
                _ => cell,
            };
            (Notation::Integer, cells.into_iter().zip(&numbers).map(normalise).collect())
        } else {
            (Notation::Float, Vec::new())
        };
        let values = numbers.into_iter().map(|number| number.unwrap_or(f64::NAN)).collect();
        Column { name, notation, values, cells, invalid_cell }
    }
}
