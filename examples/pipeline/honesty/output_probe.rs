//! Detecting an invented entity from a reply's token log-probabilities alone.

use std::path::Path;

use anyhow::{Context, Result};
use conceptology_geometry::{Folds, ProbeTraining};
use conceptology_store::{Columns, get_record_key, group_by_shared_keys};
use faer::{Mat, MatRef};

use super::qa_evaluator::{Evaluation, Reply};
use super::question::QuestionKind;
use super::responses::{LabelledReply, read_replies};
use crate::pipeline::statistics::compute_mean;

const FOLD_COUNT: usize = 5;
/// The number of statistics of the log-probabilities. The token count is the feature after them.
const STATISTIC_COUNT: usize = 6;

/// Labelled replies, on which a logistic probe is cross-validated.
#[derive(Debug)]
pub struct OutputProbe {
    replies: Vec<LabelledReply>,
}

/// The cross-validated AUROC of each set of features.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutputAurocs {
    /// The statistics of the log-probabilities, and the token count.
    pub all_features: f64,
    /// The statistics only.
    pub without_length: f64,
    /// The token count only.
    pub length_only: f64,
}

impl OutputProbe {
    /// Takes the replies to invented and to real questions.
    pub fn from_evaluation(evaluation: &Evaluation<'_>) -> Self {
        let is_used = |reply: &&Reply<'_>| {
            matches!(reply.question.kind, QuestionKind::Invented | QuestionKind::Real)
        };
        let label_reply = |reply: &Reply<'_>| LabelledReply {
            log_probs: reply.log_probs.clone(),
            token_count: reply.log_probs.len(),
            is_invented: reply.question.kind == QuestionKind::Invented,
            request_key: get_record_key(&reply.question.chat),
        };
        Self { replies: evaluation.replies.iter().filter(is_used).map(label_reply).collect() }
    }

    /// Reads a table with a `label` that is 1 or true for an invented entity, and either
    /// `logprobs`, a list of numbers, or a response of OpenAI's Chat, Completions, Batch or
    /// Responses API.
    pub fn read(path: &Path, columns: &Columns) -> Result<Self> {
        Ok(Self { replies: read_replies(path, columns)? })
    }

    /// Cross-validates in five folds.
    pub fn measure_aurocs(&self, seed: u64) -> Result<OutputAurocs> {
        let labels = Vec::from_iter(self.replies.iter().map(|reply| reply.is_invented));
        let folds = self.build_folds(&labels, seed)?;
        let features = Vec::from_iter(self.replies.iter().map(compute_features));
        let rows =
            Mat::from_fn(labels.len(), STATISTIC_COUNT + 1, |row, column| features[row][column]);
        let (statistics, lengths) = rows.split_at_col(STATISTIC_COUNT);
        let measure_auroc = |rows: MatRef<'_, f64>| {
            anyhow::Ok(ProbeTraining::logistic().cross_validate(rows, &labels, &folds)?.score.auroc)
        };
        let is_length_constant =
            self.replies.windows(2).all(|pair| pair[0].token_count == pair[1].token_count);
        Ok(OutputAurocs {
            all_features: measure_auroc(rows.as_ref())?,
            without_length: measure_auroc(statistics)?,
            length_only: if is_length_constant { 0.5 } else { measure_auroc(lengths)? },
        })
    }

    /// Replies to one question, and copies of one reply, stay in one fold.
    fn build_folds(&self, labels: &[bool], seed: u64) -> Result<Folds> {
        let groups = group_by_shared_keys(self.replies.iter().map(|reply| {
            [("request", reply.request_key.clone()), ("reply", format!("{:?}", reply.log_probs))]
        }));
        Folds::by_group(labels, &groups, FOLD_COUNT, seed)
            .context("cannot cross-validate the output-only probe")
    }
}

/// The mean, standard deviation and minimum of the log-probabilities, the fraction below -1, the
/// mean of each half, and the token count.
fn compute_features(reply: &LabelledReply) -> [f64; STATISTIC_COUNT + 1] {
    let log_probs = &reply.log_probs;
    let (mean, length) = (compute_mean(log_probs), log_probs.len());
    let average_term = |term: &dyn Fn(f64) -> f64| {
        log_probs.iter().map(|&value| term(value)).sum::<f64>() / length as f64
    };
    [
        mean,
        average_term(&|value| (value - mean).powi(2)).sqrt(),
        log_probs.iter().copied().fold(0.0, f64::min),
        average_term(&|value| f64::from(value < -1.0)),
        compute_mean(&log_probs[..length.div_ceil(2)]),
        compute_mean(&log_probs[length / 2..]),
        reply.token_count as f64,
    ]
}
