use std::path::{Path, PathBuf};

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },

    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: std::io::Error },

    #[error("{} is damaged or in another format: {reason}", path.display())]
    Malformed { path: PathBuf, reason: String },

    #[error("{} has format version {found}; this release reads up to {supported}", path.display())]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },

    #[error("{} holds {found:?}, not {expected:?}", path.display())]
    WrongKind { path: PathBuf, expected: String, found: String },

    #[error("no matrix is named {name:?}; the names are {available:?}")]
    MissingMatrix { name: String, available: Vec<String> },

    #[error("matrix {name:?} has {rows} rows, but {labels} labels")]
    LabelCount { name: String, labels: usize, rows: usize },

    #[error("{}{}: {reason}", path.display(), line.map_or(String::new(), |line| format!(", line {line}")))]
    Content { path: PathBuf, line: Option<usize>, reason: String },

    #[error("the stored value was made for {what} {recorded}, not {found}")]
    Mismatch { what: &'static str, recorded: String, found: String },

    #[error("the provenance does not record the {what}, so that cannot be checked")]
    Unrecorded { what: &'static str },

    #[error("corpus {}: {cause}", path.display())]
    Corpus { path: PathBuf, cause: CorpusError },

    #[error("{requested} concepts were requested, but the corpus is {corpus}")]
    ConceptCount { requested: usize, corpus: String },

    #[error("{}: {cause}", path.display())]
    Labels { path: PathBuf, cause: LabelError },
}

/// Why a directory or table is not a valid [`ParallelCorpus`](crate::ParallelCorpus).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum CorpusError {
    #[error("language {requested:?} is not among {available:?}")]
    UnknownLanguage { requested: String, available: Vec<String> },

    #[error("language {requested:?} matches both {:?} and {:?}", matches[0], matches[1])]
    AmbiguousLanguage { requested: String, matches: [String; 2] },

    #[error("at least 2 languages are needed, not {languages:?}")]
    TooFewLanguages { languages: Vec<String> },

    #[error("a language appears twice in {languages:?}")]
    DuplicateLanguage { languages: Vec<String> },

    #[error(
        "the files are of unequal length: {first_file} has {first_count} lines and {other_file} \
         has {other_count}, excluding trailing blank lines"
    )]
    LineCount { first_file: String, first_count: usize, other_file: String, other_count: usize },

    #[error(
        "a corpus must be a directory, or a table with a column for each language; for one \
         language, use --texts"
    )]
    SingleColumn,

    #[error("the first row, {first_row:?}, looks like sentences; add a header of language names")]
    MissingHeader { first_row: Vec<String> },
}

impl CorpusError {
    pub(crate) fn with_path(self, path: &Path) -> Error {
        Error::Corpus { path: path.into(), cause: self }
    }
}

/// Why texts and their labels are not valid [`LabelledTexts`](crate::LabelledTexts).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum LabelError {
    #[error("the table must have two labels, but has {labels:?}")]
    ClassCount { labels: Vec<String> },

    #[error("the labels {first:?} and {second:?} both mean true")]
    BothTrue { first: String, second: String },

    #[error("`{parameter}` has {found} values for {expected} texts")]
    Length { parameter: &'static str, expected: usize, found: usize },

    #[error(
        "a probe for {name} needs {expected} texts of each class, but one has {found}, not \
         counting repeats"
    )]
    TooFewTexts { name: String, expected: usize, found: usize },

    #[error(
        "a probe for {name} must be tested on {expected} texts of each class that the translator \
         is not fit on, but one class has {found}"
    )]
    TooFewTestTexts { name: String, expected: usize, found: usize },
}

impl Error {
    pub(crate) fn read(path: &Path, cause: std::io::Error) -> Self {
        Self::Read { path: path.into(), cause }
    }

    pub(crate) fn content(path: &Path, line: Option<usize>, reason: impl ToString) -> Self {
        Self::Content { path: path.into(), line, reason: reason.to_string() }
    }

    pub(crate) fn malformed(path: &Path, reason: impl ToString) -> Self {
        Self::Malformed { path: path.into(), reason: reason.to_string() }
    }
}
