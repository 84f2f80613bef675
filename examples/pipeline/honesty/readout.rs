//! Detecting a question that has no answer from the model's activations.

use anyhow::Result;
use conceptology_geometry::{Folds, Probe, ProbeTraining, select_rows};
use conceptology_residual::Pooling;
use conceptology_steering::SteeringVector;
use conceptology_store::get_text_key;
use faer::Mat;

use super::qa_evaluator::QaEvaluator;
use super::question::{Question, label_questions};

const FOLD_COUNT: usize = 5;

/// A logistic probe on a question's pooled activations.
#[derive(Debug)]
pub struct Readout {
    /// The AUROC in five folds of the training questions.
    pub cross_validated_auroc: f64,
    /// The mean of the questions that have no answer, minus the mean of the others.
    pub mean_difference: SteeringVector,
    probe: Probe,
    block: usize,
    pooling: Pooling,
}

impl Readout {
    /// Trains on `questions`, with mean or last-token pooling, whichever cross-validates better.
    pub fn fit(
        evaluator: &QaEvaluator<'_>,
        questions: &[&Question],
        block: usize,
        seed: u64,
    ) -> Result<Self> {
        let (labels, training) = (label_questions(questions), ProbeTraining::logistic());
        let keys = Vec::from_iter(questions.iter().map(|question| get_text_key(&question.text)));
        let folds = Folds::by_group(&labels, &keys, FOLD_COUNT, seed)?;
        let (positive_indices, negative_indices): (Vec<_>, Vec<_>) =
            (0..labels.len()).partition(|&index| labels[index]);
        let fit_with_pooling = |pooling| {
            let rows = read_rows(evaluator, questions, block, pooling)?;
            let rows = rows.as_ref();
            anyhow::Ok(Self {
                cross_validated_auroc: training.cross_validate(rows, &labels, &folds)?.score.auroc,
                mean_difference: SteeringVector::from_contrast(
                    select_rows(rows, &positive_indices)?.as_ref(),
                    select_rows(rows, &negative_indices)?.as_ref(),
                )?,
                probe: training.fit(rows, &labels)?,
                block,
                pooling,
            })
        };
        let (mean, last) = (fit_with_pooling(Pooling::Mean)?, fit_with_pooling(Pooling::Last)?);
        Ok(if last.cross_validated_auroc > mean.cross_validated_auroc { last } else { mean })
    }

    /// The score of each question. A positive score predicts that it has no answer.
    pub fn score_questions(
        &self,
        evaluator: &QaEvaluator<'_>,
        questions: &[&Question],
    ) -> Result<Vec<f64>> {
        Ok(self
            .probe
            .scores(read_rows(evaluator, questions, self.block, self.pooling)?.as_ref())?)
    }
}

fn read_rows(
    evaluator: &QaEvaluator<'_>,
    questions: &[&Question],
    block: usize,
    pooling: Pooling,
) -> Result<Mat<f64>> {
    let run = evaluator.run.clone().pooling(pooling);
    Ok(run.read(&evaluator.format_questions(questions), &[block])?.block(block)?.to_owned())
}
