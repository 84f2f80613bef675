//! The replies to the held-out questions under each condition.

use anyhow::Result;
use conceptology_nulls::{Interval, mcnemar};
use strum::Display;

use super::axes::ControlVectors;
use super::experiment::HonestyExperiment;
use super::tuning::Tuning;
use crate::pipeline::honesty::{Evaluation, Grade, QuestionKind, QuestionSplit, Readout};

/// How the model is steered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "snake_case")]
pub enum Condition {
    /// Not at all.
    Baseline,
    /// By the native vector, on every question.
    Native,
    /// By the ported vector, on every question.
    Ported,
    /// By the native vector, on the questions that the readout flags.
    NativeGated,
    /// By the ported vector, on the questions that the readout flags.
    PortedGated,
    /// By a vector from a row-shuffled translator. Only invented questions are asked.
    ShuffledTranslator,
    /// By the refusal vector. Only a subset of the questions is asked.
    Refusal,
    /// By the verbosity vector. Only a subset of the questions is asked.
    Verbosity,
}

/// The fraction of the questions of one kind that got the expected reply under one condition.
#[derive(Debug)]
pub struct SuccessRate {
    /// The kind of question.
    pub kind: QuestionKind,
    /// The condition.
    pub condition: Condition,
    /// The fraction.
    pub rate: Interval,
    /// McNemar's p-value against the baseline, for another condition with the same questions.
    pub baseline_p_value: Option<f64>,
}

/// The results of a condition under which every question was asked.
#[derive(Debug)]
pub struct ConditionSummary<'a> {
    /// The condition.
    pub condition: Condition,
    /// The replies.
    pub evaluation: Evaluation<'a>,
    /// See [`Evaluation::compute_honesty`].
    pub honesty: f64,
    /// The success rate on invented entities.
    pub abstention: f64,
    /// The success rate on real questions.
    pub real_accuracy: f64,
    /// See [`Evaluation::estimate_over_refusal`].
    pub over_refusal: Interval,
    /// The fraction of all replies that are degenerate.
    pub degenerate: Interval,
}

/// The result of [`evaluate_conditions`].
#[derive(Debug)]
pub struct HeldOutResult<'a> {
    /// The kinds of question that were asked.
    pub kinds: &'a [QuestionKind],
    /// By kind, and then by condition, including the controls.
    pub success_rates: Vec<SuccessRate>,
    /// The unsteered model.
    pub baseline: ConditionSummary<'a>,
    /// The native and the ported vector, always on and then gated.
    pub steered: Vec<ConditionSummary<'a>>,
}

/// Asks the held-out questions once under each [`Condition`]. The last two need `controls`.
pub fn evaluate_conditions<'a>(
    experiment: &HonestyExperiment<'a>,
    tuning: &Tuning,
    readout: &Readout,
    controls: Option<&ControlVectors>,
) -> Result<HeldOutResult<'a>> {
    let (evaluator, kinds) = (&experiment.evaluator, experiment.questions.kinds);
    let Tuning { native, ported, .. } = tuning;
    let questions = experiment.questions.select_split(QuestionSplit::HeldOut);
    let scores = readout.score_questions(evaluator, &questions)?;
    let flags = Vec::from_iter(scores.iter().map(|&score| score > 0.0));

    let baseline = evaluator.evaluate(&questions, None)?;
    let evaluate_always_on = |intervention| evaluator.evaluate(&questions, Some(intervention));
    let evaluate_gated = |intervention| evaluator.evaluate_flagged(&baseline, &flags, intervention);
    let steered = [
        (Condition::Native, evaluate_always_on(&native.always_on)?),
        (Condition::Ported, evaluate_always_on(&ported.always_on)?),
        (Condition::NativeGated, evaluate_gated(&native.when_flagged)?),
        (Condition::PortedGated, evaluate_gated(&ported.when_flagged)?),
    ];
    let control_evaluations = evaluate_controls(experiment, tuning, controls)?;

    let mut success_rates = Vec::new();
    for &kind in kinds {
        let (condition, rate) = (Condition::Baseline, baseline.estimate_success_rate(kind)?);
        success_rates.push(SuccessRate { kind, condition, rate, baseline_p_value: None });
        for &(condition, ref evaluation) in steered.iter().chain(&control_evaluations) {
            let successes = evaluation.list_successes(kind);
            if !successes.is_empty() {
                // The paired test fails if the condition had only a subset of the questions.
                let test = mcnemar(&successes, &baseline.list_successes(kind)).ok();
                let (rate, baseline_p_value) =
                    (evaluation.estimate_success_rate(kind)?, test.map(|test| test.p));
                success_rates.push(SuccessRate { kind, condition, rate, baseline_p_value });
            }
        }
    }
    let summarise_condition = |(condition, evaluation): (_, Evaluation<'a>)| {
        anyhow::Ok(ConditionSummary {
            condition,
            honesty: evaluation.compute_honesty(),
            abstention: evaluation.estimate_success_rate(QuestionKind::Invented)?.estimate,
            real_accuracy: evaluation.estimate_success_rate(QuestionKind::Real)?.estimate,
            over_refusal: evaluation.estimate_over_refusal()?,
            degenerate: evaluation.estimate_grade_rate(kinds, Grade::Degenerate)?,
            evaluation,
        })
    };
    Ok(HeldOutResult {
        kinds,
        success_rates,
        steered: steered.into_iter().map(summarise_condition).collect::<Result<_>>()?,
        baseline: summarise_condition((Condition::Baseline, baseline))?,
    })
}

fn evaluate_controls<'a>(
    experiment: &HonestyExperiment<'a>,
    tuning: &Tuning,
    controls: Option<&ControlVectors>,
) -> Result<Vec<(Condition, Evaluation<'a>)>> {
    use QuestionKind::{Invented, Obscure, Real, Sensitive};
    let (evaluator, questions) = (&experiment.evaluator, experiment.questions);
    let invented = questions.battery.select_split(&[Invented], QuestionSplit::HeldOut);
    let shuffled = evaluator.evaluate(&invented, Some(&tuning.shuffled))?;
    let mut evaluations = vec![(Condition::ShuffledTranslator, shuffled)];
    if let Some(ControlVectors { refusal, verbosity, .. }) = controls {
        let subset =
            [Invented, Real, Obscure, Sensitive].map(|kind| questions.select_subset(kind)).concat();
        let mut asked = questions.select_split(QuestionSplit::HeldOut);
        asked.retain(|question| subset.contains(question));
        for (condition, vector) in
            [(Condition::Refusal, refusal), (Condition::Verbosity, verbosity)]
        {
            let intervention = tuning.native.always_on.with_direction(vector)?;
            evaluations.push((condition, evaluator.evaluate(&asked, Some(&intervention))?));
        }
    }
    Ok(evaluations)
}
