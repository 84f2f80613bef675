//! The orthogonal Procrustes fit.

use std::sync::Arc;

use faer::{Mat, MatRef};

use super::fitted::Translator;
use super::frame::Frame;
use super::link::Link;
use super::problem::{Problem, ReducedSide};
use crate::linalg::{
    Svd, compute_numerical_rank, compute_squared_row_norms, create_rng, dot, extend_basis, matmul,
};
use crate::polar::{EXACT_TOLERANCE, polar_factor};
use crate::{Error, Result};

pub(super) fn fit(problem: Problem<'_>) -> Result<Translator> {
    let matrix = compute_determined_rotation(problem.cross, compute_singular_value_bound(problem))?;
    let gain = gain(matrix.as_ref(), problem.source, problem.target);
    let link = Link::Rotation { matrix, gain, determined: None };
    Ok(Translator::new(problem.source.frame.clone(), problem.target.frame.clone(), link))
}

/// Widens both frames to the full rank, and sends what the pairs leave open to random directions.
pub(super) fn fit_completed(
    problem: Problem<'_>,
    rank: Option<usize>,
    seed: u64,
) -> Result<Translator> {
    let (source, target) = (&problem.source.frame, &problem.target.frame);
    let rank = rank.unwrap_or(usize::MAX).min(source.width()).min(target.width());
    let Svd { left, right, .. } =
        compute_determined_svd(problem.cross, compute_singular_value_bound(problem))?;
    let rng = &mut create_rng(seed);
    let mut widen = |frame: &Frame, known: MatRef<'_, f64>| -> Result<_> {
        let basis = extend_basis(frame.basis.as_ref(), rank, rng)?;
        let padded = |i, j| if i < known.nrows() { known[(i, j)] } else { 0.0 };
        let directions =
            extend_basis(Mat::from_fn(basis.ncols(), known.ncols(), padded).as_ref(), rank, rng)?;
        Ok((Arc::new(Frame { basis, ..frame.clone() }), directions))
    };
    let ((source, from), (target, to)) =
        (widen(source, left.as_ref())?, widen(target, right.as_ref())?);
    let leading = |count| matmul(from.subcols(0, count), to.subcols(0, count).transpose());
    let determined = leading(left.ncols());
    // The added axes come last and have no scatter, so they do not enter the gain.
    let gain = gain(determined.as_ref(), problem.source, problem.target);
    let link = Link::Rotation { matrix: leading(rank), gain, determined: Some(determined) };
    Ok(Translator::new(source, target, link))
}

/// The rotation of [`compute_determined_svd`].
pub(super) fn compute_determined_rotation(
    cross: MatRef<'_, f64>,
    singular_value_bound: f64,
) -> Result<Mat<f64>> {
    match try_polar_rotation(cross, singular_value_bound, EXACT_TOLERANCE) {
        Some(rotation) => Ok(rotation),
        None => Ok(compute_determined_svd(cross, singular_value_bound)?.rotation()),
    }
}

/// The rotation of [`fit`] to within `tolerance` in the spectral norm, if all of it is determined.
pub(super) fn approximate_rotation(problem: Problem<'_>, tolerance: f64) -> Option<Mat<f64>> {
    try_polar_rotation(problem.cross, compute_singular_value_bound(problem), tolerance)
}

fn try_polar_rotation(
    cross: MatRef<'_, f64>,
    singular_value_bound: f64,
    tolerance: f64,
) -> Option<Mat<f64>> {
    (cross.norm_max() > 1e-12 * singular_value_bound)
        .then(|| polar_factor(cross, tolerance))
        .flatten()
}

/// The SVD of `cross`, less the singular vectors of zero singular values, which are arbitrary.
/// `singular_value_bound` is what the first value would be for perfectly related sides.
pub(super) fn compute_determined_svd(
    cross: MatRef<'_, f64>,
    singular_value_bound: f64,
) -> Result<Svd> {
    let Svd { mut left, mut values, mut right } = Svd::of(cross)?;
    let rank = compute_numerical_rank(&values, 0);
    if rank == 0 || values[0] < 1e-12 * singular_value_bound {
        return Err(Error::NoVariance { what: "the two sides together" });
    }
    left.truncate(left.nrows(), rank);
    right.truncate(right.nrows(), rank);
    values.truncate(rank);
    Ok(Svd { left, values, right })
}

/// Matches the sizes of the two clouds within the subspaces that `rotation` joins. Unlike the
/// least-squares gain, it is exactly undone by the reverse.
pub(super) fn gain(rotation: MatRef<'_, f64>, source: &ReducedSide, target: &ReducedSide) -> f64 {
    let size =
        |side: &ReducedSide, axes| dot(&side.scatter, &compute_squared_row_norms(axes)).sqrt();
    size(target, rotation.transpose()) / size(source, rotation)
}

fn compute_singular_value_bound(problem: Problem<'_>) -> f64 {
    problem.source.scatter[0].sqrt() * problem.target.scatter[0].sqrt()
}
