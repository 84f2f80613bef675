//! A corpus as a directory of line-aligned files.

use std::io;
use std::path::{Path, PathBuf};

use super::concept::{Concept, Sentence};
use super::languages::select_languages;
use crate::{CorpusError, Error, Location, Result, TextRecord, read_lines};

const DOCUMENT_IDS_STEM: &str = "document_ids";
/// Extensions that follow the language in a file name.
const TEXT_EXTENSIONS: [&str; 3] = ["txt", "dev", "devtest"];
const NON_TEXT_EXTENSIONS: [&str; 15] = [
    "xml", "tmx", "yaml", "yml", "parquet", "md", "tsv", "csv", "json", "jsonl", "zip", "gz",
    "pdf", "ini", "db",
];
/// The empty stem is that of a hidden file.
const METADATA_STEMS: [&str; 6] = ["", DOCUMENT_IDS_STEM, "readme", "license", "licence", "source"];

/// The selected languages, and a concept for each line that is not blank in all of them.
pub(super) fn read_concepts(
    directory: &Path,
    requested: &[String],
) -> Result<(Vec<String>, Vec<Concept>)> {
    let paths =
        list_files(directory).map_err(|cause| Error::Read { path: directory.into(), cause })?;
    let (languages, language_paths): (Vec<_>, Vec<_>) =
        paths.iter().filter_map(|path| Some((parse_language(path)?, path))).unzip();
    let read_values = |index: usize| read_lines(language_paths[index]);
    let selected = select_languages(directory, &languages, requested, read_values)?;

    let ids_path = paths.iter().find(|path| has_stem(path, DOCUMENT_IDS_STEM));
    let column_paths =
        Vec::from_iter(selected.iter().map(|&index| language_paths[index]).chain(ids_path));
    let mut columns = column_paths.iter().map(read_lines).collect::<Result<Vec<_>>>()?;
    let line_count = columns[0].len();
    if let Some(index) = columns.iter().position(|lines| lines.len() != line_count) {
        let get_file_name =
            |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let cause = CorpusError::LineCount {
            first_file: get_file_name(column_paths[0]),
            first_count: line_count,
            other_file: get_file_name(column_paths[index]),
            other_count: columns[index].len(),
        };
        return Err(cause.with_path(directory));
    }
    let document_ids = match ids_path {
        Some(_) => columns.pop(),
        None => read_parent_document_ids(directory, line_count),
    };

    let has_text = |&index: &usize| columns.iter().any(|lines| !lines[index].is_empty());
    let parse_concept = |index: usize| {
        let parse_sentence = |(lines, path): (&Vec<String>, &&PathBuf)| {
            let location = Location { path: path.to_path_buf(), line: index + 1 };
            Ok(Sentence::new(TextRecord::parse_line(&lines[index], &location)?, location))
        };
        let sentences = columns.iter().zip(&column_paths).map(parse_sentence);
        let document_id = document_ids.as_ref().map(|ids| ids[index].trim());
        Ok(Concept::new(sentences.collect::<Result<_>>()?, document_id))
    };
    let concepts = (0..line_count).filter(has_text).map(parse_concept).collect::<Result<_>>()?;
    Ok((selected.iter().map(|&index| languages[index].clone()).collect(), concepts))
}

/// NTREX and FLORES store their document ids in the parent directory: NTREX as plain lines, and
/// FLORES as the first column of `metadata_dev.tsv` for the directory `dev`. A file that does not
/// have `line_count` ids belongs to another corpus.
fn read_parent_document_ids(directory: &Path, line_count: usize) -> Option<Vec<String>> {
    let directory = directory.canonicalize().ok()?;
    let metadata_stem = format!("metadata_{}", directory.file_name()?.display());
    list_files(directory.parent()?).ok()?.iter().find_map(|path| {
        let has_header = has_stem(path, &metadata_stem);
        if !has_header && !has_stem(path, DOCUMENT_IDS_STEM) {
            return None;
        }
        let lines = read_lines(path).ok()?;
        let rows = lines.get(usize::from(has_header)..).filter(|rows| rows.len() == line_count)?;
        Some(rows.iter().map(|row| row.split('\t').take(1).collect()).collect())
    })
}

fn list_files(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths: Vec<PathBuf> =
        directory.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

fn has_stem(path: &Path, expected: &str) -> bool {
    path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(expected))
}

/// The language in `eng.txt`, `newstest2019-ref.fra.txt`, `deu_Latn.devtest` or `train.en`.
fn parse_language(path: &Path) -> Option<String> {
    let is_listed =
        |part: &str, names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(part));
    let parts: Vec<&str> = path.file_name()?.to_str()?.split('.').collect();
    match parts[..] {
        [stem, _, ..] if is_listed(stem, &METADATA_STEMS) => None,
        [_, .., extension] if is_listed(extension, &NON_TEXT_EXTENSIONS) => None,
        [.., language, extension] if is_listed(extension, &TEXT_EXTENSIONS) => {
            Some(language.into())
        }
        [_, .., language] => Some(language.into()),
        _ => None,
    }
}
