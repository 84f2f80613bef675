//! Section 11: within-model clusters and cross-model RSA, on the same rows and against the same null.

use anyhow::Result;
use conceptology_residual::Protocol;

use super::clusters::{AnisotropyVerdict, ClusterTest};
use super::model_pair::ModelPair;
use crate::pipeline::transfer::SimilarityAnalysis;

/// The results of section 11 under one protocol.
#[derive(Debug)]
pub struct SeamResult {
    /// How the models were read.
    pub protocol: Protocol,
    /// The short name of the model whose rows were clustered.
    pub source_name: String,
    /// From [`test_source_clusters`].
    pub clusters: ClusterTest,
    /// RSA between the models.
    pub similarity: SimilarityAnalysis,
}

impl SeamResult {
    /// Whether the RSA exceeds the null that [`ClusterTest::judge`] uses.
    pub fn judge_rsa(&self) -> AnisotropyVerdict {
        AnisotropyVerdict::from_outcome(&self.similarity.anisotropy)
    }
}

/// Clusters the source's sentences in the first language alone, as languages would form clusters.
pub fn test_source_clusters(pair: &ModelPair<'_>, cluster_count: usize) -> Result<ClusterTest> {
    let rows = &pair.source.features.rows;
    let trials = pair.config.build_trials(pair.config.draw_count, "null samples for clusters");
    ClusterTest::measure(rows.rows(&rows.languages()[0])?, cluster_count, &trials)
}
