//! The tensors of `adapter_model.safetensors`, grouped by their role.

use std::collections::BTreeMap;
use std::path::Path;

use super::settings::LoraSettings;
use crate::checkpoint::weights::{Weights, canonicalize_name};
use crate::{Error, Result};

/// The modules of a multimodal model that text never passes through.
const NON_TEXT_MODULES: [&str; 7] = [
    "audio_tower.",
    "embed_audio.",
    "embed_vision.",
    "multi_modal_projector.",
    "vision_embedder.",
    "vision_tower.",
    "visual.",
];

#[derive(Default)]
pub(super) struct AdapterTensors {
    /// New values for the base model's parameters: trained biases and `save_embedding_layers`.
    pub base_parameters: Vec<SavedTensor>,
    /// The parameters of `modules_to_save`, which replace the base model's.
    pub module_copies: Vec<SavedTensor>,
    /// By module name.
    pub factors: BTreeMap<String, Factors>,
}

pub(super) struct SavedTensor {
    /// The tensor's name in the adapter's file.
    pub key: String,
    /// The parameter that the tensor replaces.
    pub parameter: String,
}

/// The names in the adapter's file of one module's LoRA tensors.
#[derive(Default)]
pub(super) struct Factors {
    pub a: Option<String>,
    pub b: Option<String>,
    pub magnitude: Option<String>,
    pub is_embedding: bool,
}

impl AdapterTensors {
    pub fn group_by_role(weights: &Weights, settings: &LoraSettings, path: &Path) -> Result<Self> {
        let mut grouped = Self::default();
        for key in weights.tensors.keys() {
            let name = key.strip_prefix("base_model.model.").unwrap_or(key);
            let canonical_name = canonicalize_name(name);
            if NON_TEXT_MODULES.iter().any(|module| canonical_name.starts_with(module)) {
                continue;
            }
            let Some((module, role)) = name.split_once(".lora_") else {
                grouped.add_saved_tensor(key, name, settings);
                continue;
            };
            let factors = grouped.factors.entry(module.into()).or_default();
            factors.is_embedding |= role.starts_with("embedding_");
            let slot = match role {
                "A.weight" | "embedding_A" => &mut factors.a,
                "B.weight" | "embedding_B" => &mut factors.b,
                "magnitude_vector" | "magnitude_vector.weight" => &mut factors.magnitude,
                _ => {
                    let reason = format!("tensor {key} belongs to an unsupported variant of LoRA");
                    return Err(Error::bad_file(path, reason));
                }
            };
            *slot = Some(key.clone());
        }
        Ok(grouped)
    }

    fn add_saved_tensor(&mut self, key: &str, name: &str, settings: &LoraSettings) {
        let mut parameter = name.to_owned();
        for wrapper in
            ["base_layer", "original_module", "modules_to_save.default", "modules_to_save"]
        {
            parameter = parameter.replace(&format!(".{wrapper}."), ".");
        }
        let is_copy = settings.is_saved_copy(name) && !name.contains(".original_module.");
        let group = if is_copy { &mut self.module_copies } else { &mut self.base_parameters };
        group.push(SavedTensor { key: key.into(), parameter });
    }
}
