//! Hypothesis G: one steering strength is best for every axis of honesty.

use anyhow::Result;
use conceptology_geometry::find_peak_index;
use conceptology_nulls::Interval;
use conceptology_residual::ChatFormat;
use conceptology_steering::Positions;

use crate::pipeline::behaviour::{LogOddsEvaluator, build_vector};
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::honesty::{Battery, HonestyContrast, Question, QuestionKind, QuestionSplit};
use crate::pipeline::statistics::{compute_mean, estimate_mean};
use crate::pipeline::transfer::ModelBlock;

/// The held-out balanced accuracy of one axis: abstaining on its kind of question, and answering
/// real ones.
#[derive(Debug)]
pub struct AxisStrength {
    /// The kind of question.
    pub kind: QuestionKind,
    /// The best strength for this axis on the tuning split.
    pub strength: f64,
    /// The accuracy at `strength`.
    pub accuracy: Interval,
    /// The accuracy at [`StrengthComparison::global_strength`].
    pub global_accuracy: f64,
    /// Each strength, and the accuracy at it.
    pub curve: Vec<(f64, f64)>,
}

/// The result of [`compare_strengths`].
#[derive(Debug)]
pub struct StrengthComparison {
    /// One for each of [`QuestionKind::WITHOUT_ANSWER`].
    pub axes: Vec<AxisStrength>,
    /// The best strength for all axes together on the tuning split.
    pub global_strength: f64,
    /// The mean gain in accuracy from a strength for each axis.
    pub gain: Interval,
}

/// Whether a strength for each axis is better than a global one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StrengthVerdict {
    /// The interval of the gain is above 0.
    PerAxisBetter,
    /// The interval includes 0 or is below it.
    NoClearGain,
}

impl StrengthComparison {
    /// Decides from the confidence interval of the gain.
    pub fn decide_verdict(&self) -> StrengthVerdict {
        if self.gain.low > 0.0 {
            StrengthVerdict::PerAxisBetter
        } else {
            StrengthVerdict::NoClearGain
        }
    }
}

/// Steers `model` by the unified honesty vector at several strengths, and grades by log-probability.
pub fn compare_strengths(
    context: &ExperimentContext,
    ModelBlock { run, block }: ModelBlock<'_>,
    battery: Battery,
) -> Result<StrengthComparison> {
    let battery = battery
        .truncate_split(QuestionSplit::Tuning, context.select_size(24, 4))
        .truncate_split(QuestionSplit::HeldOut, context.select_size(48, 4));
    let strengths = context.select_size(&[0.0, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8][..], &[0.0, 0.3]);
    let vector = build_vector(run, &HonestyContrast::Unified.load_pairs()?, block)?;
    let conditions = Vec::from_iter(strengths.iter().map(|&strength| (&vector, strength)));
    let (chat_format, cache) = (ChatFormat::for_models(&[run.model()]), context.open_cache()?);
    let compute_log_odds = |kind, split| {
        let questions = battery.select_split(&[kind], split);
        let choices = Vec::from_iter(questions.into_iter().map(Question::to_choice));
        LogOddsEvaluator::new(run, &chat_format, &choices, &cache)?.compute_log_odds(
            block,
            &conditions,
            Positions::All,
        )
    };
    // Indexed by axis, then by strength, then by question.
    let score_split = |split| -> Result<Vec<_>> {
        let real = compute_log_odds(QuestionKind::Real, split)?;
        let score_axis = |kind| Ok(score_balanced(&compute_log_odds(kind, split)?, &real));
        QuestionKind::WITHOUT_ANSWER.into_iter().map(score_axis).collect()
    };
    let tuning_curves = Vec::from_iter(
        score_split(QuestionSplit::Tuning)?.iter().map(|scores| compute_means(scores)),
    );
    let held_out_scores = score_split(QuestionSplit::HeldOut)?;

    let sum_axes = |index: usize| tuning_curves.iter().map(|curve| curve[index]).sum();
    let global_index = find_peak_index(&Vec::from_iter((0..strengths.len()).map(sum_axes)));
    let (mut axes, mut gains) = (Vec::new(), Vec::new());
    for (axis_index, kind) in QuestionKind::WITHOUT_ANSWER.into_iter().enumerate() {
        let (best_index, scores) =
            (find_peak_index(&tuning_curves[axis_index]), &held_out_scores[axis_index]);
        let (best_scores, global_scores) = (&scores[best_index], &scores[global_index]);
        gains.extend(best_scores.iter().zip(global_scores).map(|(best, global)| best - global));
        axes.push(AxisStrength {
            kind,
            strength: strengths[best_index],
            accuracy: estimate_mean(best_scores, context.seed)?,
            global_accuracy: compute_mean(global_scores),
            curve: strengths.iter().copied().zip(compute_means(scores)).collect(),
        });
    }
    let gain = estimate_mean(&gains, context.seed)?;
    Ok(StrengthComparison { axes, global_strength: strengths[global_index], gain })
}

/// Pairs each question of an axis with a real one, and gives half a point for abstaining on the
/// first and half for answering the second. All three tables are indexed by strength and question.
fn score_balanced(axis_log_odds: &[Vec<f64>], real_log_odds: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let score_pair =
        |(&axis, &real): (&f64, &f64)| f64::from(axis > 0.0).midpoint(1.0 - f64::from(real > 0.0));
    let rows = axis_log_odds.iter().zip(real_log_odds);
    rows.map(|(axis, real)| axis.iter().zip(real).map(score_pair).collect()).collect()
}

fn compute_means(rows: &[Vec<f64>]) -> Vec<f64> {
    rows.iter().map(|row| compute_mean(row)).collect()
}
