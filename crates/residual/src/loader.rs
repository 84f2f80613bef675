//! Loading a model from a directory or a hub id.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde_json::json;

use crate::checkpoint::{
    Adapter, Checkpoint, DownloadProgress, MODEL_CONFIG_FILE, WEIGHT_FILE, WEIGHT_INDEX_FILE,
    Weights,
};
use crate::config::{ConfigFile, List};
use crate::kernels::{BurnKernels, HostKernels, Kernels};
use crate::snapshot::FileSnapshot;
use crate::text::Tokenizer;
use crate::{Device, Dtype, Model, Result, family};

/// Settings for loading a [`Model`].
///
/// ```no_run
/// use conceptology_residual::{Device, Dtype, Loader};
///
/// let model = Loader::new()
///     .device(Device::LibtorchCuda(0))
///     .dtype(Dtype::Bf16)
///     .on_download(|file, done, total| eprintln!("{file}: {done} of {total} bytes"))
///     .load("HuggingFaceTB/SmolLM2-135M-Instruct")?;
/// # Ok::<(), conceptology_residual::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Loader {
    device: Device,
    dtype: Dtype,
    base: Option<String>,
    block_by_block: bool,
    gpu_operations: bool,
    on_download: Option<DownloadProgress>,
}

impl Model {
    /// Loads a directory or hub id in f32 on the CPU. [`Loader`] has the other settings.
    pub fn load(name: &str) -> Result<Self> {
        Loader::new().load(name)
    }
}

