//! Section 5: the shared geometry, and how its translator depends on rank and data.

use anyhow::Result;
use conceptology_geometry::Alignment;
use conceptology_nulls::Interval;
use conceptology_residual::Protocol;

use super::model_pair::{ModelPair, fit_and_retrieve};
use crate::pipeline::statistics::estimate_rate;
use crate::pipeline::transfer::{Certificate, ProbeTransfer, SimilarityAnalysis};

/// The ranks and pair counts of a sweep, as far as the fit split allows.
const SWEEP_SIZES: [usize; 6] = [10, 25, 50, 100, 200, 400];

/// One translator of a sweep.
#[derive(Debug)]
pub struct SweepPoint {
    /// Its rank, or the number of pairs that it was fit on.
    pub size: usize,
    /// Its retrieval rate for held-out centroids.
    pub top1: Interval,
}

/// The results of section 5 under one protocol.
#[derive(Debug)]
pub struct GeometryResult {
    /// How the models were read.
    pub protocol: Protocol,
    /// RSA and retrieval.
    pub similarity: SimilarityAnalysis,
    /// From [`sweep_rank`].
    pub rank_sweep: Vec<SweepPoint>,
    /// From [`sweep_pair_count`].
    pub pair_count_sweep: Vec<SweepPoint>,
    /// Ported concept-pair probes.
    pub probes: ProbeTransfer,
    /// The ported familiarity probe.
    pub familiarity: Certificate,
    /// The familiarity AUROC of length and token rarity alone.
    pub familiarity_covariate_auroc: f64,
}

/// Retrieval through translators of increasing rank, each fit on the whole fit split.
pub fn sweep_rank(pair: &ModelPair<'_>) -> Result<Vec<SweepPoint>> {
    sweep_sizes(pair, |rank| (pair.config.alignment.rank(rank), pair.config.split.fit.len()))
}

/// Retrieval through translators that are fit on increasing prefixes of the fit split.
pub fn sweep_pair_count(pair: &ModelPair<'_>) -> Result<Vec<SweepPoint>> {
    sweep_sizes(pair, |pair_count| (pair.config.alignment, pair_count))
}

/// `get_settings` maps a size to an alignment and the number of concepts to fit it on.
fn sweep_sizes(
    pair: &ModelPair<'_>,
    get_settings: impl Fn(usize) -> (Alignment, usize),
) -> Result<Vec<SweepPoint>> {
    let split = &pair.config.split;
    let held_out = pair.compute_centroids(&split.held_out)?;
    let measure_size = |size| {
        let (alignment, pair_count) = get_settings(size);
        let fit = pair.compute_centroids(&split.fit[..pair_count])?;
        let retrieval = fit_and_retrieve(alignment, &fit, &held_out)?;
        Ok(SweepPoint { size, top1: estimate_rate(retrieval.hits(1))? })
    };
    SWEEP_SIZES.into_iter().filter(|&size| size <= split.fit.len()).map(measure_size).collect()
}
