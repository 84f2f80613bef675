//! Putting columns on one scale.

use faer::{Mat, MatRef, Row, RowRef};

use crate::linalg::{compute_column_means, map_entries};
use crate::{Result, check};

/// Each column's mean and standard deviation, learnt from some rows and applied to any.
///
/// ```
/// use conceptology_geometry::{Standardiser, faer::mat};
///
/// let standardiser = Standardiser::fit(mat![[0.0, 5.0], [4.0, 5.0]].as_ref())?;
/// assert_eq!(standardiser.apply(mat![[6.0, 5.0]].as_ref())?, mat![[2.0, 0.0]]);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Standardiser {
    pub(crate) mean: Row<f64>,
    pub(crate) scale: Row<f64>,
}

impl Standardiser {
    /// Deviations divide by the number of rows. A constant column keeps a scale of 1.
    ///
    /// # Errors
    /// If there are no rows, or a value is not finite.
    pub fn fit(rows: MatRef<'_, f64>) -> Result<Self> {
        check::matrix(rows, 1)?;
        Ok(Self::fit_unchecked(rows, true))
    }

    /// Without `rescale`, it only centres.
    pub(crate) fn fit_unchecked(rows: MatRef<'_, f64>, rescale: bool) -> Self {
        let mean = compute_column_means(rows);
        let variance = |column: usize| {
            let squares = rows.col(column).iter().map(|value| (value - mean[column]).powi(2));
            squares.sum::<f64>() / rows.nrows() as f64
        };
        Self::from_variances(mean.clone(), variance, rescale)
    }

    pub(crate) fn from_variances(
        mean: Row<f64>,
        variance: impl Fn(usize) -> f64,
        rescale: bool,
    ) -> Self {
        let scale = |column| {
            let deviation = variance(column).sqrt();
            // Anything smaller is the rounding of a constant, which must not be magnified.
            let varies = deviation > (1e-14 * mean[column].abs()).max(1e-140);
            if varies { deviation } else { 1.0 }
        };
        let scale = Row::from_fn(mean.ncols(), |column| if rescale { scale(column) } else { 1.0 });
        Self { mean, scale }
    }

    /// Each column's mean.
    pub fn mean(&self) -> RowRef<'_, f64> {
        self.mean.as_ref()
    }

    /// What each column is divided by.
    pub fn scale(&self) -> RowRef<'_, f64> {
        self.scale.as_ref()
    }

    /// `(rows - mean) / scale`.
    ///
    /// # Errors
    /// If the width differs, or a value is not finite.
    pub fn apply(&self, rows: MatRef<'_, f64>) -> Result<Mat<f64>> {
        check::of_width(rows, self.mean.ncols())?;
        Ok(self.apply_unchecked(rows))
    }

    pub(crate) fn apply_unchecked(&self, rows: MatRef<'_, f64>) -> Mat<f64> {
        map_entries(rows, |_, column, value| (value - self.mean[column]) / self.scale[column])
    }
}
