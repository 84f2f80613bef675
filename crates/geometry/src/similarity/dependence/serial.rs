//! Detecting and removing autocorrelation. Every kernel here is that of a design's residuals.

use std::ops::Range;

use faer::Mat;

use super::design::Design;
use super::repeats::is_categorical;
use crate::linalg::solve_definite;
use crate::similarity::representation::iterate_pairs;

/// With fewer blocks, sign flips cannot give a p-value under 0.01.
pub(super) const MIN_BLOCK_COUNT: usize = 8;
const MAX_LAG: usize = 64;

/// If both sides are series, the weaker side's evidence for that at lag 1. One exchangeable side is
/// enough for a valid permutation test.
pub(super) fn score_series(kernels: &[Mat<f64>; 2], design: &Design) -> Option<f64> {
    if kernels[0].nrows() <= MIN_BLOCK_COUNT {
        return None;
    }
    let scores = kernels.each_ref().map(|kernel| score_lags(kernel.clone(), design));
    let [first, second] = scores.each_ref().map(|by_lag| by_lag[0]);
    (share_autocorrelation(scores) && !is_sorted_by_category(kernels, design, [first, second]))
        .then(|| first.abs().min(second.abs()))
}

/// The bias of a permutation test grows with the product of the sides' autocorrelations, so strong
/// evidence on one side needs only weak evidence on the other.
fn share_autocorrelation([first, second]: [Vec<f64>; 2]) -> bool {
    first.iter().zip(&second).enumerate().any(|(index, (first, second))| {
        let (weaker, stronger) = (first.abs().min(second.abs()), first.abs().max(second.abs()));
        match index {
            0 => weaker > 1.0 && stronger > 3.0 || first.min(*second) > 2.0,
            _ => weaker > 2.5 && stronger > 4.5,
        }
    })
}

/// For each lag from 1, the z-score of the mean cosine at that lag against a random row order.
fn score_lags(mut kernel: Mat<f64>, design: &Design) -> Vec<f64> {
    let size = kernel.nrows();
    let scales = compute_inverse_norms(&kernel);
    // Residuals of independent rows have covariance `-variance * H`, which is no autocorrelation.
    let variance =
        compute_trace(&kernel) / size.saturating_sub(design.count_columns()).max(1) as f64;
    design.add_hat_matrix(&mut kernel, variance);
    let compute_cosine = |(i, j): (usize, usize)| kernel[(i, j)] * scales[i] * scales[j];

    let (mut sum, mut square_sum) = (0.0, 0.0);
    for cosine in iterate_pairs(size).map(compute_cosine) {
        sum += cosine;
        square_sum += cosine * cosine;
    }
    let pair_count = (size * (size - 1) / 2) as f64;
    let mean = sum / pair_count;
    let deviation = (square_sum / pair_count - mean * mean).max(1e-12).sqrt();
    let score_lag = |lag: usize| {
        let excess: f64 = (lag..size).map(|row| compute_cosine((row, row - lag)) - mean).sum();
        excess / (deviation * ((size - lag) as f64).sqrt())
    };
    (1..=(size / 4).min(MAX_LAG)).map(score_lag).collect()
}

/// Rows sorted by category are autocorrelated too. They differ from a series in that both sides
/// change at the same few rows, and are not autocorrelated between those.
/// `overall_scores` are the sides' scores at lag 1.
fn is_sorted_by_category(
    kernels: &[Mat<f64>; 2],
    design: &Design,
    overall_scores: [f64; 2],
) -> bool {
    // Sorting makes adjacent rows similar, so it cannot explain a negative autocorrelation.
    if overall_scores.iter().any(|&score| score <= 0.0) {
        return false;
    }
    let size = kernels[0].nrows();
    let tolerance = (size / 100).clamp(1, 3);
    let mut boundaries = [vec![0, size], vec![0, size]];
    while is_categorical(boundaries[0].len(), size) {
        kernels.iter().zip(&mut boundaries).for_each(|(kernel, own)| add_change_point(kernel, own));
        if boundaries[0].iter().zip(&boundaries[1]).any(|(a, b)| a.abs_diff(*b) > tolerance) {
            continue;
        }
        let score_within_segments = |side: usize| {
            let segments = boundaries[side].windows(2).map(|ends| Vec::from_iter(ends[0]..ends[1]));
            let mut design = design.clone();
            design.add_indicators(&Vec::from_iter(segments));
            let residual = design.residualise(kernels[side].clone());
            let is_explained = compute_trace(&residual) <= 1e-10 * compute_trace(&kernels[side]);
            if is_explained { 0.0 } else { score_lags(residual, &design)[0] }
        };
        // Stricter than detection, because segments absorb part of a series' autocorrelation.
        let scores = [0, 1].map(score_within_segments);
        if scores
            .iter()
            .zip(overall_scores)
            .all(|(&within, overall)| within < (overall / 2.0).min(2.5))
        {
            return true;
        }
    }
    false
}

