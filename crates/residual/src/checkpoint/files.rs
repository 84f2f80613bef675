//! The file names of a checkpoint, and the callback that reports their download.

use std::sync::Arc;

pub(crate) const MODEL_CONFIG_FILE: &str = "config.json";
pub(crate) const WEIGHT_FILE: &str = "model.safetensors";
pub(crate) const WEIGHT_INDEX_FILE: &str = "model.safetensors.index.json";
pub(super) const ADAPTER_CONFIG_FILE: &str = "adapter_config.json";

/// Receives a file's name, the number of bytes downloaded and the file's size.
pub(crate) type DownloadProgress = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;
