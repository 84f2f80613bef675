//! L2-penalised logistic regression, by Newton's method.

use faer::{Mat, MatRef};

use super::linear::Boundary;
use crate::linalg::{compute_gram, dot, map_entries, matmul, solve_definite};
use crate::pca::Axes;
use crate::{Error, Result, check};

const MAX_STEP_COUNT: usize = 500;

/// `rows` are centred. The penalty ignores rotation and the weights lie in the rows' span, so a
/// problem wider than it is tall is solved along its principal axes.
pub(super) fn fit(rows: MatRef<'_, f64>, labels: &[bool], penalty: f64) -> Result<Boundary> {
    check::positive("the penalty", penalty)?;
    if rows.nrows() > rows.ncols() {
        return fit_directly(rows, labels, penalty);
    }
    let basis = Axes::of_centred(rows, None)?.basis;
    let scores = matmul(rows, basis.as_ref());
    if (rows - matmul(scores.as_ref(), basis.transpose())).squared_norm_l2() > 1e-6 * penalty {
        let reason = "the columns' scales differ too much for this penalty; standardise them";
        return Err(Error::NotApplicable { reason });
    }
    let (weights, bias) = fit_directly(scores.as_ref(), labels, penalty)?;
    Ok((matmul(weights.as_mat(), basis.transpose()).row(0).to_owned(), bias))
}

fn fit_directly(rows: MatRef<'_, f64>, labels: &[bool], penalty: f64) -> Result<Boundary> {
    // The last column is for the bias. Rows take their label's sign, so a fit makes margins positive.
    let width = rows.ncols();
    let signed = Mat::from_fn(labels.len(), width + 1, |row, column| {
        let value = if column < width { rows[(row, column)] } else { 1.0 };
        if labels[row] { value } else { -value }
    });
    let solution = Problem { signed, penalty }.solve()?;
    Ok((solution.col(0).subrows(0, width).transpose().to_owned(), solution[(width, 0)]))
}

struct Problem {
    signed: Mat<f64>,
    penalty: f64,
}

impl Problem {
    fn solve(&self) -> Result<Mat<f64>> {
        let failed = || Error::NoConvergence { what: "logistic regression (try a larger penalty)" };
        let mut weights = Mat::zeros(self.signed.ncols(), 1);
        for _ in 0..MAX_STEP_COUNT {
            let (gradient, hessian) = self.derivatives(&weights);
            let step = solve_definite(hessian, gradient.clone()).ok_or_else(failed)?;
            let (loss, expected_gain) =
                (self.loss(&weights), dot(step.col_as_slice(0), gradient.col_as_slice(0)));
            if expected_gain <= 1e-12 * loss {
                return Ok(weights - step);
            }
            let candidates = (0..40)
                .map(|halvings| 0.5_f64.powi(halvings))
                .map(|size| (size, &weights - &step * size));
            let mut good = candidates
                .filter(|(size, moved)| self.loss(moved) <= loss - 1e-4 * size * expected_gain);
            weights = good.next().ok_or_else(failed)?.1;
        }
        Err(failed())
    }

    fn loss(&self, weights: &Mat<f64>) -> f64 {
        let log_loss = |margin: &f64| (-margin).max(0.0) + (-margin.abs()).exp().ln_1p();
        let penalised = &weights.col_as_slice(0)[..weights.nrows() - 1];
        let margins = matmul(self.signed.as_ref(), weights.as_ref());
        margins.col(0).iter().map(log_loss).sum::<f64>()
            + self.penalty * dot(penalised, penalised) / 2.0
    }

    fn derivatives(&self, weights: &Mat<f64>) -> (Mat<f64>, Mat<f64>) {
        let margins = matmul(self.signed.as_ref(), weights.as_ref());
        let slopes = map_entries(margins.as_ref(), |_, _, margin| -1.0 / (1.0 + margin.exp()));
        // The root of the curvature p (1 - p), in a form that cannot cancel.
        let roots: Vec<f64> =
            margins.col(0).iter().map(|margin| 0.5 / (margin / 2.0).cosh()).collect();
        let mut gradient = matmul(self.signed.transpose(), slopes.as_ref());
        let mut hessian = compute_gram(
            map_entries(self.signed.as_ref(), |row, _, value| value * roots[row]).transpose(),
        );
        for axis in 0..weights.nrows() - 1 {
            gradient[(axis, 0)] += self.penalty * weights[(axis, 0)];
            hessian[(axis, axis)] += self.penalty;
        }
        (gradient, hessian)
    }
}
