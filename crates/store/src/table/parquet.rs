//! Parquet files as rows.

use std::fs::File;
use std::path::Path;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use serde_json::{Value, json};

use super::{Table, json};
use crate::text::MAX_TEXT_BYTES;
use crate::{Error, Result};

pub(super) fn read_table(path: &Path) -> Result<Table> {
    // The record reader panics on some damaged files and unsupported types.
    std::panic::catch_unwind(|| read_rows(path)).unwrap_or_else(|_| {
        Err(Error::malformed(path, "the Parquet reader cannot decode the file"))
    })
}

fn read_rows(path: &Path) -> Result<Table> {
    let file = File::open(path).map_err(|cause| Error::read(path, cause))?;
    let reader = SerializedFileReader::new(file).map_err(|error| Error::malformed(path, error))?;
    let rows = reader.get_row_iter(None).map_err(|error| Error::malformed(path, error))?;
    let mut byte_count = 0;
    let convert_row = |(number, row): (usize, parquet::errors::Result<Row>)| {
        let row = row.map_err(|error| Error::malformed(path, error))?;
        let convert_column = |(name, field): (&String, &Field)| {
            (name.clone(), convert_field(field, &mut byte_count))
        };
        let record: Value = row.get_column_iter().map(convert_column).collect();
        if byte_count > MAX_TEXT_BYTES {
            return Err(Error::content(path, None, "the table decodes to over 4 GiB; split it"));
        }
        Ok((number, record))
    };
    json::build_table(path, (1..).zip(rows).map(convert_row))
}

/// Adds the size of the result to `byte_count`.
fn convert_field(field: &Field, byte_count: &mut u64) -> Value {
    let value = match field {
        Field::Group(group) => {
            // A struct has the keys of every row, and null for those that this row lacks.
            let fields = group.get_column_iter().filter(|(_, field)| **field != Field::Null);
            fields.map(|(name, field)| (name.clone(), convert_field(field, byte_count))).collect()
        }
        Field::ListInternal(list) => {
            list.elements().iter().map(|field| convert_field(field, byte_count)).collect()
        }
        // Binary data is nested, so that it is never taken for text.
        Field::Bytes(bytes) => match bytes.as_utf8() {
            Ok(text) => text.into(),
            Err(_) => json!({"byte_count": bytes.len()}),
        },
        other => other.to_json_value(),
    };
    *byte_count += (size_of::<String>() + value.as_str().map_or(0, str::len)) as u64;
    value
}
