//! Whether rows form clusters that their covariance does not explain (sections 3 and 11).

use anyhow::Result;
use conceptology_geometry::{KMeans, Pca, Similarity};
use conceptology_nulls::{
    Anisotropy, ColumnShuffle, MatchedGaussian, Outcome, RandomEmbeddings, Trials,
};
use faer::{Mat, MatRef};

use crate::pipeline::transfer::SIGNIFICANCE_LEVEL;

/// The result of a test against the anisotropy null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnisotropyVerdict {
    /// The statistic is significantly above that of samples with the same covariance.
    ExceedsNull,
    /// The covariance alone could give the statistic.
    ExplainedByCovariance,
}

impl AnisotropyVerdict {
    /// Judges the `outcome` of the anisotropy null.
    pub fn from_outcome(outcome: &Outcome) -> Self {
        match outcome.p() <= SIGNIFICANCE_LEVEL {
            true => Self::ExceedsNull,
            false => Self::ExplainedByCovariance,
        }
    }
}

/// The silhouette of k-means, against three nulls.
#[derive(Debug)]
pub struct ClusterTest {
    /// Each column is permuted independently.
    pub column_shuffle: Outcome,
    /// The covariance is preserved exactly.
    pub anisotropy: Outcome,
    /// The paper's Gaussian, which preserves the covariance on average.
    pub gaussian: Outcome,
}

impl ClusterTest {
    /// Tests `rows` for `cluster_count` clusters.
    pub fn measure(
        rows: MatRef<'_, f64>,
        cluster_count: usize,
        trials: &Trials<'_>,
    ) -> Result<Self> {
        let statistic = |rows: &Mat<f64>| compute_silhouette(rows, cluster_count);
        Ok(Self {
            column_shuffle: trials.run(&ColumnShuffle::new(rows)?, statistic)?,
            anisotropy: test_against_anisotropy(rows, cluster_count, trials)?,
            gaussian: trials.run(&MatchedGaussian::new(rows)?, statistic)?,
        })
    }

    /// Whether the silhouette exceeds the anisotropy null.
    pub fn judge(&self) -> AnisotropyVerdict {
        AnisotropyVerdict::from_outcome(&self.anisotropy)
    }
}

/// The silhouette against the anisotropy null alone.
pub(super) fn test_against_anisotropy(
    rows: MatRef<'_, f64>,
    cluster_count: usize,
    trials: &Trials<'_>,
) -> Result<Outcome> {
    Ok(trials.run(&Anisotropy::new(rows)?, |rows| compute_silhouette(rows, cluster_count))?)
}

/// Draws unclustered rows with the covariance of `rows`, and offsets them by `cluster_count` centres
/// in turn. The centres are `separation` apart, in standard deviations of the first component.
pub fn plant_clusters(
    rows: MatRef<'_, f64>,
    cluster_count: usize,
    separation: f64,
    seed: u64,
) -> Result<Mat<f64>> {
    let sample = Trials::new(1, !seed).map(&Anisotropy::new(rows)?, Mat::clone).remove(0);
    let scores = Pca::fit(rows, Some(1))?.scores(rows)?;
    let deviation = scores.norm_l2() / (rows.nrows() as f64).sqrt();
    let ids = Vec::from_iter(0..cluster_count as u32);
    let centres = RandomEmbeddings::new(rows.ncols(), seed).pool(&Vec::from_iter(ids.chunks(1)))?;
    let scale = separation * deviation / (2.0 * rows.ncols() as f64).sqrt();
    Ok(Mat::from_fn(rows.nrows(), rows.ncols(), |row, column| {
        sample[(row, column)] + scale * centres[(row % cluster_count, column)]
    }))
}

fn compute_silhouette(rows: &Mat<f64>, cluster_count: usize) -> Result<f64> {
    let clustering = KMeans::new(cluster_count, 0).restarts(3).fit(rows.as_ref())?;
    Ok(Similarity::euclidean(rows.as_ref())?.silhouette(&clustering.labels)?)
}
