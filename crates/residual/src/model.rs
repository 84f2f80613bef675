//! A loaded model, and its metadata.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::OnceLock;

use conceptology_store::Provenance;

use crate::config::ConfigFile;
use crate::kernels::Kernels;
use crate::network::{Block, Head, Network};
use crate::snapshot::FileSnapshot;
use crate::text::Tokenizer;
use crate::{Device, Dtype, Error, Result, Site};

/// A language model and its tokenizer.
///
/// Weights are memory-mapped, and each block is loaded when it first runs; the files must not be
/// changed while the model is in use. Running never changes the model, so threads can share it.
/// See the [crate documentation](crate) for a tutorial.
pub struct Model {
    pub(crate) name: String,
    pub(crate) revision: Option<String>,
    /// A hash of a sample of the weights.
    pub(crate) weights_id: String,
    pub(crate) family: String,
    pub(crate) device: Device,
    pub(crate) dtype: Dtype,
    pub(crate) kernels: Box<dyn Kernels>,
    pub(crate) block_by_block: bool,
    pub(crate) tokenizer: Tokenizer,
    pub(crate) network: Network,
    pub(crate) stop_ids: Vec<u32>,
    /// `generation_config.json`, or `config.json` if there is none.
    pub(crate) generation_config: ConfigFile,
    /// The weights, the configs and any adapter.
    pub(crate) files: FileSnapshot,
    pub(crate) fingerprint: OnceLock<String>,
    /// The sink rule's typical token norm at each depth, measured on first use.
    pub(crate) baseline_norms: Vec<OnceLock<f32>>,
}

impl Model {
    /// The directory or hub id that was loaded.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The number of blocks.
    pub fn depth(&self) -> usize {
        self.network.blocks.len()
    }

    /// The width of the residual stream.
    pub fn width(&self) -> usize {
        self.network.embeddings.get_width()
    }

    /// The maximum number of tokens in one text, framing included.
    pub fn context(&self) -> usize {
        self.network.context_length
    }

    /// The `model_type` in its config, such as `llama`.
    pub fn family(&self) -> &str {
        &self.family
    }

    /// Whether the model accepts [`Input::chat`](crate::Input::chat).
    pub fn has_chat_template(&self) -> bool {
        self.tokenizer.has_chat_template()
    }

    /// The number of blocks whose weights are in memory.
    pub fn loaded_blocks(&self) -> usize {
        self.network.blocks.iter().filter(|block| block.list_linears()[0].is_loaded()).count()
    }

    /// The burn device of the tensors that hooks receive.
    pub fn burn_device(&self) -> &burn::tensor::Device {
        self.kernels.get_device()
    }

    /// The model's name, hub revision, device and dtype, and a hash of a sample of its weights, to
    /// save with its results.
    pub fn provenance(&self) -> Provenance {
        let provenance =
            Provenance::new().with("model", &self.name).with("weights", &self.weights_id);
        let provenance = provenance.with("device", self.device).with("dtype", self.dtype);
        self.revision
            .iter()
            .fold(provenance, |provenance, revision| provenance.with("revision", revision))
    }

    /// The token ids of `text`, with no special tokens or framing.
    pub fn tokenize(&self, text: &str) -> Result<Vec<u32>> {
        self.tokenizer.encode_text(text)
    }

    /// For each id from [`Model::tokenize`], the byte offset in `text` at which its token ends, or
    /// `None` for a token that ends inside a character.
    ///
    /// ```
    /// # let model = conceptology_residual::Model::load("tests/fixtures/llama")?;
    /// assert_eq!(model.token_ends("a 日")?, [Some(1), Some(2), None, None, Some(5)]);
    /// # Ok::<(), conceptology_residual::Error>(())
    /// ```
    pub fn token_ends(&self, text: &str) -> Result<Vec<Option<usize>>> {
        self.tokenizer.find_token_ends(&text.to_owned().into())
    }

    /// The text of `ids`, special tokens included.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode_ids(ids)
    }

    /// Checks that a block index or another site exists, without running the model.
    ///
    /// # Errors
    /// [`Error::BlockOutOfRange`].
    pub fn check_block(&self, site: impl Into<Site>) -> Result<()> {
        match site.into() {
            Site::Block(block) | Site::Attention(block) | Site::Mlp(block)
                if block >= self.depth() =>
            {
                Err(Error::BlockOutOfRange {
                    model: self.name.clone(),
                    block,
                    blocks: self.depth(),
                })
            }
            _ => Ok(()),
        }
    }

    /// Checks that the model can predict tokens, without running it.
    ///
    /// # Errors
    /// [`Error::NoLogits`] for an encoder, or a checkpoint with no output head.
    pub fn check_head(&self) -> Result<()> {
        self.get_head().map(drop)
    }

    pub(crate) fn get_head(&self) -> Result<&Head> {
        let reason = if self.network.is_encoder {
            "the model is an encoder"
        } else {
            "the checkpoint has no tensor lm_head.weight"
        };
        self.network
            .head
            .as_ref()
            .ok_or_else(|| Error::NoLogits { model: self.name.clone(), reason })
    }

    pub(crate) fn check_token_ids(&self, ids: &[u32]) -> Result<()> {
        let vocabulary = self.network.get_vocabulary_size();
        match ids.iter().find(|&&id| id as usize >= vocabulary) {
            Some(&id) => Err(Error::TokenOutOfRange { id, vocabulary }),
            None => Ok(()),
        }
    }

    /// In block-by-block mode, this is a clone that frees its weights when it is dropped.
    pub(crate) fn get_block(&self, index: usize) -> Cow<'_, Block> {
        let block = &self.network.blocks[index];
        if self.block_by_block { Cow::Owned(block.clone()) } else { Cow::Borrowed(block) }
    }

    /// The absolute paths of the weight, config and adapter files.
    pub fn list_files(&self) -> impl Iterator<Item = &Path> {
        self.files.list_paths()
    }

    /// Checks that no weight, config or adapter file was modified, replaced or removed since the
    /// model was loaded. It reads only file metadata. Weights are memory-mapped, so call it after
    /// computing a result that will be cached.
    ///
    /// # Errors
    /// [`Error::BadFile`], with the path of the file that changed.
    pub fn check_files_unchanged(&self) -> Result<()> {
        self.files.check_unchanged()
    }

    /// A hash of the full contents of the weights and the config, for cache keys. The first call
    /// reads the files.
    ///
    /// # Errors
    /// As [`Model::check_files_unchanged`], so the hash is always that of the loaded contents.
    pub fn fingerprint(&self) -> Result<&str> {
        self.check_files_unchanged()?;
        if let Some(fingerprint) = self.fingerprint.get() {
            return Ok(fingerprint);
        }
        let hash = self.files.hash_contents()?;
        Ok(self.fingerprint.get_or_init(|| hash.to_string()))
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, device, dtype, .. } = self;
        write!(f, "{name} ({} blocks, width {}, {dtype} on {device})", self.depth(), self.width())
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Model({self})")
    }
}
