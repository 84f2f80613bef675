//! An adapter's config and tensors.

use std::path::PathBuf;

use super::settings::LoraSettings;
use super::tensors::AdapterTensors;
use crate::checkpoint::files::ADAPTER_CONFIG_FILE;
use crate::checkpoint::location::Checkpoint;
use crate::checkpoint::weights::Weights;
use crate::config::ConfigFile;
use crate::snapshot::FileSnapshot;
use crate::{Error, Result};

pub(crate) struct Adapter {
    config: ConfigFile,
    pub(super) settings: LoraSettings,
    pub(super) weights: Weights,
    pub(super) tensors: AdapterTensors,
    /// The path of the weight file.
    pub(super) path: PathBuf,
}

impl Adapter {
    /// The adapter in `checkpoint`, if there is one. Its files are recorded in `files`.
    pub fn find(checkpoint: &Checkpoint, files: &mut FileSnapshot) -> Result<Option<Self>> {
        let Some(config_path) = checkpoint.find_file(ADAPTER_CONFIG_FILE)? else { return Ok(None) };
        files.record(&config_path)?;
        let config = ConfigFile::read(&config_path)?;
        let settings = LoraSettings::parse(&config)?;

        let path = checkpoint.fetch_file("adapter_model.safetensors")?;
        files.record(&path)?;
        let weights = Weights::open(std::slice::from_ref(&path))?;
        if weights.tensors.is_empty() {
            return Err(Error::bad_file(&path, "the file has no tensors"));
        }
        let tensors = AdapterTensors::group_by_role(&weights, &settings, &path)?;
        Ok(Some(Self { config, settings, weights, tensors, path }))
    }

    /// The hub id or directory of the model that was adapted.
    pub fn parse_base_name(&self) -> Result<String> {
        let name: String = self.config.parse_setting("base_model_name_or_path")?;
        Ok(match self.config.parse_setting::<Option<String>>("revision")? {
            Some(revision) => format!("{name}@{revision}"),
            None => name,
        })
    }

    /// Adds to `hasher` what identifies the adapter: a sample of its tensors, and its scales.
    ///
    /// Saved vectors record the hash, and those made with a plain LoRA adapter have one without
    /// its scales. So scales are added only for DoRA, `alpha_pattern` and adapted embeddings.
    pub fn hash_sample(&self, hasher: &mut blake3::Hasher) {
        self.weights.hash_sample(hasher);
        let factors = &self.tensors.factors;
        if self.settings.use_dora
            || self.settings.has_alpha_pattern()
            || factors.values().any(|factors| factors.is_embedding)
        {
            for module in factors.keys() {
                hasher.update(&self.settings.compute_scale(module).to_le_bytes());
            }
        }
    }
}
