//! Computing the shards of an extraction job, and resuming a job from saved shards.

use std::path::Path;

use conceptology_store::{Bundle, Precision};
use faer::Mat;

use super::format::{
    LABELS_HASH_FIELD, MODEL_LOCATION_FIELDS, SHARD_KIND, Shard, TEXT_INDEX_BASE, TEXT_INDEX_MATRIX,
};
use super::merge::merge_shards;
use crate::run::plan::BatchPlan;
use crate::run::progress::ProgressCounter;
use crate::run::settings::Run;
use crate::run::text::{IndexedText, count_tokens};
use crate::{Error, Input, Result, Site};

const PART_FILE_PREFIX: &str = "conceptology-part-";

impl Run<'_> {
    /// Reads one shard of the batches that [`Run::read`] would run. `labels` has one entry for
    /// each text, or none. [`merge_shards`] turns the bundles of all shards into that of one run.
    /// On the `cpu` device and one kind of processor, the result is bit-identical; elsewhere, the last
    /// bits can depend on the number of threads. The bundle is saved with a checksum, so a
    /// damaged file fails to load.
    ///
    /// ```
    /// use conceptology_residual::{Model, Shard, merge_shards};
    ///
    /// # let model = Model::load("tests/fixtures/llama")?;
    /// let (run, texts) = (model.run(), ["The sea is calm.", "It rains.", "We left."]);
    /// let parts = (0..2).map(|index| run.read_shard(Shard::new(index, 2)?, &texts, &[], &[1]));
    /// let mut merged = merge_shards(parts.collect::<Result<_, _>>()?)?;
    /// assert_eq!(merged.take("block.1")?, run.read(&texts, &[1])?.block(1)?);
    /// # Ok::<(), conceptology_residual::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Run::read`], and if the model's files changed after it was loaded.
    pub fn read_shard(
        &self,
        shard: Shard,
        texts: &[impl Clone + Into<Input>],
        labels: &[String],
        sites: &[impl Copy + Into<Site>],
    ) -> Result<Bundle> {
        let job = self.plan_job(texts, labels, sites)?;
        let key = self.compute_cache_key(&job.texts, &job.sites)?.to_string();
        self.compute_shard(
            &job,
            &key,
            shard,
            &self.create_progress_counter(job.count_tokens(shard)),
        )
    }

    /// The bundle of [`Run::read`], with `labels`, computed as `parts` shards that are saved in
    /// `directory` as they finish. After an interruption, it reuses the saved shards that belong to
    /// the same job and pass their checksum.
    /// Call [`remove_parts`] once the result is saved. With one part, or with hooks, it saves nothing.
    ///
    /// # Errors
    /// As [`Run::read_shard`], and if a part cannot be written.
    pub fn read_resumably(
        &self,
        parts: usize,
        directory: &Path,
        texts: &[impl Clone + Into<Input>],
        labels: &[String],
        sites: &[impl Copy + Into<Site>],
    ) -> Result<Bundle> {
        let job = self.plan_job(texts, labels, sites)?;
        let progress = self.create_progress_counter(count_tokens(&job.texts));
        if parts <= 1 || !self.hooks.is_empty() {
            let mut bundle = self
                .compute_activations(&job.texts, &job.plan, &job.sites, &progress)?
                .into_bundle();
            self.model.check_files_unchanged()?;
            bundle.labels = labels.into();
            return Ok(bundle);
        }
        let key = self.compute_cache_key(&job.texts, &job.sites)?.to_string();
        let load_or_compute_shard = |index| {
            let shard = Shard { index, count: parts };
            let path = directory.join(format!("{PART_FILE_PREFIX}{index}.safetensors"));
            let is_reusable = |saved: &Bundle| {
                let fields = saved.provenance.get_fields();
                saved.has_checksum()
                    && fields.job == Some(&key)
                    && fields.shard == Some(&shard.to_string())
            };
            if let Some(mut saved) = Bundle::load_kind(&path, SHARD_KIND).ok().filter(is_reusable) {
                progress.add_completed(job.count_tokens(shard));
                self.set_shard_header(&mut saved, &job, &key, shard);
                return Ok(saved);
            }
            let bundle = self.compute_shard(&job, &key, shard, &progress)?;
            bundle.save(&path, Precision::F32)?;
            Ok(bundle)
        };
        merge_shards((0..parts).map(load_or_compute_shard).collect::<Result<_>>()?)
    }

    fn plan_job<'j>(
        &self,
        texts: &[impl Clone + Into<Input>],
        labels: &'j [String],
        sites: &[impl Copy + Into<Site>],
    ) -> Result<Job<'j>> {
        if !labels.is_empty() && labels.len() != texts.len() {
            return Err(Error::invalid_argument(
                "the number of labels",
                format!("0 or {}", texts.len()),
                labels.len(),
            ));
        }
        let (sites, texts) = (self.normalise_sites(sites)?, self.encode_indexed(texts)?);
        let labels_hash = blake3::hash(&serde_json::to_vec(labels).expect("labels are strings"));
        Ok(Job { plan: self.plan_batches(&texts), texts, labels, labels_hash, sites })
    }

    fn compute_shard(
        &self,
        job: &Job<'_>,
        key: &str,
        shard: Shard,
        progress: &ProgressCounter<'_>,
    ) -> Result<Bundle> {
        let texts: Vec<_> =
            job.list_text_indices(shard).map(|index| job.texts[index].clone()).collect();
        let mut local_indices = 0..;
        let batches: BatchPlan = job
            .list_batches(shard)
            .map(|batch| local_indices.by_ref().take(batch.len()).collect())
            .collect();
        let mut bundle =
            self.compute_activations(&texts, &batches, &job.sites, progress)?.into_bundle();
        // `key` hashes the weights as they were before the computation.
        self.model.check_files_unchanged()?;
        self.set_shard_header(&mut bundle, job, key, shard);
        let get_digit = |row: usize, column| {
            let text_index = texts[row].text_index;
            [text_index / TEXT_INDEX_BASE, text_index % TEXT_INDEX_BASE][column] as f64
        };
        bundle.insert(TEXT_INDEX_MATRIX, Mat::from_fn(texts.len(), 2, get_digit));
        Ok(bundle)
    }

    /// Also applied to a reused part, whose labels and model path may be out of date because `key`
    /// does not cover them.
    fn set_shard_header(&self, bundle: &mut Bundle, job: &Job<'_>, key: &str, shard: Shard) {
        let mut provenance = self.provenance();
        for (field, value) in bundle.provenance.iter() {
            if provenance.get(field).is_none() && !MODEL_LOCATION_FIELDS.contains(&field) {
                provenance = provenance.with(field, value);
            }
        }
        bundle.kind = SHARD_KIND.into();
        bundle.provenance = provenance
            .with("shard", shard)
            .with("job", key)
            .with(LABELS_HASH_FIELD, job.labels_hash);
        bundle.labels = job
            .list_text_indices(shard)
            .filter_map(|index| job.labels.get(index).cloned())
            .collect();
        bundle.enable_checksum();
    }
}

