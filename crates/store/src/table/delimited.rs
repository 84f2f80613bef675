//! CSV and TSV, as spreadsheets and people write them.

use std::collections::BTreeMap;
use std::path::Path;

use super::names::is_named;
use super::rows::{Record, Table, check_density};
use crate::text::get_extension;
use crate::{Error, Result};

/// The delimiter and the header are looked for in this many rows.
const SAMPLE_ROW_COUNT: usize = 40;

/// The rows that are not blank, with their cells trimmed, and the delimiter.
pub(crate) fn parse_records(
    path: &Path,
    text: &str,
    expected: &[&str],
) -> Result<(Vec<Record>, u8)> {
    let default_delimiter = if get_extension(path) == "tsv" { b'\t' } else { b',' };
    // Excel writes semicolons in many countries. Commas occur in text, so they lose a tie.
    let agreement = |&delimiter: &u8| {
        let sample: Vec<_> = split_records(text, delimiter, true).take(SAMPLE_ROW_COUNT).collect();
        let (width, count) = find_modal_width(&sample);
        (width > 1 && 2 * count > sample.len()).then_some((
            (sample.iter().any(|record| has_any_name(record, expected)), count),
            delimiter,
        ))
    };
    let best = b",;\t".iter().filter_map(agreement).max_by_key(|&(evidence, _)| evidence);
    let delimiter = best
        .filter(|_| default_delimiter == b',')
        .map_or(default_delimiter, |(_, delimiter)| delimiter);

    // In TSV a quotation mark is usually text: sentences open with one and never close it.
    let is_quoted = are_quotes_balanced(text, delimiter);
    let protects = |span: &str| span.contains('\n') != span.contains('\t');
    let is_needed = || text.contains("\"\"") || text.split('"').skip(1).step_by(2).any(protects);
    let quoting = delimiter != b'\t' || is_quoted && (text.starts_with('"') || is_needed());
    let records: Vec<_> = split_records(text, delimiter, quoting).collect();
    match records
        .iter()
        .find(|record| !is_quoted && record.cells.iter().any(|cell| cell.contains('\n')))
    {
        Some(record) => Err(Error::content(
            path,
            Some(record.line),
            "a quotation mark is not closed, here or on a later line",
        )),
        None => Ok((records, delimiter)),
    }
}

/// The rows under the header, which is the first row with an `expected` name or else the first of
/// full width.
pub(super) fn parse_table(path: &Path, text: &str, expected: &[&str]) -> Result<Table> {
    let (mut records, _) = parse_records(path, text, expected)?;
    let Some(header_index) = find_header(&records, expected) else {
        return Ok(Table::new(path, Vec::new(), Vec::new()));
    };
    check_title(path, &records, header_index)?;
    if records[header_index].cells.len() == 1 {
        check_no_quoted_empty_row(path, text, &records[header_index..])?;
    }
    let mut rows = records.split_off(header_index + 1);
    let header = records.swap_remove(header_index).cells;
    // Concatenated files repeat their header.
    rows.retain(|row| header.len() == 1 || row.cells != header);
    let value_count = rows.iter().map(|row| row.cells.len()).sum();
    check_density(path, rows.len(), header.len(), value_count)?;
    for row in &mut rows {
        if row.cells.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let reason = format!(
                "the row has {} cells, but the header has {}; quote text that holds the delimiter",
                row.cells.len(),
                header.len()
            );
            return Err(Error::content(path, Some(row.line), reason));
        }
        row.cells.resize(header.len(), String::new());
    }
    Ok(Table::new(path, header, rows))
}

fn find_header(records: &[Record], expected: &[&str]) -> Option<usize> {
    let sample = &records[..records.len().min(SAMPLE_ROW_COUNT)];
    let width = find_modal_width(sample).0;
    let is_full = |row: &Record| row.cells.len() >= width && count_filled(row) >= width.min(2);
    let named = sample.iter().take(10).position(|record| has_any_name(record, expected));
    named.or_else(|| sample.iter().position(is_full))
}

