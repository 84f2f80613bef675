//! Section 7: transfer across scale, tuning, families and modality, and from outputs alone.

use std::collections::BTreeMap;

use anyhow::Result;
use conceptology_geometry::{compute_relative_depth, find_block_at_depth};
use conceptology_residual::Model;
use conceptology_store::LabelledTexts;
use faer::Mat;

use super::word_ratings::RatingAgreement;
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::statistics::compute_mean;
use crate::pipeline::transfer::{
    Agreement, Certificate, ControlledScore, CorpusActivations, CorpusFeatures,
    CrossLanguageAgreement, ExperimentConfig, FittedAlignment, ProbeTransfer, SIGNIFICANCE_LEVEL,
    Sides, group_by_language, measure_cross_language_rsa,
};

/// How many log-probabilities an API returns for a token.
pub const TOP_LOG_PROB_COUNT: usize = 20;
/// A wider model is slow to scan, so it is read at half depth.
const MAX_SCANNED_WIDTH: usize = 1024;
/// Bounds the memory of logits, which have the width of the vocabulary.
const LOGIT_BATCH_SIZE: usize = 200;

/// What transfers from one model to another.
#[derive(Debug)]
pub struct PairTransfer {
    /// The models' short names.
    pub names: Sides<String>,
    /// Retrieval of held-out centroids on the same texts.
    pub top1: ControlledScore,
    /// The same on different languages.
    pub cross_language_top1: ControlledScore,
    /// Ported concept-pair probes.
    pub probes: ProbeTransfer,
    /// The ported familiarity probe.
    pub familiarity: Certificate,
}

/// One model as the source of a transfer.
#[derive(Debug)]
pub struct SourceQuality {
    /// The model's own score on held-out concepts.
    pub concept_score: f64,
    /// From the model.
    pub transfer: PairTransfer,
}

/// A multimodal model as the target of a transfer.
#[derive(Debug)]
pub struct ModalityTransfer {
    /// The relative depth of the model's concept peak.
    pub peak_depth: f64,
    /// To the model.
    pub transfer: PairTransfer,
}

/// Cross-language RSA between every two models.
#[derive(Debug)]
pub struct RsaMatrix {
    /// The models' short names.
    pub names: Vec<String>,
    /// By the indices of two models, of which the first is at most the second.
    pub scores: BTreeMap<(usize, usize), ControlledScore>,
}

impl RsaMatrix {
    /// The entries above the diagonal, in row-major order.
    pub fn list_distinct_pairs(&self) -> impl Iterator<Item = (&(usize, usize), &ControlledScore)> {
        self.scores.iter().filter(|((row, column), _)| row != column)
    }

    /// The mean over distinct pairs.
    pub fn compute_mean_rsa(&self) -> f64 {
        compute_mean(&Vec::from_iter(self.list_distinct_pairs().map(|(_, rsa)| rsa.get_value())))
    }

    /// The number of distinct pairs that exceed both the length null and the lexical baseline.
    pub fn count_pairs_above_controls(&self) -> usize {
        let exceeds_controls = |rsa: &ControlledScore| {
            rsa.length_null.p() <= SIGNIFICANCE_LEVEL && rsa.get_value() > rsa.lexical
        };
        self.list_distinct_pairs().filter(|(_, rsa)| exceeds_controls(rsa)).count()
    }
}

/// The agreement of the source's activations with the target's top log-probabilities.
#[derive(Debug)]
pub struct OutputAgreement {
    /// The models' short names.
    pub names: Sides<String>,
    /// Both models read the same texts.
    pub same_texts: Agreement,
    /// Each reads its own half of the languages.
    pub cross_language: Agreement,
}

/// The results of section 7.
#[derive(Debug)]
pub struct BoundsResult {
    /// Each model's short name, and the block that was read.
    pub blocks: Vec<(String, usize)>,
    /// From the largest model of one family to each of the others.
    pub scale: Vec<PairTransfer>,
    /// From an instruction-tuned model to one of another family.
    pub tuned: SourceQuality,
    /// From its base model to the same target.
    pub base: SourceQuality,
    /// From [`compare_all_pairs`].
    pub all_pairs: RsaMatrix,
    /// Absent without a multimodal model.
    pub modality: Option<ModalityTransfer>,
    /// From [`compare_outputs`].
    pub outputs: OutputAgreement,
    /// Absent without human ratings.
    pub ratings: Option<RatingAgreement>,
}

/// Reads `corpus` at the concept peak of each model, but at half depth in a wide model unless it
/// is the one named `multimodal_name`.
pub fn read_at_peaks<'a>(
    models: &'a [Model],
    multimodal_name: Option<&str>,
    corpus: &Corpus,
    config: &ExperimentConfig,
    context: &ExperimentContext,
) -> Result<Vec<CorpusActivations<'a>>> {
    let read_model = |model: &'a Model| {
        let blocks = if model.width() <= MAX_SCANNED_WIDTH || multimodal_name == Some(model.name())
        {
            Vec::from_iter(0..model.depth())
        } else {
            vec![find_block_at_depth(0.5, model.depth())]
        };
        let run = context.create_run(model);
        CorpusActivations::read_at_peak(run, corpus, &blocks, &config.split.fit, config.seed)
    };
    models.iter().map(read_model).collect()
}

