//! Items given as feature rows, or as a matrix of their distances or similarities.

use faer::{Mat, MatRef};

use super::{Cka, Similarity};
use crate::linalg::{centre_columns, compute_gram, map_entries};
use crate::{Error, Result, check};

/// Relative to the largest entry. Distances computed in f32 or rounded for a file are this inexact.
const TOLERANCE: f64 = 2e-3;

/// What the entries of a [`Representation`] mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixKind {
    /// Each row holds one item's coordinates.
    Features,
    /// Entry `(i, j)` is larger when items `i` and `j` are less alike.
    Distances,
    /// Entry `(i, j)` is larger when items `i` and `j` are more alike.
    Similarities,
}

/// A matrix that describes items, and its [`MatrixKind`].
///
/// ```
/// use conceptology_geometry::{MatrixKind, Representation, faer::mat};
///
/// let distances = Representation::from_matrix(mat![[0.0, 1.0, 4.0], [1.0, 0.0, 2.0], [4.0, 2.0, 0.0]])?;
/// assert_eq!(distances.get_kind(), MatrixKind::Distances);
/// assert_eq!(distances.compute_similarity()?.dissimilarities(), [1.0, 4.0, 2.0]);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Representation {
    kind: MatrixKind,
    matrix: Mat<f64>,
}

impl Representation {
    /// Treats the rows as features, whatever the matrix looks like.
    ///
    /// # Errors
    /// If there are fewer than 2 rows, or a value is not finite.
    pub fn from_features(matrix: Mat<f64>) -> Result<Self> {
        check::matrix(matrix.as_ref(), 2)?;
        Ok(Self { kind: MatrixKind::Features, matrix })
    }

    /// Detects the kind. A square matrix that is symmetric, or has only one triangle filled, holds
    /// distances if its diagonal is zero, and similarities if its diagonal dominates. Any other
    /// matrix holds features.
    ///
    /// # Errors
    /// As [`Representation::from_features`]; if a symmetric matrix has neither diagonal; or if a
    /// matrix with zeros only on its diagonal is not symmetric.
    pub fn from_matrix(mut matrix: Mat<f64>) -> Result<Self> {
        let size = matrix.nrows();
        if size != matrix.ncols() || size < 3 {
            return Self::from_features(matrix);
        }
        fill_empty_triangle(&mut matrix);
        check::matrix(matrix.as_ref(), 2)?;
        let tolerance = TOLERANCE * matrix.norm_max();
        let has_zero_diagonal = (0..size).all(|index| matrix[(index, index)].abs() <= tolerance);
        let is_asymmetric =
            |&(i, j): &(usize, usize)| (matrix[(i, j)] - matrix[(j, i)]).abs() > tolerance;
        if let Some((row, column)) = iterate_pairs(size).find(is_asymmetric) {
            let is_positive = |(i, j)| matrix[(i, j)].min(matrix[(j, i)]) > tolerance;
            if has_zero_diagonal && iterate_pairs(size).all(is_positive) {
                return Err(Error::NotSymmetric { row, column });
            }
            return Self::from_features(matrix);
        }
        let is_below_diagonal =
            |(i, j)| matrix[(i, j)] <= matrix[(i, i)].max(matrix[(j, j)]) + tolerance;
        let kind = if has_zero_diagonal {
            MatrixKind::Distances
        } else if iterate_pairs(size).all(is_below_diagonal) {
            MatrixKind::Similarities
        } else {
            return Err(Error::NotApplicable {
                reason: "the matrix is symmetric, but could hold distances or similarities; set its \
                         diagonal to 0 for distances, or to its largest value for similarities",
            });
        };
        for (i, j) in iterate_pairs(size) {
            matrix[(i, j)] = matrix[(i, j)].midpoint(matrix[(j, i)]);
            matrix[(j, i)] = matrix[(i, j)];
        }
        Ok(Self { kind, matrix })
    }

    /// What the entries mean.
    pub fn get_kind(&self) -> MatrixKind {
        self.kind
    }

