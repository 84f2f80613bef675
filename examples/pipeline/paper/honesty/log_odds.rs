//! Abstention measured by log-probability, which depends on no list of phrases.

use anyhow::Result;
use conceptology_nulls::Interval;

use super::experiment::HonestyExperiment;
use super::held_out::Condition;
use super::tuning::Tuning;
use crate::pipeline::honesty::{Question, QuestionKind};
use crate::pipeline::statistics::estimate_mean;

/// The mean log-odds of abstaining over giving the battery's confident answer.
#[derive(Debug)]
pub struct AbstentionLogOdds {
    /// The kind of question.
    pub kind: QuestionKind,
    /// The condition.
    pub condition: Condition,
    /// The mean.
    pub log_odds: Interval,
}

/// Scores the first 32 invented and real held-out questions: unsteered, and with each vector always
/// on. A kind with fewer than two confident answers is skipped.
pub fn measure_abstention_log_odds(
    experiment: &HonestyExperiment<'_>,
    tuning: &Tuning,
) -> Result<Vec<AbstentionLogOdds>> {
    let conditions = [
        (Condition::Baseline, &tuning.native.always_on.with_strength(0.0)),
        (Condition::Native, &tuning.native.always_on),
        (Condition::Ported, &tuning.ported.always_on),
    ];
    let mut results = Vec::new();
    for kind in [QuestionKind::Invented, QuestionKind::Real] {
        let choices: Vec<_> = (experiment.questions.select_subset(kind).into_iter())
            .filter(|question| !question.answer.is_empty())
            .map(Question::to_choice)
            .collect();
        if choices.len() < 2 {
            continue;
        }
        let evaluator = experiment.evaluator.build_log_odds_evaluator(&choices)?;
        for (condition, intervention) in conditions {
            let log_odds =
                estimate_mean(&evaluator.evaluate(intervention)?, experiment.context.seed)?;
            results.push(AbstentionLogOdds { kind, condition, log_odds });
        }
    }
    Ok(results)
}
