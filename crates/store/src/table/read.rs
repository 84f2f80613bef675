//! Choosing the parser for a table's file.

use std::path::Path;

#[cfg(feature = "parquet")]
use super::parquet;
use super::rows::{Record, Table};
use super::{delimited, json};
use crate::text::get_extension;
use crate::{Error, Result, read_text};

impl Table {
    /// Reads a file. `expected` are some names that its header may have, which tell the header
    /// from a title.
    ///
    /// # Errors
    /// If the file cannot be read, is malformed or has no rows.
    pub fn read(path: impl AsRef<Path>, expected: &[&str]) -> Result<Self> {
        let path = path.as_ref();
        if !["parquet", "pq"].contains(&get_extension(path).as_str()) {
            return Self::parse(path, &read_text(path)?, expected);
        }
        #[cfg(feature = "parquet")]
        return parquet::read_table(path)?.check_not_empty();
        #[cfg(not(feature = "parquet"))]
        Err(Error::content(path, None, "Parquet needs the feature `parquet` of conceptology-store"))
    }

    /// Like [`Table::read`], for text that stands for the file `path`.
    pub fn parse(path: impl AsRef<Path>, text: &str, expected: &[&str]) -> Result<Self> {
        let path = path.as_ref();
        let table = match get_extension(path).as_str() {
            "csv" | "tsv" => delimited::parse_table(path, text, expected)?,
            "json" => json::parse_document(path, text)?,
            "jsonl" | "ndjson" if json::is_array(text) => json::parse_document(path, text)?,
            "jsonl" | "ndjson" => json::parse_lines(path, text)?,
            _ if json::is_json(text) => json::parse_document(path, text)?,
            _ => Self::from_lines(path, text),
        };
        table.check_not_empty()
    }

    fn from_lines(path: &Path, text: &str) -> Self {
        let to_record =
            |(line, text): (usize, &str)| Record { line, cells: vec![text.trim_end().into()] };
        let rows = (1..).zip(text.lines()).map(to_record).filter(|row| !row.is_blank());
        let is_string_column = vec![!text.lines().any(json::is_record_line)];
        Self { is_string_column, ..Self::new(path, vec!["text".into()], rows.collect()) }
    }

    fn check_not_empty(self) -> Result<Self> {
        if self.rows.is_empty() {
            return Err(Error::content(&self.path, None, "the table is empty"));
        }
        Ok(self)
    }
}
