//! Pooled activations for a file of texts.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use conceptology_residual::{Run, Shard, Site, merge_shards};
use conceptology_store::{
    Bundle, ChatMessage, Provenance, ProvenanceFields, TextRecord, Texts, hash_text,
};
use serde_json::json;

use crate::pipeline::inputs::{encode_texts, locate_error};
use crate::pipeline::progress;

/// safetensors allows 100 MB; the rest is for the other provenance and the tensors' entries.
const MAX_HEADER_BYTES: usize = 99_000_000;
/// Rows are f64 in memory, and their parts or the file's bytes are held beside them.
const PEAK_BYTES_PER_VALUE: f64 = 16.0;

/// Which activations are read, and where partial results are saved.
#[derive(Clone, Debug)]
pub struct ExtractionConfig {
    /// Each site gives one tensor.
    pub sites: Vec<Site>,
    /// `None` reads all texts.
    pub shard: Option<Shard>,
    /// The number of texts in each saved part. A shard saves no parts.
    pub part_size: NonZeroUsize,
    /// Where parts are saved, so that an interrupted run can resume.
    pub parts_directory: PathBuf,
}

/// The header of an activations file. It is known before the model runs, and identifies the job.
#[derive(Debug)]
pub struct ExtractionPlan {
    provenance: Provenance,
    tensor_names: BTreeSet<String>,
    /// The labels of all texts, even for a shard.
    labels: Vec<String>,
    shard: Option<Shard>,
}

/// Activations that are ready to be saved.
#[derive(Debug)]
pub struct Extraction {
    /// One tensor for each site, with one row for each text.
    pub bundle: Bundle,
    /// The job that produced `bundle`.
    pub plan: ExtractionPlan,
}

impl Extraction {
    /// Joins the files of all shards into the result of one run.
    pub fn merge(shard_paths: &[PathBuf]) -> Result<Self> {
        let bundle = merge_shards(shard_paths.iter().map(Bundle::load).collect::<Result<_, _>>()?)?;
        let plan = ExtractionPlan {
            provenance: bundle.provenance.clone(),
            tensor_names: BTreeSet::from_iter(bundle.names()),
            labels: bundle.labels.clone(),
            shard: None,
        };
        Ok(Self { bundle, plan })
    }
}

impl ExtractionPlan {
    /// The provenance includes a hash of each text, by which `compare` pairs rows.
    pub fn new(run: &Run<'_>, texts: &Texts, config: &ExtractionConfig) -> Self {
        let label_kind =
            ProvenanceFields { has_line_labels: Some(!texts.has_ids), ..Default::default() };
        let text_hashes = Vec::from_iter(texts.records.iter().map(hash_record)).join(",");
        Self {
            provenance: run.provenance().with_fields(&label_kind).with("text_hashes", text_hashes),
            tensor_names: config.sites.iter().map(Site::to_string).collect(),
            labels: texts.labels.clone(),
            shard: config.shard,
        }
    }

    /// Runs the model. The arguments are those of [`ExtractionPlan::new`].
    pub fn execute(
        self,
        run: &Run<'_>,
        texts: &Texts,
        config: &ExtractionConfig,
    ) -> Result<Extraction> {
        let ExtractionConfig { sites, shard, part_size, parts_directory } = config;
        let inputs = encode_texts(run, texts)?;
        progress::start_stage("Reading activations");
        let run = run.clone().progress(progress::track_task("Running the model"));
        let part_count = inputs.len().div_ceil(part_size.get());
        let bundle = match *shard {
            Some(shard) => run.read_shard(shard, &inputs, &texts.labels, sites),
            None => run.read_resumably(part_count, parts_directory, &inputs, &texts.labels, sites),
        };
        let mut bundle = bundle.map_err(|error| locate_error(texts, error))?;
        bundle.provenance = bundle.provenance.with_all(&self.provenance);
        Ok(Extraction { bundle, plan: self })
    }

    /// Whether the file at `path` is an earlier result of this plan.
    pub fn matches_file(&self, path: &Path) -> bool {
        let (Ok(header), Ok(names)) = (Bundle::load_header(path), Bundle::names_in(path)) else {
            return false;
        };
        let site_names = names.into_iter().filter(|name| name.parse::<Site>().is_ok());
        let shard_name = self.shard.map(|shard| shard.to_string());
        self.provenance.iter().all(|(key, value)| header.provenance.get(key) == Some(value))
            && header.provenance.get_fields().shard == shard_name.as_deref()
            && BTreeSet::from_iter(site_names) == self.tensor_names
            && (self.shard.is_some() || header.labels == self.labels)
    }

    /// Refuses a result that could not be saved, or held in `available_bytes` of memory.
    pub fn check_size(&self, width: usize, available_bytes: Option<u64>) -> Result<()> {
        let text_count = self.labels.len();
        // The header is JSON inside a JSON string.
        let header_bytes =
            json!(json!([self.labels, self.provenance]).to_string()).to_string().len();
        ensure!(
            header_bytes <= MAX_HEADER_BYTES,
            "the ids and hashes of {text_count} texts take {} MB, but a safetensors header holds \
             100 MB; split the file, or shorten its ids",
            header_bytes / 1_000_000
        );
        let row_count = text_count.div_ceil(self.shard.map_or(1, Shard::get_count));
        let site_count = self.tensor_names.len();
        let peak_bytes = (row_count * site_count * width) as f64 * PEAK_BYTES_PER_VALUE;
        let available_bytes = available_bytes.map_or(f64::INFINITY, |bytes| bytes as f64);
        ensure!(
            peak_bytes <= available_bytes,
            "{row_count} rows of width {width} at {site_count} blocks need about {:.1} GB of \
             memory, but {:.1} GB is available; use --shard, or fewer --blocks",
            peak_bytes / 1e9,
            available_bytes / 1e9
        );
        Ok(())
    }
}

fn hash_record(record: &TextRecord) -> String {
    match record {
        TextRecord::Text(text) => hash_text(text),
        TextRecord::Chat(chat) => {
            let messages = Vec::from_iter(chat.messages.iter().map(ChatMessage::to_json));
            hash_text(&json!([messages, chat.tools]).to_string())
        }
    }
}
