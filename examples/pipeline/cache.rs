//! Cache keys for results that depend on a model run, so that an interrupted experiment resumes.

use std::path::Path;

use anyhow::Result;
use conceptology_residual::{Input, Model, Run};
use conceptology_steering::{Intervention, SteeringVector};
use conceptology_store::{CacheKey, DiskCache};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Increment this whenever the result of a cached step changes, to invalidate old entries.
const REVISION: u32 = 3;

/// A [`CacheKey`] that covers models. Nothing is stored under it once a model's files change.
#[derive(Clone)]
#[must_use]
pub struct RunKey<'a> {
    key: CacheKey,
    models: Vec<&'a Model>,
}

impl<'a> RunKey<'a> {
    /// A key for the computation named `step`, in this version of the code.
    pub fn new(step: &str) -> Self {
        let key = CacheKey::new(step).with(&(REVISION, env!("CARGO_PKG_VERSION")));
        Self { key, models: Vec::new() }
    }

    /// Adds `settings`.
    pub fn with(self, settings: &impl Serialize) -> Self {
        Self { key: self.key.with(settings), ..self }
    }

    /// Adds the model and protocol of `run`, and the token ids of `inputs`.
    pub fn with_run(mut self, run: &Run<'a>, inputs: &[Input]) -> Result<Self> {
        self.models.push(run.model());
        let key = self.with(&(run.provenance(), run.model().fingerprint()?));
        Ok(run.encode(inputs)?.iter().fold(key, |key, text| key.with(&(text.ids(), text.pooled()))))
    }

    /// Adds steering vectors and their strengths.
    pub fn with_conditions(self, conditions: &[(&SteeringVector, f64)]) -> Self {
        conditions.iter().fold(self, |key, (vector, alpha)| {
            key.with(&(Vec::from_iter(vector.direction().iter()), alpha))
        })
    }

    /// Adds every field of `intervention`.
    pub fn with_intervention(self, intervention: &Intervention) -> Self {
        let Intervention { vectors, rule, strength, positions, gate } = intervention;
        let gate = gate.as_ref().map(|gate| {
            (gate.block, gate.input.to_string(), Vec::from_iter(gate.weights.iter()), gate.bias)
        });
        let key = self.with(&(rule.to_string(), positions.to_string(), gate));
        vectors.iter().fold(key, |key, (block, vector)| {
            key.with(&block).with_conditions(&[(vector, *strength)])
        })
    }

    /// [`DiskCache::get_or_compute`] under this key.
    pub fn get_or_compute<T: Serialize + DeserializeOwned>(
        &self,
        cache: &DiskCache,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        cache.get_or_compute(&self.key, || self.compute_checked(compute))
    }

    /// [`DiskCache::get_or_compute_files`] under this key.
    pub fn get_or_compute_files<T, E: Into<anyhow::Error>>(
        &self,
        cache: &DiskCache,
        load: impl FnOnce(&Path) -> Result<T, E>,
        save: impl FnOnce(&T, &Path) -> Result<(), E>,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let save = |value: &T, path: &Path| save(value, path).map_err(Into::into);
        cache.get_or_compute_files(&self.key, load, save, || self.compute_checked(compute))
    }

    /// Weights are read lazily, so a file that changes during `compute` invalidates the result.
    fn compute_checked<T>(&self, compute: impl FnOnce() -> Result<T>) -> Result<T> {
        let value = compute()?;
        self.models.iter().try_for_each(|model| model.check_files_unchanged())?;
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn nothing_is_stored_if_a_model_file_changes() -> Result<()> {
        let directory = tempfile::tempdir()?;
        for file in Path::new("crates/residual/tests/fixtures/llama").read_dir()? {
            let file = file?;
            fs::copy(file.path(), directory.path().join(file.file_name()))?;
        }
        let model = Model::load(&directory.path().to_string_lossy())?;
        let key = RunKey::new("step").with_run(&model.run(), &[])?;
        let cache = DiskCache::open(directory.path().join("cache"))?;
        let truncate_config = || Ok(fs::write(directory.path().join("config.json"), "")?);
        let error = key.get_or_compute(&cache, truncate_config).unwrap_err();
        assert!(error.to_string().contains("config.json"), "{error}");
        assert!(!cache.get_directory().exists());
        Ok(())
    }
}
