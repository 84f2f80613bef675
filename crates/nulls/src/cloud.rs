//! Nulls that replace a cloud of points. Rows are items.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use rand::seq::SliceRandom;

use crate::error::check_matrix;
use crate::linalg::{centre, draw_gaussian, orthonormalise, solve_by_r};
use crate::{Null, Result, Rng};

/// Shuffles each column on its own: the values stay, their dependence goes.
///
/// Any correlated cloud beats this null, clustered or not. Use [`Anisotropy`] to test for more.
#[derive(Clone, Debug)]
pub struct ColumnShuffle {
    rows: Mat<f64>,
}

impl ColumnShuffle {
    /// # Errors
    /// If there are fewer than 2 rows, or a value is not finite.
    pub fn new(rows: MatRef<'_, f64>) -> Result<Self> {
        check_matrix(rows, 2)?;
        Ok(Self { rows: rows.to_owned() })
    }
}

impl Null for ColumnShuffle {
    type Draw = Mat<f64>;

    fn observed(&self) -> Mat<f64> {
        self.rows.clone()
    }

    fn draw(&self, rng: &mut Rng) -> Mat<f64> {
        let mut rows = self.rows.clone();
        (0..rows.ncols()).for_each(|column| rows.col_as_slice_mut(column).shuffle(rng));
        rows
    }
}

/// Mixes the centred rows by a uniformly random rotation that keeps their mean. Every draw has
/// exactly the real mean and covariance, and the test is exact for Gaussian rows of any width.
///
/// ```
/// use conceptology_nulls::{Anisotropy, Trials, faer::Mat};
///
/// // Two tight clusters: more of the points lie far from the centre than a covariance explains.
/// let rows = Mat::from_fn(60, 2, |i, j| (i % 2) as f64 * 10.0 + ((i * 7 + j) as f64).sin());
/// let spread = |rows: &Mat<f64>| rows.col(0).iter().map(|x| (x - 5.0).abs()).sum::<f64>();
/// assert_eq!(Trials::new(199, 0).run(&Anisotropy::new(rows.as_ref())?, spread)?.p(), 0.005);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Anisotropy(CentredRows);

impl Anisotropy {
    /// # Errors
    /// If there are fewer than 2 rows, or a value is not finite.
    pub fn new(rows: MatRef<'_, f64>) -> Result<Self> {
        CentredRows::new(rows).map(Self)
    }
}

impl Null for Anisotropy {
    type Draw = Mat<f64>;

    fn observed(&self) -> Mat<f64> {
        self.0.rows.clone()
    }

    fn draw(&self, rng: &mut Rng) -> Mat<f64> {
        let mut mixing = self.0.gaussian_mixing(rng);
        centre(&mut mixing);
        match solve_by_r(&mixing, &self.0.root) {
            Some(root) => self.0.mix(mixing, &root, 1.0),
            None => self.0.mix(orthonormalise(mixing), &self.0.root, 1.0),
        }
    }
}

/// The paper's null: independent Gaussian rows with the real mean and covariance.
///
/// It is biased when the width exceeds the number of rows, because a sample from an estimated
/// covariance is more lopsided than the data behind the estimate. Prefer [`Anisotropy`].
#[derive(Clone, Debug)]
pub struct MatchedGaussian(CentredRows);

impl MatchedGaussian {
    /// # Errors
    /// If there are fewer than 2 rows, or a value is not finite.
    pub fn new(rows: MatRef<'_, f64>) -> Result<Self> {
        CentredRows::new(rows).map(Self)
    }
}

impl Null for MatchedGaussian {
    type Draw = Mat<f64>;

    fn observed(&self) -> Mat<f64> {
        self.0.rows.clone()
    }

    fn draw(&self, rng: &mut Rng) -> Mat<f64> {
        let freedom = (self.0.rows.nrows() - 1) as f64;
        self.0.mix(self.0.gaussian_mixing(rng), &self.0.root, freedom.sqrt().recip())
    }
}

/// A cloud as its mean and a root of its scatter, so that the covariance is never formed.
#[derive(Clone, Debug)]
struct CentredRows {
    rows: Mat<f64>,
    mean: Vec<f64>,
    /// `min(rows - 1, width)` rows, with `rootᵀ root = centredᵀ centred`.
    root: Mat<f64>,
}

impl CentredRows {
    fn new(rows: MatRef<'_, f64>) -> Result<Self> {
        check_matrix(rows, 2)?;
        let (count, width) = rows.shape();
        let mut centred = rows.to_owned();
        let mean = centre(&mut centred);
        let root = if count > width + 1 {
            let mut root = Mat::zeros(width, width);
            let basis = orthonormalise(centred.clone());
            matmul(&mut root, Accum::Replace, basis.transpose(), &centred, 1.0, Par::Seq);
            root
        } else {
            // The reflection that takes the all-ones direction to the first row leaves that row
            // zero, as the columns are centred. These are the other rows.
            let share = ((count as f64).sqrt() + 1.0).recip();
            Mat::from_fn(count - 1, width, |i, j| centred[(i + 1, j)] - share * centred[(0, j)])
        };
        Ok(Self { rows: rows.to_owned(), mean, root })
    }

    fn gaussian_mixing(&self, rng: &mut Rng) -> Mat<f64> {
        draw_gaussian(self.rows.nrows(), self.root.nrows(), rng)
    }

    /// `mean + scale * mixing * root`.
    fn mix(&self, mixing: Mat<f64>, root: &Mat<f64>, scale: f64) -> Mat<f64> {
        let mut rows = Mat::from_fn(mixing.nrows(), self.mean.len(), |_, column| self.mean[column]);
        matmul(&mut rows, Accum::Add, &mixing, root, scale, Par::Seq);
        rows
    }
}
