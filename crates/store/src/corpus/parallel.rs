//! A corpus from any source, without its incomplete and duplicate rows.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use super::concept::{Concept, Sentence};
use super::languages::DEFAULT_LANGUAGES;
use super::{directory, table};
use crate::{Columns, Error, Location, Result, Table, TextRecord, Texts, get_record_key};

/// The same sentences in several languages.
///
/// A row that lacks a translation, or repeats an earlier sentence of the same language, is dropped
/// in every language. So the rows stay aligned, and no split has a sentence on both sides.
///
/// ```
/// use conceptology_store::{Columns, ParallelCorpus};
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("corpus.csv");
/// std::fs::write(&path, "id,en,fr\n1,It rains.,Il pleut.\n2,It snows.,\n")?;
/// let corpus = ParallelCorpus::read(&path, &[], &Columns::default())?;
/// assert_eq!(corpus.get_languages(), ["en", "fr"]);
/// assert_eq!(corpus.get_all_texts(), ["It rains.", "Il pleut."]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct ParallelCorpus {
    /// The name in messages, which is initially the path.
    pub name: String,
    languages: Vec<String>,
    concepts: Vec<Concept>,
    /// The number of incomplete or duplicate rows.
    dropped_count: usize,
    /// The number of concepts before [`ParallelCorpus::take_first`].
    available_count: usize,
}

impl ParallelCorpus {
    /// Reads a directory of line-aligned files, as NTREX, FLORES and OPUS distribute them, or a
    /// [`Table`] with a column for each language. If `languages` is empty, this selects English,
    /// French, Spanish and German if all four are present, and otherwise every language.
    ///
    /// # Errors
    /// If a file is missing or malformed, and in the cases of [`CorpusError`](crate::CorpusError).
    pub fn read(path: impl AsRef<Path>, languages: &[String], columns: &Columns) -> Result<Self> {
        let path = path.as_ref();
        if path.is_dir() {
            let (languages, concepts) = directory::read_concepts(path, languages)?;
            return Ok(Self::new(path, languages, concepts));
        }
        let header_names =
            Vec::from_iter(languages.iter().map(String::as_str).chain(DEFAULT_LANGUAGES));
        Self::from_table(&Table::read(path, &header_names)?, languages, columns)
    }

    /// Like [`ParallelCorpus::read`], for a table in memory.
    ///
    /// # Errors
    /// If a cell is malformed, and in the cases of [`CorpusError`](crate::CorpusError).
    pub fn from_table(table: &Table, languages: &[String], columns: &Columns) -> Result<Self> {
        let (languages, concepts) = table::parse_concepts(table, languages, columns)?;
        Ok(Self::new(&table.path, languages, concepts))
    }

    /// A corpus of one language, named `text`.
    pub fn from_texts(texts: &Texts) -> Self {
        let build_concept = |(record, location): (&TextRecord, &Location)| {
            Concept::new(vec![Sentence::new(record.clone(), location.clone())], None)
        };
        let concepts = texts.records.iter().zip(&texts.locations).map(build_concept).collect();
        Self::new(&texts.path, vec!["text".into()], concepts)
    }

    fn new(path: &Path, languages: Vec<String>, mut concepts: Vec<Concept>) -> Self {
        let (row_count, mut seen_keys) = (concepts.len(), HashSet::new());
        concepts.retain(|concept| {
            let keys = concept.sentences.iter().map(|sentence| get_record_key(&sentence.record));
            let language_keys = Vec::from_iter(keys.enumerate());
            let is_usable =
                language_keys.iter().all(|key| !key.1.is_empty() && !seen_keys.contains(key));
            if is_usable {
                seen_keys.extend(language_keys);
            }
            is_usable
        });
        Self {
            name: path.display().to_string(),
            languages,
            dropped_count: row_count - concepts.len(),
            available_count: concepts.len(),
            concepts,
        }
    }

    /// Keeps the first `concept_count` concepts.
    ///
    /// # Errors
    /// If the corpus has fewer.
    pub fn take_first(mut self, concept_count: usize) -> Result<Self> {
        if concept_count > self.concepts.len() {
            return Err(Error::ConceptCount { requested: concept_count, corpus: self.to_string() });
        }
        self.concepts.truncate(concept_count);
        Ok(self)
    }

    /// The concepts, in the order of the file.
    pub fn get_concepts(&self) -> &[Concept] {
        &self.concepts
    }

    /// The number of concepts.
    pub fn count_concepts(&self) -> usize {
        self.concepts.len()
    }

    /// The languages, in the order of each concept's sentences.
    pub fn get_languages(&self) -> &[String] {
        &self.languages
    }

    /// The first concept in every language, then the second, and so on. A chat is represented by
    /// its last message.
    pub fn get_all_texts(&self) -> Vec<&str> {
        let sentences = self.concepts.iter().flat_map(|concept| &concept.sentences);
        sentences.map(|sentence| sentence.record.get_last_text()).collect()
    }

    /// Whether any concept has a document id.
    pub fn has_documents(&self) -> bool {
        self.concepts.iter().any(|concept| concept.document_id.is_some())
    }
}

impl fmt::Display for ParallelCorpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, available_count, dropped_count, .. } = self;
        let (concept_count, languages) = (self.concepts.len(), self.languages.join(", "));
        write!(f, "{name}: {concept_count} of {available_count} concepts in {languages}")?;
        if *dropped_count > 0 {
            write!(f, " ({dropped_count} incomplete or repeated rows left out)")?;
        }
        Ok(())
    }
}
