//! The effects that are regressed out of both sides: the mean, covariates and group means.

use faer::{Accum, Mat, MatRef, Par};
use rayon::prelude::*;

use crate::linalg::{BLOCK, dot, matmul, mean};
use crate::ranks::{Rounding, ranks};

/// An orthonormal basis of a regression's design matrix. The first column is constant.
#[derive(Clone, Debug)]
pub(super) struct Design {
    columns: Vec<Vec<f64>>,
}

impl Design {
    /// The mean, a cubic spline of each covariate, and the covariates' pairwise products, as far as
    /// `sample_size` independent observations can support them.
    pub fn new(row_count: usize, covariates: Option<MatRef<'_, f64>>, sample_size: usize) -> Self {
        let mut design = Self { columns: Vec::new() };
        design.add_column(vec![1.0; row_count]);
        let Some(covariates) = covariates else { return design };
        let centre_column = |index: usize| {
            let centre = mean(covariates.col(index).iter());
            Vec::from_iter(covariates.col(index).iter().map(|value| value - centre))
        };
        let covariates = Vec::from_iter((0..covariates.ncols()).map(centre_column));
        let max_term_count = (3.0 + 1.3 * (sample_size as f64).cbrt()) as usize;
        let term_count = (sample_size / (5 * covariates.len())).clamp(1, max_term_count);
        covariates.iter().for_each(|values| design.add_spline(values, term_count));

        let product_count = covariates.len() * (covariates.len() - 1) / 2;
        if 3 * (design.count_columns() + product_count) <= sample_size {
            for (index, first) in covariates.iter().enumerate() {
                for second in &covariates[..index] {
                    design.add_column(first.iter().zip(second).map(|(a, b)| a * b).collect());
                }
            }
        }
        design
    }

    pub fn count_columns(&self) -> usize {
        self.columns.len()
    }

    /// Adds the mean of each list of rows.
    pub fn add_indicators(&mut self, members: &[Vec<usize>]) {
        for rows in members {
            let mut indicator = vec![0.0; self.columns[0].len()];
            rows.iter().for_each(|&row| indicator[row] = 1.0);
            self.add_column(indicator);
        }
    }

    /// The design of rows that went through the linear `filter`.
    pub fn apply_filter(&self, filter: impl Fn(&[f64]) -> Vec<f64>) -> Self {
        let mut design = Self::new(filter(&self.columns[0]).len(), None, 0);
        self.columns[1..].iter().for_each(|column| design.add_column(filter(column)));
        design
    }

    /// `(I - H) kernel (I - H)` for the hat matrix `H`: the kernel of the regression's residuals.
    pub fn residualise(&self, mut kernel: Mat<f64>) -> Mat<f64> {
        let basis = self.build_matrix();
        let mut effects = matmul(kernel.as_ref(), basis.as_ref());
        let overlap = matmul(basis.transpose(), effects.as_ref());
        add_product(&mut effects, -0.5, basis.as_ref(), overlap.as_ref());
        add_product(&mut kernel, -1.0, basis.as_ref(), effects.transpose());
        add_product(&mut kernel, -1.0, effects.as_ref(), basis.transpose());
        kernel
    }

    /// Adds `scale * H` to `kernel`.
    pub fn add_hat_matrix(&self, kernel: &mut Mat<f64>, scale: f64) {
        let basis = self.build_matrix();
        add_product(kernel, scale, basis.as_ref(), basis.transpose());
    }

    fn build_matrix(&self) -> Mat<f64> {
        Mat::from_fn(self.columns[0].len(), self.columns.len(), |row, index| {
            self.columns[index][row]
        })
    }

    /// A truncated power basis with knots at quantiles.
    fn add_spline(&mut self, values: &[f64], term_count: usize) {
        for power in 1..=term_count.min(3) {
            self.add_column(values.iter().map(|value| value.powi(power as i32)).collect());
        }
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let interval_count = term_count.saturating_sub(3);
        if interval_count > 0 {
            // Ranks follow a steep end, such as a logarithm's, which a cubic misses.
            self.add_column(ranks(values, Rounding::NONE));
        }
        for index in 1..interval_count {
            let knot = sorted[index * sorted.len() / interval_count];
            // Truncating towards the nearer end keeps the column far from a plain cubic.
            let sign = if 2 * index < interval_count { -1.0 } else { 1.0 };
            self.add_column(
                values.iter().map(|value| (sign * (value - knot)).max(0.0).powi(3)).collect(),
            );
        }
    }

    /// Skips a column that the others already span.
    fn add_column(&mut self, mut column: Vec<f64>) {
        let scale =
            column.iter().fold(f64::MIN_POSITIVE, |largest, value| value.abs().max(largest));
        column.iter_mut().for_each(|value| *value /= scale);
        let original_norm = dot(&column, &column).sqrt();
        // The second pass removes what rounding left from the first.
        for unit in self.columns.iter().chain(&self.columns) {
            let coefficient = dot(&column, unit);
            column.iter_mut().zip(unit).for_each(|(value, unit)| *value -= coefficient * unit);
        }
        let norm = dot(&column, &column).sqrt();
        if norm > 1e-8 * original_norm {
            self.columns.push(column.iter().map(|value| value / norm).collect());
        }
    }
}

/// `target += scale * left * right`, in place.
fn add_product(target: &mut Mat<f64>, scale: f64, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    let blocks = target.par_col_chunks_mut(BLOCK).zip(right.par_col_chunks(BLOCK));
    blocks.for_each(|(target, right)| {
        faer::linalg::matmul::matmul(target, Accum::Add, left, right, scale, Par::Seq)
    });
}