/// A whole extraction job, which every shard plans identically.
struct Job<'a> {
    texts: Vec<IndexedText>,
    labels: &'a [String],
    labels_hash: blake3::Hash,
    sites: Vec<Site>,
    plan: BatchPlan,
}

impl Job<'_> {
    fn list_batches(&self, shard: Shard) -> impl Iterator<Item = &Vec<usize>> {
        self.plan.iter().skip(shard.index).step_by(shard.count)
    }

    fn list_text_indices(&self, shard: Shard) -> impl Iterator<Item = usize> {
        self.list_batches(shard).flatten().copied()
    }

    fn count_tokens(&self, shard: Shard) -> usize {
        count_tokens(self.list_text_indices(shard).map(|index| &self.texts[index]))
    }
}

/// Deletes what [`Run::read_resumably`] saved in `directory`, and the directory if it is then empty.
///
/// # Errors
/// If a part cannot be deleted.
pub fn remove_parts(directory: &Path) -> Result<()> {
    for entry in directory.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PART_FILE_PREFIX) {
            std::fs::remove_file(entry.path()).map_err(|e| Error::bad_file(&entry.path(), e))?;
        }
    }
    // The error is expected if the directory is missing or contains other files.
    let _ = std::fs::remove_dir(directory);
    Ok(())
}
