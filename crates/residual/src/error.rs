use std::path::{Path, PathBuf};

use crate::site::Site;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error that a hook may return.
pub type HookError = Box<dyn std::error::Error + Send + Sync>;

/// Why a model could not be loaded or run. Texts are indexed from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("model {name:?} was not found: {reason}")]
    UnknownModel { name: String, reason: String },

    #[error(
        "the hub refused access: model {name:?} is gated, private or does not exist \
         (check the name, accept its licence on huggingface.co and set HF_TOKEN)"
    )]
    GatedModel { name: String },

    #[error("cannot download {file} of {name:?}: {reason}")]
    Download { name: String, file: String, reason: String },

    #[error("model {name:?} has no {file}")]
    MissingFile { name: String, file: String },

    #[error("cannot use {}: {reason}", path.display())]
    BadFile { path: PathBuf, reason: String },

    #[error(
        "architecture {model_type:?} is not supported; the supported architectures are {supported}"
    )]
    UnsupportedArchitecture { model_type: String, supported: String },

    #[error("{file} sets {setting} to {value}, which is not supported")]
    UnsupportedSetting { file: String, setting: String, value: String },

    #[error("{file} is invalid: {reason}")]
    InvalidConfig { file: String, reason: String },

    #[error("the checkpoint has no tensor {name}")]
    MissingTensor { name: String },

    #[error("tensor {name} has shape {found:?}, but config.json implies {expected:?}")]
    TensorShape { name: String, expected: Vec<usize>, found: Vec<usize> },

    #[error("tensor {name} has dtype {dtype}; only f32, f16 and bf16 are supported")]
    TensorType { name: String, dtype: String },

    #[error("unknown {what} {found:?}; expected {expected}")]
    UnknownName { what: &'static str, found: String, expected: &'static str },

    #[error("device {device} is not available: {reason}")]
    DeviceUnavailable { device: String, reason: String },

    #[error("block {block} is out of range: {model} has blocks 0 to {}", blocks - 1)]
    BlockOutOfRange { model: String, block: usize, blocks: usize },

    #[error("{site} is not among those that were read: {available}")]
    NotRead { site: Site, available: String },

    #[error("{model} cannot predict tokens: {reason}")]
    NoLogits { model: String, reason: &'static str },

    #[error("cannot use the chat template of {model}: {reason}")]
    ChatTemplate { model: String, reason: String },

    #[error("cannot encode chat {index} for {model}: {reason}")]
    InvalidChat { model: String, index: usize, reason: String },

    #[error("{what} must be {expected}, but is {found}")]
    InvalidArgument { what: &'static str, expected: String, found: String },

    #[error("cannot merge the shards: {reason}")]
    Shards { reason: String },

    #[error("cannot tokenize: {reason}")]
    Tokenize { reason: String },

    #[error("text {index} ({excerpt:?}) has no tokens")]
    EmptyText { index: usize, excerpt: String },

    #[error("the text {excerpt:?} takes {tokens} tokens, but the context of {model} is {context}")]
    TextTooLong { model: String, index: usize, excerpt: String, tokens: usize, context: usize },

    #[error("the tokenizer produced id {id}, but the model's vocabulary has {vocabulary} entries")]
    TokenOutOfRange { id: u32, vocabulary: usize },

    #[error("the hook at {site} failed: {cause}")]
    Hook { site: Site, cause: HookError },

    #[error("text {index} gave NaN or infinity at {site}")]
    NotFinite { index: usize, site: Site },

    #[error("text {index} has only attention sinks at {site}, so there is nothing to pool")]
    OnlySinks { index: usize, site: Site },

    #[error("cannot start worker threads: {reason}")]
    Threads { reason: String },

    #[error(transparent)]
    Store(#[from] conceptology_store::Error),
}

impl Error {
    pub(crate) fn bad_file(path: &Path, reason: impl ToString) -> Self {
        Self::BadFile { path: path.into(), reason: reason.to_string() }
    }

    pub(crate) fn invalid_argument(
        what: &'static str,
        expected: impl ToString,
        found: impl ToString,
    ) -> Self {
        Self::InvalidArgument { what, expected: expected.to_string(), found: found.to_string() }
    }

    /// `choices` lists the valid names of the enum that `what` describes.
    pub(crate) fn unknown_name(what: &'static str, name: &str, choices: &'static str) -> Self {
        Self::UnknownName { what, found: name.into(), expected: choices }
    }

    /// The index of the text that caused the error, if one did.
    pub fn text(&self) -> Option<usize> {
        match *self {
            Self::EmptyText { index, .. }
            | Self::InvalidChat { index, .. }
            | Self::TextTooLong { index, .. }
            | Self::NotFinite { index, .. }
            | Self::OnlySinks { index, .. } => Some(index),
            _ => None,
        }
    }
}
