/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a measure or a fit is undefined for its input. Positions are counted from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("too few {what}: found {found}, need at least {needed}")]
    TooFew { what: &'static str, found: usize, needed: usize },

    #[error("{items} items are too many to compare pair by pair; sample at most {limit}")]
    TooManyItems { items: usize, limit: usize },

    #[error("{what} differ: {left} and {right}")]
    Mismatch { what: &'static str, left: usize, right: usize },

    #[error("row {row}, column {column} is {value:e}; values must be finite and within ±1e60")]
    BadEntry { row: usize, column: usize, value: f64 },

    #[error(
        "row {row} has no direction (it is zero, or zero once centred), so its cosine is undefined"
    )]
    ZeroRow { row: usize },

    #[error("found no variation in {what}")]
    NoVariance { what: &'static str },

    #[error("the matrix is not symmetric at row {row}, column {column}")]
    NotSymmetric { row: usize, column: usize },

    #[error("{what} is {value}, but must be {expected}")]
    OutOfRange { what: &'static str, value: f64, expected: &'static str },

    #[error("index {index} is out of range for {count} {what}")]
    Index { what: &'static str, index: usize, count: usize },

    #[error("the order names item {index} twice")]
    RepeatedIndex { index: usize },

    #[error("language {language:?} is given twice")]
    RepeatedLanguage { language: String },

    #[error("language {language:?} is not among {known:?}")]
    UnknownLanguage { language: String, known: Vec<String> },

    #[error(
        "the translator has a mean for each of {known:?}; select the rows' language with \
         `in_language`, or use `language_free` for centroids and erased rows"
    )]
    LanguageNeeded { known: Vec<String> },

    #[error("{reason}")]
    NotApplicable { reason: &'static str },

    #[error("{what} did not converge")]
    NoConvergence { what: &'static str },

    #[error("{} cannot be used: {reason}", path.display())]
    BadFile { path: std::path::PathBuf, reason: String },

    #[error(transparent)]
    Store(#[from] conceptology_store::Error),
}
