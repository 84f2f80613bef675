//! Reading one pooled row for each text, through the disk cache if the run has one.

use conceptology_store::{DiskCache, Precision};

use super::settings::Run;
use super::text::{IndexedText, count_tokens};
use crate::{Activations, Error, Input, Result, Site};

impl Run<'_> {
    /// Pools each text at each of `sites`, in one pass that stops at the deepest site.
    ///
    /// ```
    /// # use conceptology_residual::{Model, Site};
    /// # let model = Model::load("tests/fixtures/llama")?;
    /// let activations = model.run().read(&["a cat", "two small dogs"], &[0, 1])?;
    /// assert_eq!(activations.block(1)?.shape(), (2, model.width()));
    /// assert_eq!(model.loaded_blocks(), 2);
    /// let sublayers = model.run().read(&["a cat"], &[Site::Attention(1), Site::Mlp(1)])?;
    /// assert_ne!(sublayers.block(Site::Attention(1))?, sublayers.block(Site::Mlp(1))?);
    /// # Ok::<(), conceptology_residual::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a block is out of range, a text has no tokens or exceeds the context length, a hook
    /// fails, a row is not finite, a text has only sinks, or the cache cannot be written.
    pub fn read(
        &self,
        texts: &[impl Clone + Into<Input>],
        sites: &[impl Copy + Into<Site>],
    ) -> Result<Activations> {
        let sites = self.normalise_sites(sites)?;
        self.read_through_cache(&self.encode_indexed(texts)?, &sites)
    }

    fn read_through_cache(&self, texts: &[IndexedText], sites: &[Site]) -> Result<Activations> {
        let compute_activations = || {
            let progress = self.create_progress_counter(count_tokens(texts));
            self.compute_activations(texts, &self.plan_batches(texts), sites, &progress)
        };
        // A hook is arbitrary code, which no key can describe.
        let Some(directory) = self.cache_directory.as_ref().filter(|_| self.hooks.is_empty())
        else {
            return compute_activations();
        };
        let (cache, key) = (DiskCache::open(directory)?, self.compute_cache_key(texts, sites)?);
        let bundle = cache.get_or_compute_bundle(&key, Precision::F32, || {
            let bundle = compute_activations()?.into_bundle();
            self.model.check_files_unchanged().map(|()| bundle)
        })?;
        Activations::from_bundle(bundle, sites, self.provenance()).ok_or_else(|| {
            let reason = format!("cache entry {key} lacks one of the sites {sites:?}");
            Error::bad_file(directory, reason)
        })
    }
}