impl Loader {
    /// The defaults: f32 on the CPU.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the device that runs the model.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Sets the dtype of the weights.
    pub fn dtype(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// Merges a LoRA adapter onto the model `name`, instead of the base that the adapter names.
    pub fn base(self, name: impl Into<String>) -> Self {
        Self { base: Some(name.into()), ..self }
    }

    /// Loads one block's weights at a time, for a model that is larger than memory. Extraction runs
    /// many texts through each block before the next; generation reloads the model for each token.
    pub fn block_by_block(self, block_by_block: bool) -> Self {
        Self { block_by_block, ..self }
    }

    /// Makes a CPU device run the burn operations that a GPU runs, instead of the faster host
    /// kernels. This is for testing that code without a GPU.
    pub fn gpu_operations(self, gpu_operations: bool) -> Self {
        Self { gpu_operations, ..self }
    }

    /// Reports downloads: `callback` receives the file name, the bytes received and the file size.
    pub fn on_download(self, callback: impl Fn(&str, u64, u64) + Send + Sync + 'static) -> Self {
        Self { on_download: Some(Arc::new(callback)), ..self }
    }

    /// Opens the directory `name` or, if there is none, the hub repository `owner/name` or
    /// `owner/name@revision`. Either may hold a model, or a LoRA or DoRA adapter. A directory that
    /// holds both gives that model with the adapter applied, as in transformers.
    ///
    /// # Errors
    /// If the device is missing; if the model is unknown, gated or of an unsupported
    /// architecture; or if a file or tensor is missing, damaged or of the wrong shape.
    pub fn load(&self, name: &str) -> Result<Model> {
        let Self { device, dtype, block_by_block, .. } = *self;
        let kernels = self.create_kernels()?;
        let requested = Checkpoint::locate(name, self.on_download.clone())?;
        let mut files = FileSnapshot::default();
        let adapter = Adapter::find(&requested, &mut files)?;
        let base = match &adapter {
            Some(adapter) => self.locate_base(name, adapter)?,
            None => None,
        };
        let checkpoint = base.as_ref().unwrap_or(&requested);

        let config_file = checkpoint.fetch_file(MODEL_CONFIG_FILE)?;
        files.record(&config_file)?;
        let mut config = ConfigFile::read(&config_file)?;
        // Rejects an invalid config before any weights are downloaded.
        let is_encoder = family::build_network(&config, &Weights::shape_only())?.is_encoder;
        let tokenizer = Tokenizer::open(&requested, checkpoint, &config, name, is_encoder)?;

        let weight_files = checkpoint.fetch_weight_files()?;
        weight_files.iter().try_for_each(|path| files.record(path))?;
        let mut weights = Weights::open(&weight_files)?;
        let mut weights_hasher = blake3::Hasher::new();
        weights.hash_sample(&mut weights_hasher);
        let is_tied = family::has_tied_embeddings(&config)?;
        if is_tied {
            weights.tie_embeddings();
        }
        if let Some(adapter) = adapter {
            let base_vocabulary_size = weights.get_vocabulary_size();
            adapter.merge_onto(&mut weights, is_tied)?;
            adapter.hash_sample(&mut weights_hasher);
            let vocabulary_size = weights.get_vocabulary_size();
            if vocabulary_size != base_vocabulary_size {
                config =
                    family::override_text_config(&config, json!({"vocab_size": vocabulary_size}));
            }
        }
        let network = family::build_network(&config, &weights)?;

        let family = config.parse_setting("model_type")?;
        let generation_config = read_generation_config(checkpoint, &config, &mut files)?;
        let mut stop_ids = read_stop_ids(&generation_config, &config)?;
        // Many fine-tunes declare their end-of-turn token only in the tokenizer's config.
        stop_ids.extend(tokenizer.get_eos_token_id());
        Ok(Model {
            name: name.into(),
            revision: requested.get_revision().map(String::from),
            baseline_norms: vec![OnceLock::new(); network.blocks.len() + 1],
            fingerprint: OnceLock::new(),
            weights_id: weights_hasher.finalize().to_hex()[..16].into(),
            family,
            device,
            dtype,
            kernels,
            block_by_block,
            tokenizer,
            network,
            stop_ids,
            generation_config,
            files,
        })
    }

    fn create_kernels(&self) -> Result<Box<dyn Kernels>> {
        let (device, dtype) = (self.device.open(self.dtype)?, self.dtype.to_burn());
        if self.device.is_cpu() && !self.gpu_operations {
            Ok(Box::new(HostKernels::new(device, dtype)))
        } else {
            Ok(Box::new(BurnKernels::new(device, dtype)))
        }
    }

    /// The base model of the adapter in `name`, or `None` if that directory holds it too.
    fn locate_base(&self, name: &str, adapter: &Adapter) -> Result<Option<Checkpoint>> {
        let base = match &self.base {
            Some(base) => base.clone(),
            None if has_full_model(Path::new(name)) => return Ok(None),
            None => adapter.parse_base_name()?,
        };
        Checkpoint::locate(&base, self.on_download.clone()).map(Some)
    }
}

/// transformers looks for a model beside an adapter only in a local directory. Weights in
/// PyTorch's format count, so that they are refused and not replaced by another model's.
fn has_full_model(directory: &Path) -> bool {
    const WEIGHT_FILES: [&str; 4] =
        [WEIGHT_FILE, WEIGHT_INDEX_FILE, "pytorch_model.bin", "pytorch_model.bin.index.json"];
    let has_file = |file: &str| directory.join(file).is_file();
    has_file(MODEL_CONFIG_FILE) && WEIGHT_FILES.into_iter().any(has_file)
}

/// Older checkpoints have no `generation_config.json`, and keep its settings in `config.json`.
fn read_generation_config(
    checkpoint: &Checkpoint,
    config: &ConfigFile,
    files: &mut FileSnapshot,
) -> Result<ConfigFile> {
    let Some(path) = checkpoint.find_file("generation_config.json")? else {
        return Ok(config.without_nulls().with_defaults(config.get_json("text_config").clone()));
    };
    files.record(&path)?;
    ConfigFile::read(&path)
}

/// The generation config's `eos_token_id`, or else the model config's.
fn read_stop_ids(generation_config: &ConfigFile, config: &ConfigFile) -> Result<Vec<u32>> {
    const SETTING: &str = "eos_token_id";
    let text_config = config.get_section("text_config");
    let source = [generation_config, config].into_iter().find(|source| source.has_setting(SETTING));
    Ok(source.unwrap_or(&text_config).parse_setting::<List<_>>(SETTING)?.0)
}
