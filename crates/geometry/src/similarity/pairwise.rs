//! The dissimilarity of every pair of items.

use faer::{ColRef, Mat, MatRef};

use super::triangle::Triangle;
use crate::linalg::{
    centre_columns, compute_inverse_row_norms, compute_squared_row_norms, map_entries, mean,
};
use crate::ranks::Rounding;
use crate::{Error, Result, check};

/// A representation's geometry: how dissimilar each pair of its items is.
///
/// It holds `n (n - 1) / 2` numbers, and takes at most 32,768 items. Computed dissimilarities that
/// differ only by rounding (1e-12 or less) count as ties.
///
/// ```
/// use conceptology_geometry::{Similarity, faer::mat};
///
/// let rows = mat![[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]];
/// assert_eq!(Similarity::euclidean(rows.as_ref())?.dissimilarities(), [5.0, 10.0, 5.0]);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
///
/// # Errors
/// Every constructor needs at least 2 items and finite values.
#[derive(Clone, Debug, PartialEq)]
pub struct Similarity {
    pub(crate) pairs: Triangle,
    pub(super) rounding: Rounding,
}

impl Similarity {
    /// One minus the cosine between rows. A zero row is an error.
    pub fn cosine(rows: MatRef<'_, f64>) -> Result<Self> {
        check_rows(rows)?;
        Self::from_directions(rows)
    }

    /// One minus the cosine between rows, after subtracting each column's mean. This is the one to
    /// use for language models, whose rows share a large offset.
    pub fn centred_cosine(rows: MatRef<'_, f64>) -> Result<Self> {
        check_rows(rows)?;
        Self::from_directions(centre_columns(rows).as_ref())
    }

    /// One minus Pearson's correlation between rows. A constant row is an error.
    pub fn correlation(rows: MatRef<'_, f64>) -> Result<Self> {
        check_rows(rows)?;
        let means: Vec<f64> = rows.row_iter().map(|row| mean(row.iter())).collect();
        Self::from_directions(map_entries(rows, |row, _, value| value - means[row]).as_ref())
    }

    /// The distance between rows.
    pub fn euclidean(rows: MatRef<'_, f64>) -> Result<Self> {
        check_rows(rows)?;
        let near_origin = centre_columns(rows);
        let squares = compute_squared_row_norms(near_origin.as_ref());
        let pairs = Triangle::of_products(near_origin.as_ref(), |i, j, product| {
            let square = squares[i] + squares[j] - 2.0 * product;
            // Between close rows that subtraction cancels, so they are measured directly.
            if square > 1e-3 * (squares[i] + squares[j]) {
                return square.sqrt();
            }
            let differences =
                rows.row(i).iter().zip(rows.row(j).iter()).map(|(a, b)| (a - b).powi(2));
            differences.sum::<f64>().sqrt()
        });
        Ok(Self { pairs, rounding: Rounding::Relative(1e-12) })
    }

    /// How far apart items are in one number, such as length: a nuisance for partial RSA.
    pub fn from_covariate(values: &[f64]) -> Result<Self> {
        check_rows(ColRef::from_slice(values).as_mat())?;
        let pairs = Triangle::from_fn(values.len(), |i, j| (values[i] - values[j]).abs());
        Ok(Self { pairs, rounding: Rounding::Relative(1e-12) })
    }

    /// From a symmetric matrix in which larger means less alike. The diagonal is not used.
    pub fn from_dissimilarities(matrix: MatRef<'_, f64>) -> Result<Self> {
        check::same("the matrix's numbers of rows and columns", matrix.nrows(), matrix.ncols())?;
        let matrix = map_entries(matrix, |i, j, value| if i == j { 0.0 } else { value });
        check_rows(matrix.as_ref())?;
        // Loose enough for a matrix that was computed in f32.
        let tolerance = 1e-5 * matrix.norm_max();
        let mut cells =
            (0..matrix.nrows()).flat_map(|row| (0..row).map(move |column| (row, column)));
        if let Some((row, column)) =
            cells.find(|&(i, j)| (matrix[(i, j)] - matrix[(j, i)]).abs() > tolerance)
        {
            return Err(Error::NotSymmetric { row, column });
        }
        Ok(Self {
            pairs: Triangle::from_fn(matrix.nrows(), |i, j| matrix[(i, j)]),
            rounding: Rounding::NONE,
        })
    }

    /// From a symmetric matrix in which larger means more alike, such as people's ratings. Each
    /// dissimilarity is the largest similarity of two items, less their own.
    pub fn from_similarities(matrix: MatRef<'_, f64>) -> Result<Self> {
        let mut similarity = Self::from_dissimilarities(matrix)?;
        let largest = similarity.dissimilarities().iter().copied().fold(f64::MIN, f64::max);
        similarity.pairs.values.iter_mut().for_each(|value| *value = largest - *value);
        Ok(similarity)
    }

    /// The number of items.
    pub fn items(&self) -> usize {
        self.pairs.items
    }

    /// The upper triangle, row by row, as scipy's `pdist` orders it.
    pub fn dissimilarities(&self) -> &[f64] {
        &self.pairs.values
    }

    /// The full symmetric matrix of dissimilarities, with a zero diagonal.
    pub fn to_matrix(&self) -> Mat<f64> {
        self.pairs.to_square()
    }

    fn from_directions(rows: MatRef<'_, f64>) -> Result<Self> {
        let scales = compute_inverse_row_norms(rows)?;
        let pairs = Triangle::of_products(rows, |i, j, product| {
            (1.0 - product * scales[i] * scales[j]).clamp(0.0, 2.0)
        });
        Ok(Self { pairs, rounding: Rounding::Absolute(1e-14) })
    }

    pub(super) fn check_same_items(&self, other: &Self) -> Result<()> {
        check::same("the numbers of items", self.items(), other.items())
    }
}

fn check_rows(rows: MatRef<'_, f64>) -> Result<()> {
    check::pairwise_item_count(rows.nrows())?;
    check::matrix(rows, 2)
}
