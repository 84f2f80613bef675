//! Signs that a few directions, or one nuisance, dominate a cloud.

use std::fmt;

use faer::MatRef;
use serde::{Deserialize, Serialize};

use crate::linalg::centre_columns;
use crate::{Error, Result, check};

/// A cloud's variances along its principal axes, from [`Pca::spectrum`](crate::Pca::spectrum).
///
/// ```
/// use conceptology_geometry::{Pca, faer::mat};
///
/// let square = mat![[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]];
/// let pca = Pca::fit(square.as_ref(), None)?;
/// assert_eq!(pca.spectrum().to_string(), "participation ratio 2.0, 50.0% of variance in the first of 2 components");
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spectrum {
    /// The non-zero variances (with `n - 1`), largest first.
    pub variances: Vec<f64>,
}

impl Spectrum {
    /// The share of all variance that lies in the first `components`.
    pub fn share(&self, components: usize) -> f64 {
        self.variances.iter().take(components).sum::<f64>() / self.variances.iter().sum::<f64>()
    }

    /// `(Σλ)² / Σλ²`: how many dimensions the cloud effectively fills.
    pub fn participation_ratio(&self) -> f64 {
        let total: f64 = self.variances.iter().sum();
        self.variances.iter().map(|variance| (variance / total).powi(2)).sum::<f64>().recip()
    }
}

impl fmt::Display for Spectrum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ratio, first, count) =
            (self.participation_ratio(), 100.0 * self.share(1), self.variances.len());
        write!(
            f,
            "participation ratio {ratio:.1}, {first:.1}% of variance in the first of {count} components"
        )
    }
}

/// One column's share of a cloud's variance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DimensionShare {
    /// The column.
    pub dimension: usize,
    /// Its variance over that of all columns.
    pub share: f64,
}

impl fmt::Display for DimensionShare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dimension {} holds {:.1}% of the variance", self.dimension, 100.0 * self.share)
    }
}

/// The `count` columns with the most variance, largest first. In language models a few "rogue"
/// ones can decide every cosine.
///
/// ```
/// use conceptology_geometry::{dominant_dimensions, faer::mat};
///
/// let top = dominant_dimensions(mat![[0.0, 0.0], [1.0, 3.0]].as_ref(), 1)?;
/// assert_eq!(top[0].to_string(), "dimension 1 holds 90.0% of the variance");
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
///
/// # Errors
/// If there are fewer than 2 rows, they do not vary, or a value is not finite.
pub fn dominant_dimensions(rows: MatRef<'_, f64>, count: usize) -> Result<Vec<DimensionShare>> {
    check::matrix(rows, 2)?;
    let squares: Vec<f64> =
        centre_columns(rows).col_iter().map(|column| column.squared_norm_l2()).collect();
    let total: f64 = squares.iter().sum();
    if total == 0.0 {
        return Err(Error::NoVariance { what: "the rows" });
    }
    let share = |(dimension, sum): (usize, &f64)| DimensionShare { dimension, share: sum / total };
    let mut shares: Vec<_> = squares.iter().enumerate().map(share).collect();
    shares.sort_by(|a, b| b.share.total_cmp(&a.share));
    shares.truncate(count);
    Ok(shares)
}
