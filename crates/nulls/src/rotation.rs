//! The paper's two nulls for a fitted rotation.

use faer::{Mat, MatRef};

use crate::error::check_matrix;
use crate::linalg::draw_haar;
use crate::{Null, Permutation, Result, Rng};

/// The fitted rotation with its rows in a random order.
///
/// ```
/// use conceptology_nulls::{RandomRotation, RowShuffle, Trials, faer::Mat};
///
/// let rotation = Mat::<f64>::identity(20, 20);
/// let trace = |matrix: &Mat<f64>| matrix.diagonal().column_vector().sum();
/// let trials = Trials::new(199, 0);
/// assert_eq!(trials.run(&RowShuffle::new(rotation.as_ref())?, trace)?.p(), 0.005);
/// assert_eq!(trials.run(&RandomRotation::new(rotation.as_ref())?, trace)?.p(), 0.005);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RowShuffle {
    rotation: Mat<f64>,
}

impl RowShuffle {
    /// # Errors
    /// If there are fewer than 2 rows, or a value is not finite.
    pub fn new(rotation: MatRef<'_, f64>) -> Result<Self> {
        check_matrix(rotation, 2)?;
        Ok(Self { rotation: rotation.to_owned() })
    }
}

impl Null for RowShuffle {
    type Draw = Mat<f64>;

    fn observed(&self) -> Mat<f64> {
        self.rotation.clone()
    }

    fn draw(&self, rng: &mut Rng) -> Mat<f64> {
        let (rows, columns) = self.rotation.shape();
        let order = Permutation::all(rows).draw(rng);
        Mat::from_fn(rows, columns, |row, column| self.rotation[(order[row], column)])
    }
}

/// A uniformly random (Haar) orthogonal matrix in place of the fitted rotation. If that is not
/// square, a draw's rows or columns, whichever are fewer, are orthonormal.
///
/// See [`RowShuffle`] for an example.
#[derive(Clone, Debug)]
pub struct RandomRotation {
    rotation: Mat<f64>,
}

impl RandomRotation {
    /// # Errors
    /// If the matrix is empty, or a value is not finite.
    pub fn new(rotation: MatRef<'_, f64>) -> Result<Self> {
        check_matrix(rotation, 1)?;
        Ok(Self { rotation: rotation.to_owned() })
    }
}

impl Null for RandomRotation {
    type Draw = Mat<f64>;

    fn observed(&self) -> Mat<f64> {
        self.rotation.clone()
    }

    fn draw(&self, rng: &mut Rng) -> Mat<f64> {
        draw_haar(self.rotation.nrows(), self.rotation.ncols(), rng)
    }
}
