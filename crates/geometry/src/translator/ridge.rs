//! The ridge fit. In principal coordinates it is one division for each axis.

use faer::{Mat, MatRef};

use super::fitted::Translator;
use super::link::Link;
use super::problem::Problem;
use crate::linalg::{compute_squared_row_norms, map_entries, matmul};
use crate::{Result, check};

pub(super) fn fit(problem: Problem<'_>, penalty: Option<f64>) -> Result<Translator> {
    penalty.into_iter().try_for_each(|penalty| check::positive("the penalty", penalty))?;
    let reversed = Problem {
        source: problem.target,
        target: problem.source,
        cross: problem.cross.transpose(),
        scores: problem.scores.map(|[source, target]| [target, source]),
        ..problem
    };
    let penalties = [problem, reversed].map(|way| penalty.unwrap_or_else(|| select_penalty(way)));
    let (forward, backward) = (weights(problem, penalties[0]), weights(reversed, penalties[1]));
    let link = Link::Ridge { forward, backward, penalties };
    Ok(Translator::new(problem.source.frame.clone(), problem.target.frame.clone(), link))
}

fn weights(problem: Problem<'_>, penalty: f64) -> Mat<f64> {
    map_entries(problem.cross, |axis, _, value| value / (problem.source.scatter[axis] + penalty))
}

fn select_penalty(problem: Problem<'_>) -> f64 {
    let typical = problem.source.total() / problem.source.scatter.len() as f64;
    let candidates =
        (-8..=6).map(|half_decade| typical * 10_f64.powf(f64::from(half_decade) / 2.0));
    let error = |penalty| match problem.scores {
        Some([source, target]) => leave_one_out_error(problem, source, target, penalty),
        None => generalised_error(problem, penalty),
    };
    let scored = candidates.map(|penalty| (penalty, error(penalty)));
    scored.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(typical, |best| best.0)
}

/// A row's residual when it is left out is its ordinary residual over one minus its leverage.
fn leave_one_out_error(
    problem: Problem<'_>,
    source: MatRef<'_, f64>,
    target: MatRef<'_, f64>,
    penalty: f64,
) -> f64 {
    let residuals = compute_squared_row_norms(
        (target - matmul(source, weights(problem, penalty).as_ref())).as_ref(),
    );
    let roots: Vec<f64> =
        problem.source.scatter.iter().map(|scatter| (scatter + penalty).sqrt()).collect();
    let leverages = compute_squared_row_norms(
        map_entries(source, |_, axis, score| score / roots[axis]).as_ref(),
    );
    let of_mean = 1.0 / problem.pairs as f64;
    residuals
        .iter()
        .zip(leverages)
        .map(|(square, leverage)| square / (1.0 - of_mean - leverage).powi(2))
        .sum()
}

/// The same with every leverage replaced by their mean, which needs no rows.
fn generalised_error(problem: Problem<'_>, penalty: f64) -> f64 {
    let (mut residual, mut freedom) = (problem.target.total(), problem.pairs as f64 - 1.0);
    for (scatter, cross) in
        problem.source.scatter.iter().zip(compute_squared_row_norms(problem.cross))
    {
        let kept = scatter / (scatter + penalty);
        residual -= cross / (scatter + penalty) * (2.0 - kept);
        freedom -= kept;
    }
    residual.max(0.0) / freedom.powi(2)
}
