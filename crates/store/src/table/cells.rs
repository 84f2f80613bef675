//! One cell as a text or a chat.

use serde_json::Value;

use super::chat::{Chat, TextRecord, is_chat_like};
use super::json::is_record_line;
use super::literal::parse_nested_cell;
use super::rows::{Location, Record, Table};
use crate::{Error, Result};

impl Table {
    /// A cell as a chat if it holds messages, as JSON or as a Python literal, and otherwise as text.
    ///
    /// # Errors
    /// If the cell is empty, holds an invalid chat, or holds any other list or object. A string in
    /// a JSON or Parquet file is text, even if it spells a list or an object.
    pub fn read_cell(&self, row: &Record, column: usize) -> Result<TextRecord> {
        let cell = self.filled(row, column)?;
        parse_cell(cell, self.is_string_column[column]).map_err(|reason| {
            self.error(row, format!("column {:?}: {reason}", self.header[column]))
        })
    }
}

impl TextRecord {
    /// Like [`Table::read_cell`], for the `line` of a text file at `location`.
    ///
    /// # Errors
    /// If `line` holds an invalid chat, or any other list or object.
    pub fn parse_line(line: &str, location: &Location) -> Result<Self> {
        parse_cell(line, !is_record_line(line))
            .map_err(|reason| Error::content(&location.path, Some(location.line), reason))
    }
}

/// `is_string` says that the file's format declares `cell` to be a string.
fn parse_cell(cell: &str, is_string: bool) -> Result<TextRecord, String> {
    match parse_nested_cell(cell) {
        Some(value) if is_chat_like(&value) || !is_string && has_role_key(&value) => {
            Chat::parse(value).map(TextRecord::Chat)
        }
        Some(_) if !is_string => Err("a list or an object must be messages, each with a role and \
            content; to run JSON as text, store it as a string in a .jsonl file"
            .into()),
        None if starts_like_chat(cell) => {
            Err("the value starts like a chat, but is not valid JSON or a Python literal".into())
        }
        _ => Ok(TextRecord::Text(cell.into())),
    }
}

fn has_role_key(value: &Value) -> bool {
    value[0].get("role").or(value[0].get("from")).is_some()
}

/// Whether `cell` opens a list of objects and has a message's key, as a truncated chat does.
fn starts_like_chat(cell: &str) -> bool {
    let keys = ["\"role\"", "'role'", "\"from\"", "'from'"];
    let first_item = cell.trim_start().strip_prefix('[').map(str::trim_start);
    first_item
        .is_some_and(|item| item.starts_with('{') && keys.iter().any(|key| item.contains(key)))
}
