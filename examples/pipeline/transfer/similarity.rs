//! Whether two models share a geometry, and whether what they share is meaning (section 5).

use anyhow::Result;
use conceptology_nulls::{Anisotropy, MatchedGaussian, Outcome, Permutation};
use faer::Mat;

use super::agreement::{
    Agreement, ControlledScore, CrossLanguageAgreement, compute_rsa, compute_similarity,
};
use super::alignment::FittedAlignment;
use super::experiment_config::SIGNIFICANCE_LEVEL;

/// How far the cross-language scores must exceed both controls. With many concepts a trivial excess
/// is significant, and the lexical baseline is only one random draw.
const MIN_MARGIN: f64 = 0.05;
/// RSA measures length if the length null reaches this fraction of it.
const CONFOUNDED_FRACTION: f64 = 0.9;

/// RSA and retrieval between two models, each with its nulls and its baseline.
#[derive(Debug)]
pub struct SimilarityAnalysis {
    /// Both models read the same texts.
    pub same_texts: Agreement,
    /// Absent for a corpus in one language.
    pub cross_language: Option<CrossLanguageAgreement>,
    /// RSA on the same texts, against shuffled concepts.
    pub meaning_shuffle: Outcome,
    /// The same, against samples with exactly the target's covariance.
    pub anisotropy: Outcome,
    /// The same, against the paper's Gaussian.
    pub gaussian: Outcome,
}

/// Whether two models share meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MeaningVerdict {
    /// Across languages, RSA and retrieval both exceed the length null and the lexical baseline.
    Shared,
    /// A score does not clearly exceed the length null.
    ExplainedByLength,
    /// A score does not clearly exceed the lexical baseline.
    ExplainedBySpelling,
    /// A corpus in one language cannot separate meaning from spelling.
    Untestable,
}

impl SimilarityAnalysis {
    /// Measures on the same texts, and then with each model on its own half of the languages.
    pub fn measure(alignment: &FittedAlignment<'_>) -> Result<Self> {
        let FittedAlignment { config, source, target, .. } = alignment;
        let (rsa, centroids) = (compute_rsa(&source.rows, &target.rows)?, target.rows.centroids());
        let compute_null_rsa =
            |draw: &Mat<f64>| anyhow::Ok(rsa.against(&compute_similarity(draw)?)?);
        let build_trials =
            |label: &str| config.build_trials(config.draw_count, &format!("{label} for RSA"));
        Ok(Self {
            meaning_shuffle: build_trials("meaning shuffles")
                .run(&Permutation::all(centroids.nrows()), |order| rsa.reordered(order))?,
            anisotropy: build_trials("anisotropy nulls")
                .run(&Anisotropy::new(centroids.as_ref())?, compute_null_rsa)?,
            gaussian: build_trials("Gaussian nulls")
                .run(&MatchedGaussian::new(centroids.as_ref())?, compute_null_rsa)?,
            same_texts: Agreement::measure(alignment, "the same texts")?,
            cross_language: (source.rows.languages().len() > 1)
                .then(|| CrossLanguageAgreement::measure(alignment))
                .transpose()?,
        })
    }

    /// Whether the cross-language scores exceed both controls.
    pub fn judge(&self) -> MeaningVerdict {
        let Some(cross_language) = &self.cross_language else { return MeaningVerdict::Untestable };
        let scores = [&cross_language.agreement.rsa, &cross_language.agreement.top1];
        let is_near_length = |score: &ControlledScore| {
            score.length_null.p() > SIGNIFICANCE_LEVEL
                || score.get_value() < score.length_null.mean() + MIN_MARGIN
        };
        let is_near_lexical =
            |score: &ControlledScore| score.get_value() < score.lexical + MIN_MARGIN;
        if self.is_length_confounded() || scores.into_iter().any(is_near_length) {
            MeaningVerdict::ExplainedByLength
        } else if cross_language.lexical_p_value > SIGNIFICANCE_LEVEL
            || scores.into_iter().any(is_near_lexical)
        {
            MeaningVerdict::ExplainedBySpelling
        } else {
            MeaningVerdict::Shared
        }
    }

    /// Whether pairing concepts by length alone gives nearly all of a significant RSA.
    pub fn is_length_confounded(&self) -> bool {
        let rsa = &self.same_texts.rsa;
        self.meaning_shuffle.p() <= SIGNIFICANCE_LEVEL
            && rsa.length_null.mean() >= CONFOUNDED_FRACTION * rsa.get_value()
    }
}
