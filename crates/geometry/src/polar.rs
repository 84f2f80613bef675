//! The rotation nearest to a well-conditioned square matrix, without an SVD.
//!
//! Each step keeps the singular vectors, and squeezes the singular values from `[low, 1]` into a
//! narrower range. It takes only inverses and products, which run much nearer to the
//! machine's limit than an SVD does.

use faer::{Mat, MatRef, unzip, zip};

use crate::linalg::{compute_gram, invert_transposed, matmul, matmul_symmetric, solve_definite};

/// The tolerance that leaves only rounding.
pub(crate) const EXACT_TOLERANCE: f64 = 5e-14;

/// `U Vᵀ` of the SVD, with singular values within `tolerance` of 1; `None` if the matrix is not
/// square, or may be too near to a singular one.
pub(crate) fn polar_factor(matrix: MatRef<'_, f64>, tolerance: f64) -> Option<Mat<f64>> {
    if matrix.nrows() != matrix.ncols() {
        return None;
    }
    let (mut current, mut low) = (matrix * matrix.norm_l2().recip(), 0.0);
    while low < 0.005 {
        low = newton_step(&mut current, low)?;
    }
    if low < 0.3 {
        low = halley_step(&mut current, low)?;
    }
    let (mut centre, mut spread) = ((1.0 + low) / 2.0, (1.0 - low) / (1.0 + low));
    while spread > tolerance {
        // Orders multiply, so two short series do the work of one long one.
        let needed = tolerance.ln() / spread.ln();
        let order = if needed <= 9.0 { needed.ceil() } else { needed.sqrt().floor() } as usize | 1;
        current = series_step(current.as_ref(), centre, spread, order.max(3));
        (centre, spread) = (1.0, spread.powi(order.max(3) as i32));
    }
    Some(current)
}

/// Newton's step (Byers and Xu, 2008) takes the square root of the condition number, which the
/// inverse also reveals. It returns the new `low`, as the next does.
fn newton_step(current: &mut Mat<f64>, low: f64) -> Option<f64> {
    let inverse = invert_transposed(current.as_ref());
    let low = Some(low.max(inverse.norm_l2().recip())).filter(|&low| low >= 1e-10)?;
    let share = low / (1.0 + low);
    zip!(current, &inverse).for_each(|unzip!(x, y)| *x += share * (y - *x));
    Some(2.0 * low.sqrt() / (1.0 + low))
}

/// Halley's step (Nakatsukasa, Bai and Gygi, 2010) takes about the cube root for the same work,
/// but loses digits if the matrix is ill-conditioned.
fn halley_step(current: &mut Mat<f64>, low: f64) -> Option<f64> {
    let square = low * low;
    let d = (4.0 * (1.0 - square) / (square * square)).cbrt();
    let root = (1.0 + d).sqrt();
    let a = root + (2.0 - d + 2.0 * (2.0 - square) / (square * root)).sqrt();
    let b = (a - 1.0).powi(2) / 4.0;
    let c = a + b - 1.0;
    let solved = solve_definite(shifted(compute_gram(current.as_ref()), c, 1.0), current.clone())?;
    zip!(current, &solved).for_each(|unzip!(x, y)| *x = b / c * *x + (a - b / c) * y);
    Some(low * (a + b * square) / (1.0 + c * square))
}

/// From singular values in `centre * (1 ± spread)` to ones in `1 ± spread^order`, for an odd order.
///
/// With `σ² = centre² (1 - 2 spread t + spread²)`, `centre / σ` is `Σ spreadⁿ Pₙ(t)` in Legendre's
/// polynomials. This multiplies by that series' first `order` terms.
fn series_step(current: MatRef<'_, f64>, centre: f64, spread: f64, order: usize) -> Mat<f64> {
    let u = shifted(compute_gram(current), -0.5 / (centre * centre), 0.5 * (1.0 + spread * spread));
    let weights: Vec<f64> = series(spread, order).iter().map(|weight| weight / centre).collect();
    // Horner's rule in `u²` takes half the products.
    let square = matmul_symmetric(u.as_ref(), u.as_ref());
    let mut sum = &square * weights[order - 1];
    for (power, pair) in weights.as_chunks::<2>().0.iter().enumerate().rev() {
        zip!(&mut sum, &u).for_each(|unzip!(sum, u)| *sum += pair[1] * u);
        add_to_diagonal(&mut sum, pair[0]);
        if power > 0 {
            sum = matmul_symmetric(sum.as_ref(), square.as_ref());
        }
    }
    matmul(sum.as_ref(), current)
}

