//! One row of a corpus.

use crate::{Location, TextRecord};

/// One sentence in every language of a [`ParallelCorpus`](crate::ParallelCorpus).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Concept {
    /// In the order of the corpus's languages.
    pub sentences: Vec<Sentence>,
    /// The id of the source document, if the corpus records one.
    pub document_id: Option<String>,
}

/// A [`Concept`] in one language.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sentence {
    /// The trimmed text, or a chat.
    pub record: TextRecord,
    /// The file and line that `record` was read from.
    pub location: Location,
}

impl Concept {
    /// An empty `document_id` counts as absent.
    pub(super) fn new(sentences: Vec<Sentence>, document_id: Option<&str>) -> Self {
        Self { sentences, document_id: document_id.filter(|id| !id.is_empty()).map(String::from) }
    }
}

impl Sentence {
    pub(super) fn new(record: TextRecord, location: Location) -> Self {
        let record = match record {
            TextRecord::Text(text) => TextRecord::Text(text.trim().into()),
            chat => chat,
        };
        Self { record, location }
    }
}
