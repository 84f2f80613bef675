//! A translator between two models' concept centroids.

use anyhow::Result;
use conceptology_geometry::{Pairs, Translator};
use conceptology_nulls::{Permutation, Statistic};

use super::experiment_config::ExperimentConfig;
use super::features::CorpusFeatures;

/// A translator that is fit on the fit split, with what its controls need.
#[derive(Debug)]
pub struct FittedAlignment<'a> {
    /// Between the two models.
    pub translator: Translator,
    /// Between the two models' random embeddings.
    pub(super) lexical_translator: Translator,
    pub(super) source: &'a CorpusFeatures,
    pub(super) target: &'a CorpusFeatures,
    pub(super) config: &'a ExperimentConfig,
    pairs: Pairs,
    length_null: Permutation,
}

impl<'a> FittedAlignment<'a> {
    /// Every mean and scale comes from the fit split.
    pub fn fit(
        source: &'a CorpusFeatures,
        target: &'a CorpusFeatures,
        config: &'a ExperimentConfig,
    ) -> Result<Self> {
        let (alignment, concepts) = (config.alignment, &config.split.fit);
        let pairs = alignment
            .pair_parallel(&source.rows.select(concepts)?, &target.rows.select(concepts)?)?;
        Ok(Self {
            translator: pairs.fit()?,
            lexical_translator: alignment.fit_parallel(
                &source.lexical.select(concepts)?,
                &target.lexical.select(concepts)?,
            )?,
            source,
            target,
            config,
            pairs,
            length_null: target.build_length_null(concepts)?,
        })
    }

    /// `statistic` against translators that are refit on pairs permuted within length strata.
    pub(super) fn test_against_length<S: Statistic>(
        &self,
        label: &str,
        statistic: impl Fn(&Translator) -> Result<S> + Sync,
    ) -> Result<S::Outcomes> {
        let label = format!("same-length refits for {label}");
        let trials = self.config.build_trials(self.config.draw_count, &label);
        Ok(trials.run(&self.length_null, |order| statistic(&self.pairs.refit(order)?))?)
    }
}
