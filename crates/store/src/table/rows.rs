//! A table's header and rows.

use std::fmt;
use std::path::{Path, PathBuf};

use super::names::is_named;
use crate::{Error, Result};

/// Every row has a cell for every column, so a table with more cells than this must have a value
/// in at least one of every `MAX_CELLS_PER_VALUE`.
const MAX_SPARSE_CELL_COUNT: usize = 4 << 20;
const MAX_CELLS_PER_VALUE: usize = 8;

/// Rows of text under a header. The file's extension gives its format: `csv`, `tsv`, `json`,
/// `jsonl`, `ndjson`, or with the feature of that name `parquet`. Any other file is JSON if it
/// parses as JSON, and otherwise one column, `text`, with a row for each line.
///
/// Blank lines and a title above the header are skipped, and names match in any letter case.
///
/// ```
/// use conceptology_store::Table;
///
/// let table = Table::parse("pairs.csv", "My pairs\n\nPositive;Negative\nYes, good;No\n", &["positive"])?;
/// let negative = table.require(&["negative", "neg"])?;
/// assert_eq!((table.rows[0].line, &table.rows[0].cells[negative][..]), (4, "No"));
/// # Ok::<(), conceptology_store::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Table {
    /// The file, for messages.
    pub path: PathBuf,
    /// The columns' names, as written.
    pub header: Vec<String>,
    /// Each has a cell for every column.
    pub rows: Vec<Record>,
    /// For each column, whether it is known to hold only strings and numbers.
    pub(super) is_string_column: Vec<bool>,
}

/// A line of a file, for error messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file.
    pub path: PathBuf,
    /// As [`Record::line`].
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.path.display(), self.line)
    }
}

/// One row of a [`Table`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Its line in the file, or its index in a JSON array or Parquet file, counted from 1.
    pub line: usize,
    /// A missing or null value is empty, and a nested one is its JSON.
    pub cells: Vec<String>,
}

impl Table {
    /// A table whose cells have no declared type.
    pub(super) fn new(path: &Path, header: Vec<String>, rows: Vec<Record>) -> Self {
        Self { path: path.into(), is_string_column: vec![false; header.len()], header, rows }
    }

    /// The file and line of `row`.
    pub fn locate_row(&self, row: &Record) -> Location {
        Location { path: self.path.clone(), line: row.line }
    }

    /// The column with the first of `names` that the table has.
    ///
    /// # Errors
    /// If two columns have that name.
    pub fn column(&self, names: &[&str]) -> Result<Option<usize>> {
        for name in names {
            let mut found =
                (0..self.header.len()).filter(|&column| is_named(&self.header[column], name));
            match (found.next(), found.next()) {
                (None, _) => {}
                (column, None) => return Ok(column),
                _ => {
                    return Err(Error::content(
                        &self.path,
                        None,
                        format!("two columns are named {name}"),
                    ));
                }
            }
        }
        Ok(None)
    }

    /// Like [`Table::column`], and it is an error if there is none.
    pub fn require(&self, names: &[&str]) -> Result<usize> {
        let reason = || {
            format!(
                "the table needs a column named {}, but its header is {:?}",
                names.join(" or "),
                self.header
            )
        };
        self.column(names)?.ok_or_else(|| Error::content(&self.path, None, reason()))
    }

    /// A cell that must not be empty.
    pub fn filled<'a>(&self, row: &'a Record, column: usize) -> Result<&'a str> {
        match row.cells[column].as_str() {
            cell if cell.trim().is_empty() => {
                Err(self.error(row, format!("{} is empty", self.header[column])))
            }
            cell => Ok(cell),
        }
    }

    /// An error that names the file and the row's line.
    pub fn error(&self, row: &Record, reason: impl ToString) -> Error {
        Error::content(&self.path, Some(row.line), reason)
    }
}

impl Record {
    pub(super) fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.trim().is_empty())
    }
}

/// Refuses a table whose empty cells would take far more memory than its file.
pub(super) fn check_density(
    path: &Path,
    row_count: usize,
    column_count: usize,
    value_count: usize,
) -> Result<()> {
    let max_cell_count = MAX_SPARSE_CELL_COUNT.max(MAX_CELLS_PER_VALUE * value_count);
    if row_count.saturating_mul(column_count) > max_cell_count {
        let reason = format!(
            "the table is too sparse: {row_count} rows and {column_count} columns hold {value_count} values; give the rows the same columns"
        );
        return Err(Error::content(path, None, reason));
    }
    Ok(())
}
