//! faer's routines, called so that no result depends on the number of threads.
//!
//! faer divides work by thread count, which changes the order of sums. Here every call is
//! sequential, and large products are cut into blocks of a fixed size that run in parallel.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::lu::partial_pivoting::factor;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::svd::{self, ComputeSvdVectors};
use faer::linalg::triangular_solve::{
    solve_unit_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Col, ColMut, Mat, MatMut, MatRef, Par, Row, RowRef, unzip, zip};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::{Error, Result};

/// Rows or columns in one parallel piece of a product.
pub(crate) const BLOCK: usize = 192;
/// The same for a triangle, whose pieces are unequal and so must be more.
pub(crate) const GRAM_BLOCK: usize = 120;

pub(crate) fn matmul_into(out: MatMut<'_, f64>, a: MatRef<'_, f64>, b: MatRef<'_, f64>) {
    faer::linalg::matmul::matmul(out, Accum::Replace, a, b, 1.0, Par::Seq);
}

/// `a b`.
pub(crate) fn matmul(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Mat<f64> {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    let copy = copy_to_column_major(b, a.nrows());
    let b = copy.as_ref().map_or(b, Mat::as_ref);
    let (target, a, b) = match a.nrows() > b.ncols() {
        true => (out.as_mut().transpose_mut(), b.transpose(), a.transpose()),
        false => (out.as_mut(), a, b),
    };
    // Small products are not worth another thread.
    if a.nrows() * a.ncols() * b.ncols() < 1 << 21 {
        matmul_into(target, a, b);
    } else {
        let blocks = target.par_col_chunks_mut(BLOCK).zip(b.par_col_chunks(BLOCK));
        blocks.for_each(|(target, b)| matmul_into(target, a, b));
    }
    out
}

/// `rows rowsᵀ`.
pub(crate) fn compute_gram(rows: MatRef<'_, f64>) -> Mat<f64> {
    matmul_symmetric(rows, rows.transpose())
}

/// `a b`, which is known to be symmetric, computing only one triangle.
pub(crate) fn matmul_symmetric(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Mat<f64> {
    let count = a.nrows();
    let mut out = Mat::zeros(count, count);
    let blocks = out.par_col_chunks_mut(GRAM_BLOCK).zip(b.par_col_chunks(GRAM_BLOCK));
    blocks.with_max_len(1).enumerate().for_each(|(block, (target, b))| {
        let first = block * GRAM_BLOCK;
        matmul_lower_into(
            target.subrows_mut(first, count - first),
            a.subrows(first, count - first),
            b,
        );
    });
    mirror_lower(out.as_mut());
    out
}

/// `a b` on and below the diagonal of `out`, which is at least as tall as it is wide.
pub(crate) fn matmul_lower_into(out: MatMut<'_, f64>, a: MatRef<'_, f64>, b: MatRef<'_, f64>) {
    let copy = copy_to_column_major(b, a.nrows());
    let b = copy.as_ref().map_or(b, Mat::as_ref);
    let ((corner, rest), (own, below)) =
        (out.split_at_row_mut(b.ncols()), a.split_at_row(b.ncols()));
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(corner, lower, Accum::Replace, own, full, b, full, 1.0, Par::Seq);
    matmul_into(rest, below, b);
}

/// A column-major copy of a right-hand factor, if enough `rows` will use it. faer would read it in
/// place, where long strides can cost a quarter of the speed.
fn copy_to_column_major(factor: MatRef<'_, f64>, rows: usize) -> Option<Mat<f64>> {
    (factor.row_stride() != 1 && rows >= 256).then(|| factor.to_owned())
}

/// Copies the lower triangle over the upper, in tiles that stay in cache.
pub(crate) fn mirror_lower(mut matrix: MatMut<'_, f64>) {
    const TILE: usize = 32;
    let count = matrix.nrows();
    for first in (0..count).step_by(TILE) {
        let (size, rest) = (TILE.min(count - first), count - first);
        let (mut corner, mut right, below, _) =
            matrix.as_mut().submatrix_mut(first, first, rest, rest).split_at_mut(size, size);
        right.copy_from(below.transpose());
        for row in 0..size {
            for column in 0..row {
                corner[(column, row)] = corner[(row, column)];
            }
        }
    }
}

/// The eigenvalues of a symmetric matrix, largest first, and their vectors as columns.
pub(crate) fn decompose_symmetric(matrix: MatRef<'_, f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let count = matrix.nrows();
    let (unit, scale) = normalise_scale(matrix);
    let (mut values, mut vectors) = (Col::<f64>::zeros(count), Mat::zeros(count, count));
    let need = evd::self_adjoint_evd_scratch::<f64>(
        count,
        ComputeEigenvectors::Yes,
        Par::Seq,
        Default::default(),
    );
    evd::self_adjoint_evd(
        unit.as_ref(),
        values.as_diagonal_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(need)),
        Default::default(),
    )
    .map_err(|_| Error::NoConvergence { what: "an eigendecomposition" })?;
    Ok((
        values.iter().rev().map(|value| value * scale).collect(),
        vectors.reverse_cols().to_owned(),
    ))
}

/// A thin singular value decomposition, `left diag(values) rightᵀ`, largest first.
pub(crate) struct Svd {
    pub left: Mat<f64>,
    pub values: Vec<f64>,
    pub right: Mat<f64>,
}

impl Svd {
    pub fn of(matrix: MatRef<'_, f64>) -> Result<Self> {
        let (rows, columns) = matrix.shape();
        let (count, thin) = (rows.min(columns), ComputeSvdVectors::Thin);
        let (unit, scale) = normalise_scale(matrix);
        let (mut left, mut right) = (Mat::zeros(rows, count), Mat::zeros(columns, count));
        let mut values = Col::<f64>::zeros(count);
        let need = svd::svd_scratch::<f64>(rows, columns, thin, thin, Par::Seq, Default::default());
        svd::svd(
            unit.as_ref(),
            values.as_diagonal_mut(),
            Some(left.as_mut()),
            Some(right.as_mut()),
            Par::Seq,
            MemStack::new(&mut MemBuffer::new(need)),
            Default::default(),
        )
        .map_err(|_| Error::NoConvergence { what: "a singular value decomposition" })?;
        Ok(Self { left, values: values.iter().map(|value| value * scale).collect(), right })
    }

    /// The nearest matrix with orthonormal rows or columns.
    pub fn rotation(&self) -> Mat<f64> {
        matmul(self.left.as_ref(), self.right.transpose())
    }
}

/// The decompositions' inner tolerances assume entries near 1.
fn normalise_scale(matrix: MatRef<'_, f64>) -> (Mat<f64>, f64) {
    let scale = matrix.norm_max().max(f64::MIN_POSITIVE);
    (map_entries(matrix, |_, _, value| value / scale), scale)
}

/// How many of these descending values stand clear of rounding, for sums of `terms` terms.
pub(crate) fn compute_numerical_rank(descending: &[f64], terms: usize) -> usize {
    let largest = descending.first().copied().unwrap_or(0.0);
    let floor = (largest * f64::EPSILON * (terms as f64).clamp(64.0, 4096.0)).max(1e-280);
    descending.iter().take_while(|&&value| value > floor).count()
}

/// Solves `matrix x = right` for a positive definite matrix; `None` if it is not one.
pub(crate) fn solve_definite(mut matrix: Mat<f64>, mut right: Mat<f64>) -> Option<Mat<f64>> {
    let need =
        llt::factor::cholesky_in_place_scratch::<f64>(matrix.nrows(), Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(need);
    let stack = MemStack::new(&mut scratch);
    llt::factor::cholesky_in_place(
        matrix.as_mut(),
        Default::default(),
        Par::Seq,
        stack,
        Default::default(),
    )
    .ok()?;
    right.par_col_chunks_mut(BLOCK).for_each(|right| {
        llt::solve::solve_in_place(matrix.as_ref(), right, Par::Seq, MemStack::new(&mut []));
    });
    Some(right)
}

/// The inverse's transpose. That of a singular matrix is huge or not finite.
pub(crate) fn invert_transposed(matrix: MatRef<'_, f64>) -> Mat<f64> {
    let (size, mut factors) = (matrix.nrows(), matrix.transpose().to_owned());
    let need = factor::lu_in_place_scratch::<usize, f64>(size, size, Par::Seq, Default::default());
    let [mut forward, mut back] = [0; 2].map(|_| vec![0_usize; size]);
    factor::lu_in_place(
        factors.as_mut(),
        &mut forward,
        &mut back,
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(need)),
        Default::default(),
    );
    // Two solves are faster than faer's own inverse, and can be shared out.
    let mut inverse = Mat::zeros(size, size);
    forward.iter().enumerate().for_each(|(row, &column)| inverse[(row, column)] = 1.0);
    inverse.par_col_chunks_mut(BLOCK).for_each(|mut columns| {
        solve_unit_lower_triangular_in_place(factors.as_ref(), columns.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(factors.as_ref(), columns, Par::Seq);
    });
    inverse
}

/// A new matrix from each entry's row, column and value.
pub(crate) fn map_entries(
    matrix: MatRef<'_, f64>,
    entry: impl Fn(usize, usize, f64) -> f64,
) -> Mat<f64> {
    // Over slices, the loop vectorises.
    let mut out = matrix.to_owned();
    for column in 0..out.ncols() {
        for (row, value) in out.col_as_slice_mut(column).iter_mut().enumerate() {
            *value = entry(row, column, *value);
        }
    }
    out
}

/// Means are measured from the first value, so that a constant's is exact.
pub(crate) fn mean<'a>(values: impl ExactSizeIterator<Item = &'a f64>) -> f64 {
    let (count, mut values) = (values.len() as f64, values.peekable());
    let first = values.peek().map_or(0.0, |first| **first);
    first + values.map(|value| value - first).sum::<f64>() / count
}

pub(crate) fn compute_column_means(rows: MatRef<'_, f64>) -> Row<f64> {
    Row::from_fn(rows.ncols(), |column| mean(rows.col(column).iter()))
}

pub(crate) fn subtract_row(rows: MatRef<'_, f64>, row: RowRef<'_, f64>) -> Mat<f64> {
    map_entries(rows, |_, column, value| value - row[column])
}

pub(crate) fn centre_columns(rows: MatRef<'_, f64>) -> Mat<f64> {
    subtract_row(rows, compute_column_means(rows).as_ref())
}

pub(crate) fn compute_squared_row_norms(rows: MatRef<'_, f64>) -> Vec<f64> {
    let mut sums = vec![0.0; rows.nrows()];
    for column in rows.col_iter() {
        zip!(ColMut::from_slice_mut(&mut sums), column)
            .for_each(|unzip!(sum, value)| *sum += value * value);
    }
    sums
}

pub(crate) fn compute_inverse_row_norms(rows: MatRef<'_, f64>) -> Result<Col<f64>> {
    let squares = compute_squared_row_norms(rows);
    if let Some(row) = squares.iter().position(|&square| square < 1e-280) {
        return Err(Error::ZeroRow { row });
    }
    Ok(squares.iter().map(|square| square.sqrt().recip()).collect())
}

pub(crate) fn normalise_rows(rows: MatRef<'_, f64>) -> Result<Mat<f64>> {
    Ok(compute_inverse_row_norms(rows)?.as_diagonal() * rows)
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Summing in pieces keeps rounding small over millions of terms.
    let piece = |(a, b): (&[f64], &[f64])| {
        let length = a.len().min(b.len());
        let ((a, a_rest), (b, b_rest)) =
            (a[..length].as_chunks::<8>(), b[..length].as_chunks::<8>());
        let mut lanes = [0.0; 8];
        for (a, b) in a.iter().zip(b) {
            (0..8).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
        }
        lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum::<f64>()
    };
    a.chunks(1024).zip(b.chunks(1024)).map(piece).sum()
}

pub(crate) fn create_rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

pub(crate) fn draw_gaussian(rows: usize, columns: usize, rng: &mut ChaCha8Rng) -> Mat<f64> {
    Mat::from_fn(rows, columns, |_, _| rng.sample(rand_distr::StandardNormal))
}

/// `basis`, whose columns are orthonormal, with random orthonormal ones added up to `columns`.
pub(crate) fn extend_basis(
    basis: MatRef<'_, f64>,
    columns: usize,
    rng: &mut ChaCha8Rng,
) -> Result<Mat<f64>> {
    let known = basis.ncols();
    if columns <= known {
        return Ok(basis.to_owned());
    }
    let mut extra = draw_gaussian(basis.nrows(), columns - known, rng);
    // The second pass removes what rounding left from the first.
    for _ in 0..2 {
        extra -= matmul(basis, matmul(basis.transpose(), extra.as_ref()).as_ref());
    }
    let extra = Svd::of(extra.as_ref())?.rotation();
    let entry = |i, j| if j < known { basis[(i, j)] } else { extra[(i, j - known)] };
    Ok(Mat::from_fn(basis.nrows(), columns, entry))
}
