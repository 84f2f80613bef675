use std::path::PathBuf;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file cannot be used, or a result is undefined. Positions are counted from 0.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: std::io::Error },

    #[error("{} is truncated, damaged or in another format: {reason}", path.display())]
    Malformed { path: PathBuf, reason: String },

    #[error(
        "{} is not an SAE: expected sae_weights.safetensors, sae.safetensors, params.npz, \
         params.safetensors or layerN.sae.pt, or a directory that holds one",
        path.display()
    )]
    NotRecognised { path: PathBuf },

    #[error("{} holds several SAEs; name one of {found:?}", path.display())]
    Ambiguous { path: PathBuf, found: Vec<String> },

    #[error("{} sets {key} to {value}, which is not supported", path.display())]
    Unsupported { path: PathBuf, key: String, value: String },

    #[error("{} does not give {key}{advice}", path.display())]
    MissingSetting { path: PathBuf, key: String, advice: &'static str },

    #[error("{} has no tensor {name}; it holds {available:?}", path.display())]
    MissingTensor { path: PathBuf, name: String, available: Vec<String> },

    #[error("{} holds the tensor {name}, which its architecture does not use", path.display())]
    UnusedTensor { path: PathBuf, name: String },

    #[error("{name} in {} has shape {found:?}, not {expected:?}", path.display())]
    TensorShape { path: PathBuf, name: String, found: Vec<usize>, expected: Vec<usize> },

    #[error("too few {what}: found {found}, need at least {needed}")]
    TooFew { what: &'static str, found: usize, needed: usize },

    #[error("{what} differ: {left} and {right}")]
    Mismatch { what: &'static str, left: usize, right: usize },

    #[error("row {row}, column {column} is {value:e}; values must be finite and within ±1e12")]
    BadEntry { row: usize, column: usize, value: f64 },

    #[error("{what} is {value}, but must be {expected}")]
    OutOfRange { what: &'static str, value: f64, expected: &'static str },

    #[error("feature index {index} is out of range for {count} features")]
    NoSuchFeature { index: usize, count: usize },

    #[error("found no variation in {what}")]
    NoVariance { what: &'static str },

    #[error("{what} overflowed f32")]
    Overflow { what: &'static str },

    #[error("{reason}")]
    NotApplicable { reason: &'static str },

    #[error("the directions could not be mapped: {cause}")]
    Map { cause: Box<dyn std::error::Error + Send + Sync> },

    #[error(transparent)]
    Store(#[from] conceptology_store::Error),
}