/// The coefficients of `Σ spreadⁿ Pₙ(u / spread)` over `n < order`, by rising powers of `u`.
fn series(spread: f64, order: usize) -> Vec<f64> {
    let [mut sum, mut before, mut term] = [0; 3].map(|_| vec![0.0; order]);
    term[0] = 1.0;
    for n in (0..order).map(|n| n as f64) {
        sum.iter_mut().zip(&term).for_each(|(sum, term)| *sum += term);
        for (before, raised) in before.iter_mut().zip([0.0].iter().chain(&term)) {
            *before = ((2.0 * n + 1.0) * raised - n * spread * spread * *before) / (n + 1.0);
        }
        std::mem::swap(&mut before, &mut term);
    }
    sum
}

/// `scale * matrix + shift * I`.
fn shifted(mut matrix: Mat<f64>, scale: f64, shift: f64) -> Mat<f64> {
    matrix *= scale;
    add_to_diagonal(&mut matrix, shift);
    matrix
}

fn add_to_diagonal(matrix: &mut Mat<f64>, amount: f64) {
    matrix.diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry += amount);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::{Svd, create_rng, draw_gaussian, map_entries};

    /// A matrix whose singular values fall from 1 to `smallest`, and its rotation.
    fn planted(size: usize, smallest: f64) -> [Mat<f64>; 2] {
        let svd =
            Svd::of(draw_gaussian(size, size, &mut create_rng(size as u64)).as_ref()).unwrap();
        let value = |index| smallest.powf(index as f64 / (size - 1).max(1) as f64);
        [
            map_entries(svd.left.as_ref(), |_, j, entry| entry * value(j)) * svd.right.transpose(),
            svd.rotation(),
        ]
    }

    #[test]
    fn finds_a_planted_rotation_as_closely_as_its_condition_allows() {
        for size in [1, 2, 7, 100, 300] {
            for (smallest, scale) in [(1.0, 1.0), (1e-2, 1e120), (1e-5, 1e-120), (1e-8, 1.0)] {
                let [matrix, rotation] = planted(size, smallest);
                let rough = polar_factor(matrix.as_ref(), 1e-4).unwrap();
                assert!(Svd::of((rough - &rotation).as_ref()).unwrap().values[0] < 1e-4);
                let found = polar_factor((matrix * scale).as_ref(), EXACT_TOLERANCE).unwrap();
                assert!(
                    (&found - rotation).norm_max() < 2e-13 + 1e-15 / smallest,
                    "{size}, {smallest}"
                );
                assert!(
                    (compute_gram(found.as_ref()) - Mat::<f64>::identity(size, size)).norm_max()
                        < 3e-13
                );
            }
        }
    }

    #[test]
    fn a_series_shrinks_the_spread_by_its_order() {
        for (spread, order) in [(0.54, 7), (0.54, 3), (0.2, 5), (0.03, 9), (1e-4, 3)] {
            let value = |index: usize| 0.7 * (1.0 + spread * (index as f64 / 50.0 - 1.0));
            let before = Mat::from_fn(101, 101, |i, j| if i == j { value(i) } else { 0.0 });
            let after = series_step(before.as_ref(), 0.7, spread, order);
            let left = (after - Mat::<f64>::identity(101, 101)).norm_max();
            assert!((left - spread.powi(order as i32)).abs() < 1e-14, "{spread}, {order}: {left}");
        }
    }

    #[test]
    fn declines_what_only_an_svd_can_settle() {
        let [nearly_singular, _] = planted(20, 1e-12);
        for matrix in [nearly_singular, Mat::ones(3, 3), Mat::zeros(3, 3), Mat::identity(3, 4)] {
            assert_eq!(polar_factor(matrix.as_ref(), EXACT_TOLERANCE), None);
        }
    }
}
