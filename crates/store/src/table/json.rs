//! JSON and JSON Lines as rows.

use std::collections::HashMap;
use std::path::Path;

use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::chat::{is_chat_like, is_message_like};
use super::rows::check_density;
use super::unique_keys::parse_json;
use super::{PROMPT_ROLES, Record, Role, Table, is_named, parse_nested_cell};
use crate::{Error, Result};

const MAX_COLUMN_COUNT: usize = 1000;

/// An array, an object that wraps one array of objects, an object of columns, one record, or JSON
/// Lines.
pub(super) fn parse_document(path: &Path, text: &str) -> Result<Table> {
    let value = match parse_json(text) {
        Ok(value) => value,
        Err(_) if is_json_lines(text) => return parse_lines(path, text),
        Err(error) => return Err(Error::content(path, None, error)),
    };
    match value {
        Value::Object(fields) => parse_object(path, fields),
        Value::Array(items) if !items.iter().all(is_message_like) || items.is_empty() => {
            build_table(path, (1..).zip(items).map(Ok))
        }
        record => build_table(path, [Ok((1, record))]),
    }
}

pub(super) fn parse_lines(path: &Path, text: &str) -> Result<Table> {
    let parse_line = |(line, text): (usize, &str)| {
        Ok((line, parse_json(text).map_err(|error| Error::content(path, Some(line), error))?))
    };
    let lines = (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty());
    build_table(path, lines.map(parse_line))
}

/// Whether a file with no telling extension holds JSON rather than lines of text.
pub(super) fn is_json(text: &str) -> bool {
    let is_document = |text: &str| serde_json::from_str(text).is_ok_and(|value| holds_text(&value));
    let mut lines = text.lines().filter(|line| !line.trim().is_empty());
    is_document(text) || lines.all(is_document)
}

/// Whether a line of a text file spells a record, unlike `[1, 2]` or `{}`.
pub(super) fn is_record_line(line: &str) -> bool {
    parse_nested_cell(line).is_some_and(|value| holds_text(&value))
}

fn holds_text(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => items.iter().any(|item| item.is_string() || holds_text(item)),
        _ => false,
    }
}

/// Whether all of `text` is one JSON array.
pub(super) fn is_array(text: &str) -> bool {
    text.trim_start().starts_with('[') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn is_json_lines(text: &str) -> bool {
    let first_line = text.lines().find(|line| !line.trim().is_empty());
    first_line.is_none_or(|line| parse_json(line).is_ok())
}

fn parse_object(path: &Path, mut fields: Map<String, Value>) -> Result<Table> {
    let is_record = fields.iter().any(|(name, value)| {
        is_content_name(name) && (is_chat_like(value) || name == "messages" && value[0].is_object())
    });
    let row_arrays: Vec<&String> =
        fields.iter().filter(|(_, value)| value[0].is_object()).map(|(name, _)| name).collect();
    let shared_content = fields.iter().find(|(name, value)| {
        is_content_name(name) && value.as_str().is_some_and(|text| !text.is_empty())
    });
    match (&row_arrays[..], shared_content) {
        _ if is_record => build_table(path, [Ok((1, Value::Object(fields)))]),
        ([_], Some((name, _))) => {
            let reason = format!("field {name:?} is outside the rows; put it in each row");
            Err(Error::content(path, None, reason))
        }
        (&[name], None) => {
            let name = name.clone();
            let rows = fields.shift_remove(&name).and_then(into_column).unwrap_or_default();
            build_table(path, (1..).zip(rows).map(Ok))
        }
        ([], None) if fields.values().any(is_column) => transpose_columns(path, fields),
        ([], _) => build_table(path, [Ok((1, Value::Object(fields)))]),
        _ => Err(describe_shape(path)),
    }
}

fn is_content_name(name: &str) -> bool {
    let roles = PROMPT_ROLES.iter().chain(&[Role::Text, Role::Positive, Role::Negative]);
    roles.flat_map(|role| role.get_column_names()).any(|known| is_named(name, known))
}

/// An array, or the object from row index to value that pandas' `to_json` writes.
fn is_column(value: &Value) -> bool {
    let is_indexed = |cells: &Map<String, Value>| {
        !cells.is_empty() && cells.keys().all(|key| key.parse::<usize>().is_ok())
    };
    value.is_array() || value.as_object().is_some_and(is_indexed)
}

fn into_column(value: Value) -> Option<Vec<Value>> {
    match value {
        Value::Array(cells) => Some(cells),
        Value::Object(cells) => Some(cells.into_values().collect()),
        _ => None,
    }
}

fn transpose_columns(path: &Path, mut fields: Map<String, Value>) -> Result<Table> {
    fields.retain(|_, value| is_column(value));
    let indices: Vec<_> = fields.values().filter_map(Value::as_object).collect();
    if indices.windows(2).any(|pair| !pair[0].keys().eq(pair[1].keys())) {
        return Err(describe_shape(path));
    }
    let mut table = Table::new(path, Vec::new(), Vec::new());
    for (name, value) in fields {
        let cells = into_column(value).unwrap_or_default();
        if table.header.is_empty() {
            table.rows = (1..=cells.len()).map(|line| Record { line, cells: Vec::new() }).collect();
        } else if cells.len() != table.rows.len() {
            return Err(describe_shape(path));
        }
        table.header.push(name);
        table.is_string_column.push(!cells.iter().any(is_nested));
        table.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.cells.push(into_cell(cell)));
    }
    Ok(table)
}

