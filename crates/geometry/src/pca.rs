//! Principal components.

use faer::{Mat, MatRef, Row};

use crate::linalg::{
    compute_column_means, compute_gram, compute_numerical_rank, decompose_symmetric, dot,
    map_entries, matmul, subtract_row,
};
use crate::ranks::{Rounding, normalise};
use crate::{Error, Result, Spectrum, check};

/// The principal axes of a cloud.
///
/// Only axes along which the rows really vary are kept: one whose deviation is under about a
/// millionth of the largest is rounding. An axis's largest loading is positive.
///
/// ```
/// use conceptology_geometry::{Pca, faer::mat};
///
/// let line = mat![[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]];
/// let pca = Pca::fit(line.as_ref(), None)?;
/// assert_eq!(pca.rank(), 1);
/// assert!((pca.scores(line.as_ref())?[(2, 0)] - 5.0).abs() < 1e-12);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pca {
    mean: Row<f64>,
    pub(crate) axes: Axes,
    pub(crate) spectrum: Spectrum,
}

impl Pca {
    /// Keeps at most `rank` axes, or all of them.
    ///
    /// # Errors
    /// If there are fewer than 2 rows, they do not vary, a value is not finite, or `rank` is 0.
    pub fn fit(rows: MatRef<'_, f64>, rank: Option<usize>) -> Result<Self> {
        check::matrix(rows, 2)?;
        check::at_least("components", rank.unwrap_or(1), 1)?;
        let mean = compute_column_means(rows);
        let axes = Axes::of_centred(subtract_row(rows, mean.as_ref()).as_ref(), None)?;
        let variances = axes.scatter.iter().map(|sum| sum / (rows.nrows() - 1) as f64).collect();
        Ok(Self { mean, axes: axes.truncated(rank), spectrum: Spectrum { variances } })
    }

    /// The number of axes kept.
    pub fn rank(&self) -> usize {
        self.axes.rank()
    }

    /// `[width, rank]`: one unit column for each axis, the largest variance first.
    pub fn axes(&self) -> MatRef<'_, f64> {
        self.axes.basis.as_ref()
    }

    /// The variances along all the axes, kept or not.
    pub fn spectrum(&self) -> &Spectrum {
        &self.spectrum
    }

    /// The coordinates of `rows` along the axes.
    ///
    /// # Errors
    /// If the width differs, or a value is not finite.
    pub fn scores(&self, rows: MatRef<'_, f64>) -> Result<Mat<f64>> {
        check::of_width(rows, self.mean.ncols())?;
        Ok(matmul(subtract_row(rows, self.mean.as_ref()).as_ref(), self.axes()))
    }

    /// Pearson's correlation of each kept component with a covariate, such as one over length.
    ///
    /// ```
    /// use conceptology_geometry::{Pca, faer::mat};
    ///
    /// let rows = mat![[10.0, 0.1], [20.0, 0.0], [30.0, 0.1]];
    /// let pca = Pca::fit(rows.as_ref(), Some(1))?;
    /// assert!(pca.correlations(rows.as_ref(), &[1.0, 2.0, 3.0])?[0] > 0.999);
    /// # Ok::<(), conceptology_geometry::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the sizes differ, or the covariate or a component is constant over these rows.
    pub fn correlations(&self, rows: MatRef<'_, f64>, covariate: &[f64]) -> Result<Vec<f64>> {
        check::same("the numbers of rows and covariate values", rows.nrows(), covariate.len())?;
        check::values(covariate)?;
        let mut covariate = covariate.to_vec();
        normalise(&mut covariate, Rounding::NONE, "the covariate")?;
        let mut scores = self.scores(rows)?;
        let correlation = |component| {
            let scores = scores.col_as_slice_mut(component);
            normalise(scores, Rounding::NONE, "a component")?;
            Ok(dot(scores, &covariate).clamp(-1.0, 1.0))
        };
        (0..self.rank()).map(correlation).collect()
    }
}

/// Principal axes, with the sum of squares along each.
#[derive(Clone, Debug)]
pub(crate) struct Axes {
    pub basis: Mat<f64>,
    pub scatter: Vec<f64>,
}

impl Axes {
    /// Decomposes the smaller of the two Gram matrices, which is several times faster than an SVD.
    pub fn of_centred(rows: MatRef<'_, f64>, rank: Option<usize>) -> Result<Self> {
        let (count, width) = rows.shape();
        if count > width {
            return Ok(
                Self::of_scatter(compute_gram(rows.transpose()).as_ref(), count)?.truncated(rank)
            );
        }
        let Self { basis, scatter } =
            Self::of_scatter(compute_gram(rows).as_ref(), width)?.truncated(rank);
        let lengths: Vec<f64> = scatter.iter().map(|sum| sum.sqrt()).collect();
        let mixing = map_entries(basis.as_ref(), |_, axis, value| value / lengths[axis]);
        Ok(Self { basis: fix_signs(matmul(rows.transpose(), mixing.as_ref()).as_ref()), scatter })
    }

    /// From a matrix whose entries are sums of `terms` products.
    pub fn of_scatter(matrix: MatRef<'_, f64>, terms: usize) -> Result<Self> {
        let (mut scatter, vectors) = decompose_symmetric(matrix)?;
        scatter.truncate(compute_numerical_rank(&scatter, terms.max(matrix.nrows())));
        if scatter.is_empty() {
            return Err(Error::NoVariance { what: "the rows" });
        }
        Ok(Self { basis: fix_signs(vectors.subcols(0, scatter.len())), scatter })
    }

    pub fn rank(&self) -> usize {
        self.scatter.len()
    }

    pub fn total(&self) -> f64 {
        self.scatter.iter().sum()
    }

    pub fn truncated(mut self, rank: Option<usize>) -> Self {
        self.scatter.truncate(rank.unwrap_or(usize::MAX));
        self.basis.truncate(self.basis.nrows(), self.scatter.len());
        self
    }
}

fn fix_signs(basis: MatRef<'_, f64>) -> Mat<f64> {
    let larger = |best: f64, &value: &f64| if value.abs() > best.abs() { value } else { best };
    let signs: Vec<f64> =
        basis.col_iter().map(|axis| axis.iter().fold(0.0, larger).signum()).collect();
    map_entries(basis, |_, axis, value| value * signs[axis])
}
