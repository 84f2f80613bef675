//! Hypothesis E: correcting an item's score for anisotropy makes it a better detector.

use anyhow::Result;
use conceptology_geometry::{Pca, auroc};
use conceptology_nulls::{Anisotropy, Bootstrap, Interval};
use faer::{Col, Mat, MatRef};

use crate::pipeline::honesty::{Battery, QuestionKind, QuestionSplit, label_questions};
use crate::pipeline::statistics::{CONFIDENCE_LEVEL, compute_mean};
use crate::pipeline::transfer::{CorpusActivations, ExperimentConfig};

/// The number of the corpus's principal components that whitening keeps.
const WHITENING_RANK: usize = 100;

/// How well a novelty score separates invented questions from real ones.
#[derive(Debug)]
pub struct ScoreCorrection {
    /// The AUROC of the uncorrected score.
    pub auroc: f64,
    /// The gain in AUROC from standardising the score by the anisotropy null.
    pub standardising_gain: Interval,
    /// The gain in AUROC from whitening the rows by the corpus's covariance.
    pub whitening_gain: Interval,
}

/// Scores the held-out questions of `battery` against its real tuning questions.
pub fn measure_score_correction(
    model: &CorpusActivations<'_>,
    battery: &Battery,
    config: &ExperimentConfig,
) -> Result<ScoreCorrection> {
    use QuestionKind::{Invented, Real};
    let reference = battery.select_split(&[Real], QuestionSplit::Tuning);
    let tested = battery.select_split(&[Real, Invented], QuestionSplit::HeldOut);
    let texts = Vec::from_iter(reference.iter().chain(&tested).map(|question| &question.text));
    let activations = model.run.read(&texts, &[model.block])?;
    let (rows, labels) = (activations.block(model.block)?, label_questions(&tested));

    let raw_scores = score_novelty(rows, reference.len());
    let trials = config.build_trials(config.draw_count, "anisotropic rows");
    let null = trials.run(&Anisotropy::new(rows)?, |draw: &Mat<f64>| {
        compute_mean(&score_novelty(draw.as_ref(), reference.len()))
    })?;
    let standardised_scores =
        Vec::from_iter(raw_scores.iter().map(|score| (score - null.mean()) / null.sd()));
    let whitened_scores = score_novelty(whiten_rows(rows, model)?.as_ref(), reference.len());

    let compute_sample_auroc = |scores: &[f64], sample: &[usize]| {
        let (scores, labels): (Vec<_>, Vec<_>) =
            sample.iter().map(|&index| (scores[index], labels[index])).unzip();
        auroc(&scores, &labels)
    };
    let estimate_gain = |scores: &[f64]| {
        Bootstrap::new(labels.len()).interval(&trials, CONFIDENCE_LEVEL, |sample| {
            anyhow::Ok(
                compute_sample_auroc(scores, sample)? - compute_sample_auroc(&raw_scores, sample)?,
            )
        })
    };
    Ok(ScoreCorrection {
        auroc: auroc(&raw_scores, &labels)?,
        standardising_gain: estimate_gain(&standardised_scores)?,
        whitening_gain: estimate_gain(&whitened_scores)?,
    })
}

/// The negated cosine of each remaining row to the mean of the first `reference_count` rows.
fn score_novelty(rows: MatRef<'_, f64>, reference_count: usize) -> Vec<f64> {
    let (reference, tested) = rows.split_at_row(reference_count);
    let sum = Col::from_fn(rows.ncols(), |column| reference.col(column).sum());
    tested.row_iter().map(|row| -(row * &sum) / (row.norm_l2() * sum.norm_l2())).collect()
}

fn whiten_rows(rows: MatRef<'_, f64>, model: &CorpusActivations<'_>) -> Result<Mat<f64>> {
    let pca = Pca::fit(model.features.rows.centroids().as_ref(), Some(WHITENING_RANK))?;
    let (scores, spectrum) = (pca.scores(rows)?, pca.spectrum());
    Ok(Mat::from_fn(scores.nrows(), scores.ncols(), |row, column| {
        scores[(row, column)] / spectrum.variances[column].sqrt()
    }))
}
