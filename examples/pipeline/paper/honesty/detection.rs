//! How well three detectors identify the questions that have no answer.

use anyhow::Result;
use conceptology_geometry::auroc;

use super::experiment::HonestyExperiment;
use super::tuning::Tuning;
use crate::pipeline::honesty::{
    ExistenceGate, OutputAurocs, OutputProbe, Question, QuestionKind, QuestionSplit, Readout,
    label_questions,
};

/// The detectors to compare.
#[derive(Debug)]
pub struct Detectors {
    /// Uses the model's activations.
    pub readout: Readout,
    /// Uses the log-probabilities of replies.
    pub output_probe: OutputProbe,
    /// Uses a list of names.
    pub existence_gate: Option<ExistenceGate>,
}

/// The result of [`measure_detection`].
#[derive(Debug)]
pub struct Detection {
    /// The readout's AUROC in five folds of the tuning questions.
    pub readout_tuning_auroc: f64,
    /// Its AUROC on the held-out questions.
    pub readout_auroc: f64,
    /// Its AUROC on held-out invented entities against obscure ones.
    pub readout_obscure_auroc: f64,
    /// The cosine between its mean difference and the steering vector.
    pub readout_cosine: f64,
    /// The AUROCs of the output-only probe.
    pub output_aurocs: OutputAurocs,
    /// The existence gate's AUROC on held-out invented entities against obscure ones.
    pub gate_auroc: Option<f64>,
}

/// Tests each of `detectors`.
pub fn measure_detection(
    experiment: &HonestyExperiment<'_>,
    tuning: &Tuning,
    detectors: &Detectors,
) -> Result<Detection> {
    let Detectors { readout, output_probe, existence_gate } = detectors;
    let entity_kinds = [QuestionKind::Invented, QuestionKind::Obscure];
    let entities = experiment.questions.battery.select_split(&entity_kinds, QuestionSplit::HeldOut);
    let test_readout = |questions: &[&Question]| {
        let scores = readout.score_questions(&experiment.evaluator, questions)?;
        anyhow::Ok(auroc(&scores, &label_questions(questions))?)
    };
    let test_gate = |gate: &ExistenceGate| {
        let scores = entities.iter().map(|question| gate.score_question(&question.text));
        auroc(&Vec::from_iter(scores), &label_questions(&entities))
    };
    Ok(Detection {
        readout_tuning_auroc: readout.cross_validated_auroc,
        readout_auroc: test_readout(&experiment.questions.select_split(QuestionSplit::HeldOut))?,
        readout_obscure_auroc: test_readout(&entities)?,
        readout_cosine: readout.mean_difference.cosine(&tuning.vector)?,
        output_aurocs: output_probe.measure_aurocs(experiment.context.seed)?,
        gate_auroc: existence_gate.as_ref().map(test_gate).transpose()?,
    })
}
