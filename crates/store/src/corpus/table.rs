//! A corpus as a table with a column for each language.

use serde_json::Value;

use super::concept::{Concept, Sentence};
use super::languages::select_languages;
use crate::{
    Columns, CorpusError, Layout, Record, Result, Role, Table, TextRecord, count_words,
    parse_nested_cell,
};

/// The selected languages, and a concept for each row.
pub(super) fn parse_concepts(
    table: &Table,
    requested: &[String],
    columns: &Columns,
) -> Result<(Vec<String>, Vec<Concept>)> {
    let layout = Layout::new(table, columns, &[Role::Document])?;
    let document_column = layout.find(Role::Document);
    let translations = expand_translations(table)?;
    let text_table = translations.as_ref().unwrap_or(table);
    if text_table.header.len() <= 1 {
        return Err(CorpusError::SingleColumn.with_path(&table.path));
    }
    let is_candidate = |&column: &usize| {
        translations.is_some()
            || ![Role::Document, Role::Ignore].iter().any(|&role| layout.has_role(column, role))
    };
    let candidates: Vec<usize> = (0..text_table.header.len()).filter(is_candidate).collect();
    let names: Vec<String> =
        candidates.iter().map(|&column| text_table.header[column].trim().into()).collect();
    let selected = select_languages(&table.path, &names, requested, |index| {
        Ok(text_table.rows.iter().map(|row| row.cells[candidates[index]].clone()).collect())
    })?;
    let languages = Vec::from_iter(selected.iter().map(|&index| names[index].to_lowercase()));
    let is_sentence =
        |name: &String| count_words(name) > 3 || name.ends_with(['.', '?', '!', '。']);
    if requested.is_empty() && languages.iter().any(is_sentence) {
        return Err(CorpusError::MissingHeader { first_row: names }.with_path(&table.path));
    }

    let parse_sentence = |row: &Record, column: usize| {
        let record = match row.cells[column].trim() {
            "" => TextRecord::Text(String::new()),
            _ => text_table.read_cell(row, column)?,
        };
        Ok(Sentence::new(record, text_table.locate_row(row)))
    };
    let mut concepts = Vec::with_capacity(table.rows.len());
    for (row, text_row) in table.rows.iter().zip(&text_table.rows) {
        let sentences = selected.iter().map(|&index| parse_sentence(text_row, candidates[index]));
        let document_id = document_column.map(|column| row.cells[column].as_str());
        concepts.push(Concept::new(sentences.collect::<Result<_>>()?, document_id));
    }
    Ok((languages, concepts))
}

/// Hugging Face's column `translation`, of objects from language to sentence, as a table with the
/// same rows and a column for each language.
fn expand_translations(table: &Table) -> Result<Option<Table>> {
    let Some(column) = table.column(&["translation"])? else { return Ok(None) };
    let cells: Vec<_> =
        table.rows.iter().map(|row| parse_nested_cell(&row.cells[column])).collect();
    if !cells.iter().flatten().any(Value::is_object) {
        return Ok(None);
    }
    let mut json_lines = String::new();
    for (row, cell) in table.rows.iter().zip(cells) {
        match cell {
            Some(object @ Value::Object(_)) => json_lines += &format!("{object}\n"),
            _ if row.cells[column].trim().is_empty() => json_lines += "{}\n",
            _ => return Err(table.error(row, "column translation must map languages to sentences")),
        }
    }
    let mut expanded = Table::parse(table.path.with_extension("jsonl"), &json_lines, &[])?;
    expanded.path.clone_from(&table.path);
    expanded.rows.iter_mut().zip(&table.rows).for_each(|(row, original)| row.line = original.line);
    Ok(Some(expanded))
}
