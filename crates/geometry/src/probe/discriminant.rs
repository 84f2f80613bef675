//! Probes built from the class means.

use faer::{MatRef, Row};

use super::linear::Boundary;
use super::score::count_class_sizes;
use crate::linalg::{compute_column_means, compute_squared_row_norms, map_entries, matmul};
use crate::pca::Axes;
use crate::{Result, check, select_rows};

pub(super) fn mean_difference(rows: MatRef<'_, f64>, labels: &[bool]) -> Result<Boundary> {
    let means = compute_class_means(rows, labels)?;
    Ok(build_midpoint_boundary(&means[1] - &means[0], &means))
}

/// The covariance is `(1 - s) S + s (trace S / width) I`. It is inverted along the principal axes
/// of the residuals and is a multiple of the identity beyond them, so it is never formed.
pub(super) fn lda(
    rows: MatRef<'_, f64>,
    labels: &[bool],
    shrinkage: Option<f64>,
) -> Result<Boundary> {
    if let Some(given) = shrinkage {
        check::in_range(
            "the shrinkage",
            given,
            given > 0.0 && given <= 1.0,
            "above 0 and at most 1",
        )?;
    }
    let means = compute_class_means(rows, labels)?;
    let residuals =
        map_entries(rows, |row, column, value| value - means[usize::from(labels[row])][column]);
    let axes = Axes::of_centred(residuals.as_ref(), None)?;
    let shrinkage = shrinkage.unwrap_or_else(|| ledoit_wolf(residuals.as_ref(), &axes));
    let count = rows.nrows() as f64;
    let floor = shrinkage * axes.total() / count / rows.ncols() as f64;

    let difference = &means[1] - &means[0];
    let along = matmul(difference.as_mat(), axes.basis.as_ref());
    let variance = |axis: usize| (1.0 - shrinkage) * axes.scatter[axis] / count + floor;
    let scaled = map_entries(along.as_ref(), |_, axis, value| value / variance(axis));
    let mut weights = matmul(scaled.as_ref(), axes.basis.transpose());
    if axes.rank() < rows.ncols() {
        weights += (difference.as_mat() - matmul(along.as_ref(), axes.basis.transpose())) / floor;
    }
    let (weights, bias) = build_midpoint_boundary(weights.row(0).to_owned(), &means);
    let [negative, positive] = count_class_sizes(labels, labels.len())?;
    Ok((weights, bias + (positive as f64 / negative as f64).ln()))
}

/// The sampling error of the covariance, over its distance from a multiple of the identity.
fn ledoit_wolf(residuals: MatRef<'_, f64>, axes: &Axes) -> f64 {
    // Both terms are in units of the squared trace.
    let (count, total) = (residuals.nrows() as f64, axes.total());
    let squared_shares = |sums: &[f64]| sums.iter().map(|sum| (sum / total).powi(2)).sum::<f64>();
    let size = squared_shares(&axes.scatter);
    let error = squared_shares(&compute_squared_row_norms(residuals)) - size / count;
    let distance = size - 1.0 / residuals.ncols() as f64;
    // The lower bound keeps a singular covariance invertible.
    if distance <= error.max(0.0) { 1.0 } else { (error / distance).max(1e-8) }
}

/// The negative class's mean, then the positive's.
fn compute_class_means(rows: MatRef<'_, f64>, labels: &[bool]) -> Result<[Row<f64>; 2]> {
    let mean = |class: bool| {
        let members: Vec<usize> = (0..labels.len()).filter(|&item| labels[item] == class).collect();
        select_rows(rows, &members).map(|rows| compute_column_means(rows.as_ref()))
    };
    Ok([mean(false)?, mean(true)?])
}

fn build_midpoint_boundary(weights: Row<f64>, [negative, positive]: &[Row<f64>; 2]) -> Boundary {
    let at_midpoint: f64 =
        (0..weights.ncols()).map(|j| weights[j] * (negative[j] + positive[j]) / 2.0).sum();
    (weights, -at_midpoint)
}