    /// The entries, with one row for each item.
    pub fn get_matrix(&self) -> MatRef<'_, f64> {
        self.matrix.as_ref()
    }

    /// The number of items.
    pub fn count_items(&self) -> usize {
        self.matrix.nrows()
    }

    /// Item `i` of the result is item `order[i]`. Distances and similarities have their columns
    /// reordered too.
    ///
    /// # Errors
    /// If `order` is not a permutation of the items.
    pub fn reorder_items(&self, order: &[usize]) -> Result<Self> {
        check::permutation(order, self.count_items())?;
        Ok(self.average_items(&Vec::from_iter(order.iter().map(|&item| vec![item]))))
    }

    /// The geometry that RSA compares: [`Similarity::centred_cosine`] of features, and otherwise
    /// the upper triangle.
    ///
    /// # Errors
    /// As the constructors of [`Similarity`].
    pub fn compute_similarity(&self) -> Result<Similarity> {
        match self.kind {
            MatrixKind::Features => Similarity::centred_cosine(self.get_matrix()),
            MatrixKind::Distances => Similarity::from_dissimilarities(self.get_matrix()),
            MatrixKind::Similarities => Similarity::from_similarities(self.get_matrix()),
        }
    }

    /// Linear, debiased CKA. Similarities are their own kernel, and that of distances is `-d² / 2`,
    /// so Euclidean distances give the same value as their features.
    ///
    /// # Errors
    /// As [`Cka::new`].
    pub fn compute_cka(&self, other: &Self) -> Result<Cka> {
        if [self.kind, other.kind] == [MatrixKind::Features; 2] {
            return Cka::linear(self.get_matrix(), other.get_matrix());
        }
        check::same("the numbers of items", self.count_items(), other.count_items())?;
        check::at_least("items", self.count_items(), 4)?;
        check::pairwise_item_count(self.count_items())?;
        Cka::from_kernels(|| self.compute_kernel(), || other.compute_kernel())
    }

    /// The items' inner products, up to centring.
    pub(super) fn compute_kernel(&self) -> Mat<f64> {
        match self.kind {
            MatrixKind::Features => compute_gram(centre_columns(self.get_matrix()).as_ref()),
            MatrixKind::Distances => {
                map_entries(self.get_matrix(), |_, _, value| -0.5 * value * value.abs())
            }
            MatrixKind::Similarities => self.matrix.clone(),
        }
    }

    /// One item for each list of item indices.
    pub(super) fn average_items(&self, members: &[Vec<usize>]) -> Self {
        let mut matrix = average_rows(self.get_matrix(), members);
        if self.kind != MatrixKind::Features {
            matrix = average_rows(matrix.transpose(), members);
        }
        if self.kind == MatrixKind::Distances {
            matrix.diagonal_mut().fill(0.0);
        }
        Self { kind: self.kind, matrix }
    }
}

/// Row `i` of the result is the mean of the rows `members[i]`.
pub(super) fn average_rows(rows: MatRef<'_, f64>, members: &[Vec<usize>]) -> Mat<f64> {
    Mat::from_fn(members.len(), rows.ncols(), |index, column| {
        let sum: f64 = members[index].iter().map(|&row| rows[(row, column)]).sum();
        sum / members[index].len() as f64
    })
}

/// Every `(i, j)` with `j < i < size`, in column-major order.
pub(super) fn iterate_pairs(size: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..size).flat_map(move |j| (j + 1..size).map(move |i| (i, j)))
}

/// Mirrors a matrix that has a constant diagonal and one triangle of zeros or NaN.
fn fill_empty_triangle(matrix: &mut Mat<f64>) {
    let size = matrix.nrows();
    let diagonal = matrix[(0, 0)];
    if !(0..size).all(|index| matrix[(index, index)] == diagonal) {
        return;
    }
    for is_transposed in [false, true] {
        let mut view =
            if is_transposed { matrix.as_mut().transpose_mut() } else { matrix.as_mut() };
        if iterate_pairs(size).all(|cell| view[cell] == 0.0 || view[cell].is_nan()) {
            iterate_pairs(size).for_each(|(i, j)| view[(i, j)] = view[(j, i)]);
            return;
        }
    }
}
