//! Diagnostics of one model's activations: the spectrum, and its dependence on text length.

use anyhow::Result;
use conceptology_geometry::{ConceptScan, Pca};

use super::activations::CorpusActivations;

/// The block that a model was read at, and the spectrum of its concept centroids there.
#[derive(Debug)]
pub struct ActivationSummary {
    /// Counted from 0.
    pub block: usize,
    /// The scan that selected `block`, if there was one.
    pub scan: Option<ConceptScan>,
    /// Attention sinks that were excluded from pooling.
    pub sink_count: usize,
    /// The effective number of dimensions.
    pub participation_ratio: f64,
    /// The fraction of the variance in the first principal component.
    pub first_component_share: f64,
    /// The absolute correlation of that component with inverse length.
    pub length_correlation: f64,
    /// Each concept's inverse length, and its score on that component.
    pub length_points: Vec<(f64, f64)>,
}

impl ActivationSummary {
    /// Fits the first principal component of the centroids.
    pub fn measure(activations: &CorpusActivations<'_>) -> Result<Self> {
        let centroids = activations.features.rows.centroids();
        let inverse_lengths = activations.features.inverse_lengths.centroids();
        let inverse_lengths = inverse_lengths.col_as_slice(0);
        let pca = Pca::fit(centroids.as_ref(), Some(1))?;
        // The correlation is undefined only if all texts have one length, which then explains nothing.
        let correlations = pca.correlations(centroids.as_ref(), inverse_lengths);
        let scores = pca.scores(centroids.as_ref())?;
        Ok(Self {
            block: activations.block,
            scan: activations.scan.clone(),
            sink_count: activations.sink_count,
            participation_ratio: pca.spectrum().participation_ratio(),
            first_component_share: pca.spectrum().share(1),
            length_correlation: correlations.map_or(0.0, |correlations| correlations[0].abs()),
            length_points: inverse_lengths
                .iter()
                .copied()
                .zip(scores.col(0).iter().copied())
                .collect(),
        })
    }
}
