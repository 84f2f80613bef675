//! The built-in corpus, and what a corpus needs from other crates: model inputs and a split.

use std::fmt;
use std::ops::Deref;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use conceptology_geometry::Split;
use conceptology_residual::{ChatFormat, Encoded, Input, Run};
use conceptology_store::{Columns, ParallelCorpus, Sentence, Table, Texts, get_record_key};

use crate::pipeline::inputs::encode_located;

const BUILT_IN_TOPICS: [&str; 3] = [
    include_str!("../data/corpus/everyday.tsv"),
    include_str!("../data/corpus/nature.tsv"),
    include_str!("../data/corpus/society.tsv"),
];
const HELD_OUT_FRACTION: f64 = 0.3;
/// The minimum number of concepts in each part of a split.
const MIN_PART_SIZE: usize = 10;
const MIN_CONCEPT_COUNT: usize = 4 * MIN_PART_SIZE;

/// A [`ParallelCorpus`], and the format in which every model receives its chats.
#[derive(Clone, Debug, PartialEq)]
pub struct Corpus {
    /// The sentences.
    pub texts: ParallelCorpus,
    /// The default is a transcript, which any model accepts.
    pub chat_format: ChatFormat,
}

impl Corpus {
    /// The 600 model-written concepts in `examples/data/corpus`.
    pub fn load_built_in(languages: &[String]) -> Result<Self> {
        let topics = BUILT_IN_TOPICS.iter().map(|text| Table::parse("built-in.tsv", text, &[]));
        let topics = topics.collect::<Result<Vec<_>, _>>()?;
        // Interleaving the topics makes every prefix of the corpus cover all of them.
        let mut table = topics[0].clone();
        table.rows = (0..table.rows.len())
            .flat_map(|index| topics.iter().filter_map(move |topic| topic.rows.get(index).cloned()))
            .collect();
        let mut texts = ParallelCorpus::from_table(&table, languages, &Columns::default())?;
        texts.name = "built-in (model-written)".into();
        Ok(texts.into())
    }

    /// See [`ParallelCorpus::read`].
    pub fn read(path: &Path, languages: &[String], columns: &Columns) -> Result<Self> {
        Ok(ParallelCorpus::read(path, languages, columns)?.into())
    }

    /// See [`ParallelCorpus::from_texts`].
    pub fn from_texts(texts: &Texts) -> Self {
        ParallelCorpus::from_texts(texts).into()
    }

    /// Sets [`Corpus::chat_format`].
    pub fn with_chat_format(self, chat_format: ChatFormat) -> Self {
        Self { chat_format, ..self }
    }

    /// Keeps the first `concept_count` concepts.
    pub fn take_first(self, concept_count: usize) -> Result<Self> {
        Ok(Self { texts: self.texts.take_first(concept_count)?, ..self })
    }

    /// The index of every concept.
    pub fn list_concepts(&self) -> Vec<usize> {
        (0..self.count_concepts()).collect()
    }

    /// The first of `concepts` in every language, then the second, and so on. A chat is represented
    /// by its last message.
    pub fn get_texts(&self, concepts: &[usize]) -> Vec<&str> {
        self.map_sentences(concepts, |sentence| sentence.record.get_last_text())
    }

    /// The [`get_record_key`] of each sentence, in the order of [`Corpus::get_texts`].
    pub fn get_keys(&self, concepts: &[usize]) -> Vec<String> {
        self.map_sentences(concepts, |sentence| get_record_key(&sentence.record))
    }

    /// The model input of each sentence, in the order of [`Corpus::get_texts`].
    pub fn format_inputs(&self, concepts: &[usize]) -> Vec<Input> {
        self.map_sentences(concepts, |sentence| self.chat_format.format_record(&sentence.record))
    }

    /// The token ids of every sentence. This runs no model, and an error gives the file and line.
    pub fn encode_sentences(&self, run: &Run<'_>) -> Result<Vec<Encoded>> {
        let concepts = self.list_concepts();
        let locations = self.map_sentences(&concepts, |sentence| &sentence.location);
        encode_located(run, &self.format_inputs(&concepts), |index| locations.get(index).copied())
    }

    /// Holds out about 30% of the concepts, in whole documents if the corpus has document ids.
    pub fn split_concepts(&self, seed: u64) -> Result<Split> {
        let concept_count = self.count_concepts();
        ensure!(
            concept_count >= MIN_CONCEPT_COUNT,
            "at least {MIN_CONCEPT_COUNT} concepts are needed, but the corpus is {self}"
        );
        // A concept without a document id is a group of its own.
        let concepts = self.get_concepts().iter().enumerate();
        let groups = concepts.map(|(index, concept)| concept.document_id.as_ref().ok_or(index));
        Split::by_group(&Vec::from_iter(groups), HELD_OUT_FRACTION, seed)
            .ok()
            .filter(|split| split.fit.len().min(split.held_out.len()) >= MIN_PART_SIZE)
            .with_context(|| {
                format!(
                    "the {concept_count} concepts of corpus {} come from too few documents for a \
                     split with {MIN_PART_SIZE} concepts in each part; use more concepts",
                    self.name
                )
            })
    }

    fn map_sentences<'a, T>(
        &'a self,
        concepts: &[usize],
        convert: impl Fn(&'a Sentence) -> T,
    ) -> Vec<T> {
        let sentences = concepts.iter().flat_map(|&index| &self.get_concepts()[index].sentences);
        sentences.map(convert).collect()
    }
}

impl From<ParallelCorpus> for Corpus {
    fn from(texts: ParallelCorpus) -> Self {
        Self { texts, chat_format: ChatFormat::default() }
    }
}

impl Deref for Corpus {
    type Target = ParallelCorpus;

    fn deref(&self) -> &ParallelCorpus {
        &self.texts
    }
}

impl fmt::Display for Corpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.texts.fmt(f)
    }
}
