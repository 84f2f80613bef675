//! A model's files: finding them in a directory or on the hub, and reading their tensors.

mod files;
#[cfg(feature = "hub")]
mod hub;
mod location;
mod lora;
mod weights;

pub(crate) use files::{DownloadProgress, MODEL_CONFIG_FILE, WEIGHT_FILE, WEIGHT_INDEX_FILE};
pub(crate) use location::Checkpoint;
pub(crate) use lora::Adapter;
pub(crate) use weights::{StoredTensor, Weights};