/// The rows above the header are dropped as a title, so none of them may look like a record. A
/// title is narrower than the header, or a blank line sets it apart from the table.
fn check_title(path: &Path, records: &[Record], header_index: usize) -> Result<()> {
    let (title, header) = (&records[..header_index], &records[header_index]);
    let is_set_apart = title.last().is_some_and(|last| last.line + 1 < header.line)
        && records.get(header_index + 1).is_some_and(|first| first.line == header.line + 1);
    let is_narrower = |row: &Record| {
        row.cells.len() < header.cells.len() || count_filled(row) < count_filled(header).min(2)
    };
    let is_comment =
        |row: &Record| row.cells[0].starts_with('#') || row.cells[0].starts_with("sep=");
    match title.iter().find(|row| !is_set_apart && !is_narrower(row) && !is_comment(row)) {
        Some(row) => {
            let reason = format!(
                "the row could be a record or a title, as line {} looks like the header; put the header first",
                header.line
            );
            Err(Error::content(path, Some(row.line), reason))
        }
        None => Ok(()),
    }
}

/// CSV writers spell an empty value in a table of one column as `""`, which is no blank line.
fn check_no_quoted_empty_row(path: &Path, text: &str, records: &[Record]) -> Result<()> {
    for (line, _) in (1..).zip(text.lines()).filter(|(_, text)| *text == "\"\"") {
        let preceding = records[..records.partition_point(|record| record.line <= line)].last();
        let get_last_line = |record: &Record| record.line + record.cells[0].matches('\n').count();
        if preceding.is_some_and(|record| get_last_line(record) < line) {
            return Err(Error::content(path, Some(line), "the row's only cell is empty"));
        }
    }
    Ok(())
}

fn count_filled(record: &Record) -> usize {
    record.cells.iter().filter(|cell| !cell.is_empty()).count()
}

fn has_any_name(record: &Record, names: &[&str]) -> bool {
    record.cells.iter().any(|cell| names.iter().any(|name| is_named(cell, name)))
}

fn split_records(text: &str, delimiter: u8, quoting: bool) -> impl Iterator<Item = Record> {
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).quoting(quoting).flexible(true).has_headers(false);
    // Reading valid text from memory, with rows of any length, cannot fail.
    let records = reader.from_reader(text.as_bytes()).into_records().flatten().map(move |record| {
        let start = record.position().cloned().unwrap_or_else(csv::Position::new);
        let blank_lines = text.as_bytes()[start.byte() as usize..]
            .iter()
            .take_while(|&&byte| byte == b'\n')
            .count();
        Record {
            line: start.line() as usize + blank_lines,
            cells: record.iter().map(|cell| cell.trim().into()).collect(),
        }
    });
    records.filter(|record| !record.is_blank())
}

/// The commonest number of cells, and how many rows have it.
fn find_modal_width(records: &[Record]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    records.iter().for_each(|record| *counts.entry(record.cells.len()).or_insert(0) += 1);
    let first = records.first().map_or(0, |record| record.cells.len());
    counts
        .into_iter()
        .max_by_key(|&(width, count)| (count, width == first && width > 1))
        .unwrap_or_default()
}

/// Whether every quotation mark opens a cell, closes one, or is doubled inside one.
fn are_quotes_balanced(text: &str, delimiter: u8) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| [delimiter, b'\n'].contains(byte));
    let parts: Vec<&[u8]> = text.as_bytes().split(|&byte| byte == b'"').collect();
    let is_outside = |(index, part): (usize, &&[u8])| {
        (index == 0 || is_edge(part.first())) && (index + 1 == parts.len() || is_edge(part.last()))
    };
    parts.len() % 2 == 1 && parts.iter().enumerate().step_by(2).all(is_outside)
}