fn describe_shape(path: &Path) -> Error {
    Error::content(path, None, "the file must hold one array of rows, or columns of equal length")
}

/// A row for each item and its line. A bare string is the column `text`, and a bare list the column
/// `messages`.
pub(super) fn build_table(
    path: &Path,
    items: impl IntoIterator<Item = Result<(usize, Value)>>,
) -> Result<Table> {
    let mut table = Table::new(path, Vec::new(), Vec::new());
    let mut column_indices = HashMap::new();
    // Rows stay sparse until the table is known to be dense enough to hold.
    let mut sparse_rows = Vec::new();
    for item in items {
        let (line, value) = item?;
        let fields = match value {
            Value::Object(fields) => fields.into_iter().collect(),
            Value::Array(_) => vec![("messages".to_owned(), value)],
            _ => vec![("text".to_owned(), value)],
        };
        let mut cells: Vec<(usize, String)> = Vec::with_capacity(fields.len());
        for (name, value) in fields {
            let column_count = table.header.len();
            let column = *column_indices.entry(name.trim().to_lowercase()).or_insert(column_count);
            if column == MAX_COLUMN_COUNT {
                let reason = format!("the table has over {MAX_COLUMN_COUNT} columns");
                return Err(Error::content(path, Some(line), reason));
            } else if column == column_count {
                table.header.push(name);
                table.is_string_column.push(true);
            } else if cells.iter().any(|(other, _)| *other == column) {
                let reason = format!("key {name:?} appears twice, in different letter case");
                return Err(Error::content(path, Some(line), reason));
            }
            table.is_string_column[column] &= !is_nested(&value);
            cells.push((column, into_cell(value)));
        }
        sparse_rows.push((line, cells));
    }
    let value_count = sparse_rows.iter().map(|(_, cells)| cells.len()).sum();
    check_density(path, sparse_rows.len(), table.header.len(), value_count)?;
    for (line, sparse_cells) in sparse_rows {
        let mut cells = vec![String::new(); table.header.len()];
        sparse_cells.into_iter().for_each(|(column, cell)| cells[column] = cell);
        table.rows.push(Record { line, cells });
    }
    Ok(table)
}

fn is_nested(value: &Value) -> bool {
    value.is_array() || value.is_object()
}

fn into_cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}
