//! Flags that several programs share.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use conceptology_residual::{Device, Dtype, Loader, Model, Protocol};
use conceptology_store::Columns;

use super::output::ensure_writable;
use super::progress::track_downloads;
use crate::log;
use crate::pipeline::corpus::Corpus;

/// How models are run.
#[derive(Debug, clap::Args)]
pub struct ModelFlags {
    /// Where models run: cpu; libtorch, libtorch-cuda:N or libtorch-mps in a build with the libtorch
    /// feature; or cuda:N in a build with the cuda feature
    #[arg(long, default_value_t, help_heading = "Running models")]
    pub device: Device,
    /// The number format of weights and activations: f32, or bf16 on any device except cpu
    #[arg(long, default_value_t, help_heading = "Running models")]
    pub dtype: Dtype,
    /// How texts are read: default leaves out attention sinks (tokens with very large activations),
    /// and paper follows the paper as written
    #[arg(long, default_value_t, help_heading = "Running models")]
    pub protocol: Protocol,
    /// Load the weights of one block at a time, for a model that does not fit in memory
    #[arg(long, help_heading = "Running models")]
    pub block_by_block: bool,
}

impl ModelFlags {
    /// Loads a hub id or a directory, and logs any download and the loaded model.
    pub fn load_model(&self, name: &str) -> Result<Model> {
        let loader =
            Loader::new().device(self.device).dtype(self.dtype).block_by_block(self.block_by_block);
        let model = loader.on_download(track_downloads(name)).load(name)?;
        log!("Using {model}");
        Ok(model)
    }
}

/// Which columns of the input tables are read.
#[derive(Debug, clap::Args)]
pub struct TableFlags {
    /// The column that has each role in the input tables, such as "user=Question,positive=Best
    /// Answer". The roles include text, prompt, user, input, messages, system, response, positive,
    /// negative, label and id; ignore=NAME leaves a column unread
    #[arg(long, value_name = "ROLE=NAME,...", default_value = "", hide_default_value = true)]
    pub columns: Columns,
}

/// Which parallel corpus is read.
#[derive(Debug, clap::Args)]
pub struct CorpusFlags {
    /// The same sentences in several languages: a directory with one line-aligned file for each
    /// language, or a CSV, TSV, JSON or Parquet table with one column for each language [default: 600
    /// built-in, model-written sentences]
    #[arg(long, value_name = "PATH")]
    pub corpus: Option<PathBuf>,
    /// Two or more of the corpus's languages, such as eng,fra. Tests across languages compare the
    /// first half of the list with the second [default: eng,fra,spa,deu if the corpus has them, and
    /// otherwise all]
    #[arg(long, value_delimiter = ',')]
    pub languages: Vec<String>,
    /// How many sentences to use, from the start of the corpus [default: up to 600, or fewer in the
    /// slower experiments]
    #[arg(long, value_name = "N")]
    pub concepts: Option<usize>,
}

impl CorpusFlags {
    /// Reads the corpus, and truncates it with [`CorpusFlags::truncate_corpus`].
    pub fn load_corpus(&self, default_count: usize, columns: &Columns) -> Result<Corpus> {
        let corpus = match &self.corpus {
            Some(path) => Corpus::read(path, &self.languages, columns)?,
            None => Corpus::load_built_in(&self.languages)?,
        };
        self.truncate_corpus(corpus, default_count)
    }

    /// Keeps the first `--concepts` concepts, or at most `default_count` without that flag.
    pub fn truncate_corpus(&self, corpus: Corpus, default_count: usize) -> Result<Corpus> {
        let concept_count = self.concepts.unwrap_or(corpus.count_concepts().min(default_count));
        corpus.take_first(concept_count)
    }
}

/// Where activations are cached.
#[derive(clap::Args)]
pub struct CacheFlags {
    /// The directory that keeps activations between runs [default: conceptology in the user's cache
    /// directory]
    #[arg(long, value_name = "DIR")]
    pub cache: Option<PathBuf>,
}

/// Omits the value, as the cache is not part of a [`Job`](super::output::Job).
impl fmt::Debug for CacheFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheFlags").finish_non_exhaustive()
    }
}

impl CacheFlags {
    /// Creates the cache directory, checks that it is writable, and returns its path.
    pub fn prepare_directory(&self) -> Result<PathBuf> {
        let find_default = || Some(dirs::cache_dir()?.join("conceptology"));
        let directory = self.cache.clone().or_else(find_default);
        let directory = directory.context("this user has no cache directory; pass --cache")?;
        ensure_writable(&directory)
            .context("the cache cannot be used; pass another with --cache")?;
        Ok(directory)
    }
}
