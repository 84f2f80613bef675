//! The settings that the steps of a comparison share.

use anyhow::Result;
use conceptology_geometry::{Alignment, Split};
use conceptology_nulls::Trials;
use conceptology_residual::Protocol;
use conceptology_store::TrainingTexts;

use crate::pipeline::corpus::Corpus;
use crate::pipeline::progress;

/// A score exceeds a null if its p-value is at most this.
pub const SIGNIFICANCE_LEVEL: f64 = 0.01;
/// The rank of the paper's rotations.
const PAPER_RANK: usize = 100;

/// The settings that every step of a comparison between two models shares.
#[derive(Clone, Debug)]
pub struct ExperimentConfig {
    /// Which concepts are fit on, and which are held out.
    pub split: Split,
    /// The sentences of the fit split, which are excluded from every test set.
    pub fit_texts: TrainingTexts,
    /// How translators are fit.
    pub alignment: Alignment,
    /// For each null that does not run a model.
    pub draw_count: usize,
    /// The seed of every random choice.
    pub seed: u64,
}

impl ExperimentConfig {
    /// Splits `corpus`. The alignment is the paper's under its protocol, and otherwise the default.
    pub fn new(corpus: &Corpus, protocol: Protocol, draw_count: usize, seed: u64) -> Result<Self> {
        let alignment = match protocol == Protocol::Paper {
            true => Alignment::raw().rank(PAPER_RANK),
            false => Alignment::default(),
        };
        let split = corpus.split_concepts(seed)?;
        let fit_texts = TrainingTexts::from_keys(corpus.get_keys(&split.fit));
        Ok(Self { split, fit_texts, alignment, draw_count, seed })
    }

    /// Trials under this seed, which report their progress as `label`.
    pub fn build_trials(&self, draw_count: usize, label: &str) -> Trials<'static> {
        Trials::new(draw_count, self.seed)
            .progress(progress::track_task(format!("Drawing {label}")))
    }
}
