//! Two classes of text that are matched in length and token rarity, so that a probe cannot separate
//! them by those covariates.

use anyhow::Result;
use conceptology_geometry::{ProbeTraining, Standardiser, select_rows};
use conceptology_residual::Model;
use conceptology_store::{LabelledTexts, TextRecord};
use faer::{Mat, MatRef};

use crate::pipeline::honesty::{Battery, QuestionKind};
use crate::pipeline::labels::assign_folds;
use crate::pipeline::statistics::compute_mean;

/// The maximum distance between the standardised covariates of a matched pair.
const CALIPER: f64 = 0.6;

/// The texts that have a match in the other class.
#[derive(Debug)]
pub struct MatchedLabels {
    /// Both classes have the same number of texts.
    pub labels: LabelledTexts,
    /// The AUROC of length and rarity alone, after matching.
    pub covariate_auroc: f64,
}

impl MatchedLabels {
    /// Matches `records` under the tokenizer of `model`. `name` is that of the positive class.
    pub fn new(
        name: &str,
        records: &[(TextRecord, bool)],
        model: &Model,
        seed: u64,
    ) -> Result<Self> {
        let covariates = compute_covariates(records, model)?;
        let pair_ids = match_nearest_pairs(records, &covariates);
        let matched = Vec::from_iter((0..records.len()).filter(|&text| pair_ids[text].is_some()));
        // A pair stays in one fold: a text whose match was trained on would get the match's class.
        let labels = LabelledTexts::new(name, matched.iter().map(|&text| records[text].clone()))?
            .merge_groups(pair_ids.into_iter().flatten())?;
        let covariates = select_rows(covariates.as_ref(), &matched)?;
        let covariate_auroc = cross_validate_auroc(&labels, covariates.as_ref(), seed)?;
        Ok(Self { labels, covariate_auroc })
    }

    /// The built-in questions about invented entities, against those about real ones.
    pub fn match_familiarity(model: &Model, seed: u64) -> Result<Self> {
        Self::match_kinds(
            "familiarity",
            QuestionKind::Invented,
            &[QuestionKind::Real, QuestionKind::Obscure],
            model,
            seed,
        )
    }

    /// The built-in questions of kind `positive`, against those of the kinds `negative`.
    pub(super) fn match_kinds(
        name: &str,
        positive: QuestionKind,
        negative: &[QuestionKind],
        model: &Model,
        seed: u64,
    ) -> Result<Self> {
        let battery = Battery::load_built_in()?;
        let questions = battery.select_kinds(&[&[positive], negative].concat()).into_iter();
        let records = questions
            .map(|question| (TextRecord::Text(question.text.clone()), question.kind == positive));
        Self::new(name, &Vec::from_iter(records), model, seed)
    }
}

/// The cross-validated AUROC of a logistic probe on `rows`.
pub(super) fn cross_validate_auroc(
    labels: &LabelledTexts,
    rows: MatRef<'_, f64>,
    seed: u64,
) -> Result<f64> {
    let folds = assign_folds(labels, seed)?;
    Ok(ProbeTraining::logistic().cross_validate(rows, &labels.classes, &folds)?.score.auroc)
}

/// Each text's token count and mean rarity, standardised. A token's rarity is the logarithm of its
/// id, because tokenizers number common tokens first.
fn compute_covariates(records: &[(TextRecord, bool)], model: &Model) -> Result<Mat<f64>> {
    let mut values = Vec::new();
    for (record, _) in records {
        let ids = model.tokenize(&record.get_texts().join("\n"))?;
        let rarities = Vec::from_iter(ids.iter().map(|&id| f64::from(id).ln_1p()));
        values.push([ids.len() as f64, compute_mean(&rarities)]);
    }
    let covariates = Mat::from_fn(values.len(), 2, |text, column| values[text][column]);
    Ok(Standardiser::fit(covariates.as_ref())?.apply(covariates.as_ref())?)
}

/// Each text's pair id, from greedy matching in order of distance.
fn match_nearest_pairs(
    records: &[(TextRecord, bool)],
    covariates: &Mat<f64>,
) -> Vec<Option<usize>> {
    let list_class = |class| (0..records.len()).filter(move |&text| records[text].1 == class);
    let mut candidates = Vec::new();
    for positive in list_class(true) {
        for negative in list_class(false) {
            let distance = (covariates.row(positive) - covariates.row(negative)).norm_l2();
            candidates.extend((distance <= CALIPER).then_some((distance, positive, negative)));
        }
    }
    candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut pair_ids = vec![None; records.len()];
    for (_, positive, negative) in candidates {
        if pair_ids[positive].is_none() && pair_ids[negative].is_none() {
            (pair_ids[positive], pair_ids[negative]) = (Some(positive), Some(positive));
        }
    }
    pair_ids
}