/// One step of binary segmentation: inserts the boundary that explains the most variance.
fn add_change_point(kernel: &Mat<f64>, boundaries: &mut Vec<usize>) {
    let (mut best_gain, mut best_boundary) = (f64::MIN, 0);
    for ends in boundaries.windows(2) {
        let (start, end) = (ends[0], ends[1]);
        let sum_column = |column: usize, rows: Range<usize>| {
            kernel.col_as_slice(column)[rows].iter().sum::<f64>()
        };
        let total: f64 = (start..end).map(|column| sum_column(column, start..end)).sum();
        let (mut left_sum, mut right_sum) = (0.0, total);
        for boundary in start + 1..end {
            let moved = boundary - 1;
            left_sum += 2.0 * sum_column(moved, start..moved) + kernel[(moved, moved)];
            right_sum -= 2.0 * sum_column(moved, boundary..end) + kernel[(moved, moved)];
            let gain = left_sum / (boundary - start) as f64 + right_sum / (end - boundary) as f64
                - total / (end - start) as f64;
            if gain > best_gain {
                (best_gain, best_boundary) = (gain, boundary);
            }
        }
    }
    boundaries.push(best_boundary);
    boundaries.sort_unstable();
}

/// The order of the autoregression that whitens a series of `size` rows.
pub(super) fn choose_order(size: usize) -> usize {
    if size < 16 { 1 } else { (size / 15).clamp(2, 6) }
}

/// Fits one autoregression to all columns by least squares, and returns the kernel and design of
/// its innovations. The first `order` rows have none. A random walk is differenced.
pub(super) fn whiten_series(kernel: Mat<f64>, design: &Design, order: usize) -> (Mat<f64>, Design) {
    let size = kernel.nrows() - order;
    // The scatter of the series at two lags, each centred, as the autoregression has an intercept.
    let scatter = Mat::from_fn(order + 1, order + 1, |first_lag, second_lag| {
        let window = kernel.submatrix(order - first_lag, order - second_lag, size, size);
        (0..size).map(|row| window[(row, row)]).sum::<f64>() - window.sum() / size as f64
    });
    let mut normal_matrix = scatter.submatrix(1, 1, order, order).to_owned();
    (0..order).for_each(|lag| normal_matrix[(lag, lag)] += 1e-9 * scatter[(0, 0)]);
    let coefficients = solve_definite(normal_matrix, scatter.submatrix(1, 0, order, 1).to_owned())
        .unwrap_or_else(|| Mat::zeros(order, 1));
    let filter = |values: &[f64]| {
        let mut innovations = values[order..].to_vec();
        for lag in 1..=order {
            let coefficient = coefficients[(lag - 1, 0)];
            let lagged = &values[order - lag..];
            innovations
                .iter_mut()
                .zip(lagged)
                .for_each(|(value, past)| *value -= coefficient * past);
        }
        innovations
    };
    let filter_and_transpose = |matrix: Mat<f64>| {
        let mut filtered = Mat::zeros(matrix.ncols(), size);
        for column in 0..matrix.ncols() {
            let innovations = filter(matrix.col_as_slice(column));
            innovations
                .into_iter()
                .enumerate()
                .for_each(|(row, value)| filtered[(column, row)] = value);
        }
        filtered
    };
    let design = design.apply_filter(filter);
    (design.residualise(filter_and_transpose(filter_and_transpose(kernel))), design)
}

pub(super) fn compute_trace(kernel: &Mat<f64>) -> f64 {
    (0..kernel.nrows()).map(|index| kernel[(index, index)]).sum()
}

/// The floor keeps the cosines of a zero row finite.
pub(super) fn compute_inverse_norms(kernel: &Mat<f64>) -> Vec<f64> {
    let floor = (1e-3 * compute_trace(kernel) / kernel.nrows() as f64).max(1e-280);
    (0..kernel.nrows()).map(|index| kernel[(index, index)].max(floor).sqrt().recip()).collect()
}
