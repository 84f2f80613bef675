use std::path::{Path, PathBuf};

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a steering vector could not be built, applied or stored.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error(
        "a contrast needs rows on both sides, but has {positive} positive and {negative} negative"
    )]
    EmptyContrast { positive: usize, negative: usize },

    #[error("{what} has width {found}, but width {expected} is needed")]
    Width { what: &'static str, expected: usize, found: usize },

    #[error("{what} holds NaN or infinity")]
    NotFinite { what: &'static str },

    #[error("the steering vector is zero, so it has no direction")]
    ZeroVector,

    #[error("a paired contrast has {positive} positive rows but {negative} negative")]
    Unpaired { positive: usize, negative: usize },

    #[error("the steering vector records no block")]
    NoBlock,

    #[error("the steering vector belongs elsewhere: {0}")]
    Misplaced(conceptology_store::Error),

    #[error("llama.cpp cannot {what}")]
    NotExportable { what: String },

    #[error("invalid use of an intervention: {reason}")]
    Intervention { reason: String },

    #[error("the tokens do not suit the injection: {reason}")]
    Tokens { reason: String },

    #[error("unknown {what} {found:?}; expected {}", expected.join(" or "))]
    UnknownName { what: &'static str, found: String, expected: &'static [&'static str] },

    #[error("cannot use {}: {reason}", path.display())]
    File { path: PathBuf, reason: String },

    #[error(transparent)]
    Store(#[from] conceptology_store::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, reason: impl ToString) -> Self {
        Self::File { path: path.into(), reason: reason.to_string() }
    }
}

pub(crate) fn check_width(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Width { what, expected, found }) }
}

/// Injection computes in f32, so each value must be finite in f32.
pub(crate) fn check_finite<'a>(
    what: &'static str,
    values: impl IntoIterator<Item = &'a f64>,
) -> Result<()> {
    let is_finite = values.into_iter().all(|&value| (value as f32).is_finite());
    if is_finite { Ok(()) } else { Err(Error::NotFinite { what }) }
}