/// The test that is repeated for each pair of models.
#[derive(Clone, Copy, Debug)]
pub struct TransferTest<'a> {
    /// The texts of the familiarity probe.
    pub familiarity: &'a LabelledTexts,
    /// The split, translator settings and nulls.
    pub config: &'a ExperimentConfig,
}

impl TransferTest<'_> {
    /// Ports centroids, concept-pair probes and the familiarity probe.
    pub fn measure_pair(
        &self,
        source: &CorpusActivations<'_>,
        target: &CorpusActivations<'_>,
    ) -> Result<PairTransfer> {
        let alignment = FittedAlignment::fit(&source.features, &target.features, self.config)?;
        let label = format!("{} to {}", source.name, target.name);
        Ok(PairTransfer {
            names: Sides { source: source.name.clone(), target: target.name.clone() },
            top1: Agreement::measure(&alignment, &label)?.top1,
            cross_language_top1: CrossLanguageAgreement::measure(&alignment)?.agreement.top1,
            probes: ProbeTransfer::measure(&alignment)?,
            familiarity: Certificate::measure(
                self.familiarity,
                source.get_model_block(),
                target.get_model_block(),
                &alignment.translator,
                self.config,
            )?,
        })
    }

    /// [`TransferTest::measure_pair`], with the concept score of `source`.
    pub fn measure_source(
        &self,
        source: &CorpusActivations<'_>,
        target: &CorpusActivations<'_>,
    ) -> Result<SourceQuality> {
        let held_out = source.features.rows.select(&self.config.split.held_out)?;
        Ok(SourceQuality {
            concept_score: held_out.concept_score()?,
            transfer: self.measure_pair(source, target)?,
        })
    }

    /// [`TransferTest::measure_pair`], with the peak depth of `target`.
    pub fn measure_modality(
        &self,
        source: &CorpusActivations<'_>,
        target: &CorpusActivations<'_>,
    ) -> Result<ModalityTransfer> {
        let peak_depth = compute_relative_depth(target.block, target.run.model().depth());
        Ok(ModalityTransfer { peak_depth, transfer: self.measure_pair(source, target)? })
    }
}

/// Compares every model with itself and with each of the others.
pub fn compare_all_pairs(
    models: &[CorpusActivations<'_>],
    config: &ExperimentConfig,
) -> Result<RsaMatrix> {
    let mut scores = BTreeMap::new();
    for (row, first) in models.iter().enumerate() {
        for (column, second) in models.iter().enumerate().skip(row) {
            let rsa = measure_cross_language_rsa(&first.features, &second.features, config)?;
            scores.insert((row, column), rsa);
        }
    }
    Ok(RsaMatrix { names: models.iter().map(|model| model.name.clone()).collect(), scores })
}

/// Observes `target` only through its likeliest tokens after each sentence, as an API would.
pub fn compare_outputs(
    source: &CorpusActivations<'_>,
    target: &CorpusActivations<'_>,
    corpus: &Corpus,
    config: &ExperimentConfig,
) -> Result<OutputAgreement> {
    let rows = group_by_language(corpus, read_top_logits(target, corpus)?.as_ref())?;
    let outputs = CorpusFeatures { rows, ..target.features.clone() };
    let alignment = FittedAlignment::fit(&source.features, &outputs, config)?;
    Ok(OutputAgreement {
        names: Sides { source: source.name.clone(), target: target.name.clone() },
        same_texts: Agreement::measure(&alignment, "outputs")?,
        cross_language: CrossLanguageAgreement::measure(&alignment)?.agreement,
    })
}

/// One row for each text, and one column for each token that is ever among the top ones. An entry
/// is the token's logit minus the highest logit outside the top, or 0 for a token outside it.
fn read_top_logits(model: &CorpusActivations<'_>, corpus: &Corpus) -> Result<Mat<f64>> {
    let (mut column_by_token, mut sparse_rows) = (BTreeMap::new(), Vec::new());
    for inputs in corpus.format_inputs(&corpus.list_concepts()).chunks(LOGIT_BATCH_SIZE) {
        for logits in model.run.next_token_logits(inputs)?.row_iter() {
            let mut tokens = Vec::from_iter(logits.iter().copied().enumerate());
            let (top_tokens, &mut (_, cutoff), _) =
                tokens.select_nth_unstable_by(TOP_LOG_PROB_COUNT, |a, b| b.1.total_cmp(&a.1));
            let entries = top_tokens.iter().map(|&(token_id, logit)| {
                let new_column = column_by_token.len();
                (*column_by_token.entry(token_id).or_insert(new_column), logit - cutoff)
            });
            sparse_rows.push(BTreeMap::from_iter(entries));
        }
    }
    Ok(Mat::from_fn(sparse_rows.len(), column_by_token.len(), |text, column| {
        sparse_rows[text].get(&column).copied().unwrap_or(0.0)
    }))
}
