//! The settings that all of the paper's experiments share.

use std::path::PathBuf;

use anyhow::Result;
use conceptology_residual::{Model, Protocol, Run};
use conceptology_store::DiskCache;

use crate::pipeline::corpus::Corpus;
use crate::pipeline::transfer::CorpusActivations;
use crate::pipeline::transfer::ExperimentConfig;

/// The seed, size, protocol and cache of one experiment.
#[derive(Clone, Debug)]
pub struct ExperimentContext {
    /// The seed of every split, sample and null.
    pub seed: u64,
    /// Whether this is a smoke test, which is too small for meaningful figures.
    pub is_quick: bool,
    /// How models are read, unless the experiment compares protocols.
    pub protocol: Protocol,
    /// Where activations and the results of slow steps are cached.
    pub cache_directory: PathBuf,
}

impl ExperimentContext {
    /// Returns `quick` in a smoke test, and otherwise `full`.
    pub fn select_size<T>(&self, full: T, quick: T) -> T {
        if self.is_quick { quick } else { full }
    }

    /// The draw count of a null that runs no model. With 99, the p-value can still reach 0.01.
    pub fn get_draw_count(&self) -> usize {
        self.select_size(199, 99)
    }

    /// The protocols to compare: the selected one and the paper's, if they differ.
    pub fn list_protocols(&self) -> Vec<Protocol> {
        let mut protocols = vec![self.protocol, Protocol::Paper];
        protocols.dedup();
        protocols
    }

    /// A cached run of `model` under the selected protocol.
    pub fn create_run<'a>(&self, model: &'a Model) -> Run<'a> {
        model.run().protocol(self.protocol).cache(&self.cache_directory)
    }

    /// The cache of slow steps.
    pub fn open_cache(&self) -> Result<DiskCache> {
        Ok(DiskCache::open(&self.cache_directory)?)
    }

    /// Reads `corpus` at half the depth of `model`, as the paper does for text models.
    pub fn read_activations<'a>(
        &self,
        model: &'a Model,
        corpus: &Corpus,
        protocol: Protocol,
    ) -> Result<CorpusActivations<'a>> {
        let run = self.create_run(model).protocol(protocol);
        CorpusActivations::read(
            run,
            corpus,
            conceptology_geometry::find_block_at_depth(0.5, model.depth()),
            self.seed,
        )
    }

    /// The split, translator settings and nulls for `corpus` under `protocol`.
    pub fn build_config(&self, corpus: &Corpus, protocol: Protocol) -> Result<ExperimentConfig> {
        ExperimentConfig::new(corpus, protocol, self.get_draw_count(), self.seed)
    }
}
