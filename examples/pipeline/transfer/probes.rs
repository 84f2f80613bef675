//! Probes that discriminate between two held-out concepts, ported to the target (section 5c).

use anyhow::Result;
use conceptology_geometry::{ConceptPairProbes, Parallel, Translator, sample_concept_pairs};

use super::alignment::FittedAlignment;
use super::experiment_config::{ExperimentConfig, SIGNIFICANCE_LEVEL};
use super::nulls::{TranslatorNulls, test_against_rotations};
use super::similarity::MeaningVerdict;
use crate::pipeline::statistics::compute_mean;

const MAX_PAIR_COUNT: usize = 300;
/// Accuracies that differ by less than this count as equal.
const ACCURACY_TOLERANCE: f64 = 0.05;

/// Mean accuracies of concept-pair probes in the target.
#[derive(Debug)]
pub struct ProbeTransfer {
    /// The number of probes in each model.
    pub pair_count: usize,
    /// Trained in the target.
    pub native: f64,
    /// Trained in the source.
    pub ported: TranslatorNulls,
    /// `native`, for random embeddings.
    pub lexical_native: f64,
    /// `ported`, for random embeddings.
    pub lexical_ported: f64,
}

/// Whether concept-pair probes transfer. The first variant that applies is the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeVerdict {
    /// The ported accuracy is not significant against some null translator.
    WithinNulls,
    /// The ported accuracy is close to the length null's.
    ExplainedByLength,
    /// The ported accuracy is close to the lexical baseline's.
    ExplainedBySpelling,
    /// The probes exceed each control, but the models were not shown to share meaning.
    NoSharedMeaning,
    /// The ported accuracy is clearly below the native one.
    TransfersWithLoss,
    /// The ported accuracy is about the native one, or higher.
    Transfers,
}

/// The accuracy of each concept-pair probe in the target.
#[derive(Debug)]
pub struct ProbeAccuracies {
    /// Trained in the target.
    pub native: Vec<f64>,
    /// Trained in the source.
    pub ported: Vec<f64>,
}

impl ProbeTransfer {
    /// Trains, ports and tests up to 300 probes.
    pub fn measure(alignment: &FittedAlignment<'_>) -> Result<Self> {
        let FittedAlignment { config, source, target, translator, lexical_translator, .. } =
            alignment;
        let probes = train_probes(&source.rows, &target.rows, translator, config)?;
        let lexical = train_probes(&source.lexical, &target.lexical, lexical_translator, config)?;
        let compute_accuracy =
            |translator: &Translator| Ok(compute_mean(&probes.evaluate_ported(translator)?));
        let native_accuracies = probes.evaluate_native()?;
        Ok(Self {
            pair_count: native_accuracies.len(),
            native: compute_mean(&native_accuracies),
            ported: TranslatorNulls {
                rotations: test_against_rotations(translator, config, "probes", compute_accuracy)?,
                length: alignment.test_against_length("probes", compute_accuracy)?,
            },
            lexical_native: compute_mean(&lexical.evaluate_native()?),
            lexical_ported: compute_mean(&lexical.evaluate_ported(lexical_translator)?),
        })
    }

    /// `meaning` is the verdict on the same alignment.
    pub fn judge(&self, meaning: MeaningVerdict) -> ProbeVerdict {
        let TranslatorNulls { rotations, length } = &self.ported;
        let (ported, nulls) =
            (self.ported.get_observed(), [&rotations.row_shuffled, &rotations.random, length]);
        if nulls.iter().any(|null| null.p() > SIGNIFICANCE_LEVEL) {
            ProbeVerdict::WithinNulls
        } else if ported < length.mean() + ACCURACY_TOLERANCE {
            ProbeVerdict::ExplainedByLength
        } else if ported < self.lexical_ported + ACCURACY_TOLERANCE {
            ProbeVerdict::ExplainedBySpelling
        } else if meaning != MeaningVerdict::Shared {
            ProbeVerdict::NoSharedMeaning
        } else if ported < self.native - ACCURACY_TOLERANCE {
            ProbeVerdict::TransfersWithLoss
        } else {
            ProbeVerdict::Transfers
        }
    }

    /// The mean accuracy under the two rotation nulls together.
    pub fn compute_null_accuracy(&self) -> f64 {
        let rotations = &self.ported.rotations;
        (rotations.row_shuffled.mean() + rotations.random.mean()) / 2.0
    }
}

/// The probes of [`ProbeTransfer`] one by one, with no controls.
pub fn measure_probe_accuracies(alignment: &FittedAlignment<'_>) -> Result<ProbeAccuracies> {
    let FittedAlignment { config, source, target, translator, .. } = alignment;
    let probes = train_probes(&source.rows, &target.rows, translator, config)?;
    Ok(ProbeAccuracies {
        native: probes.evaluate_native()?,
        ported: probes.evaluate_ported(translator)?,
    })
}

fn train_probes(
    source: &Parallel,
    target: &Parallel,
    translator: &Translator,
    config: &ExperimentConfig,
) -> Result<ConceptPairProbes> {
    let pairs = sample_concept_pairs(&config.split.held_out, MAX_PAIR_COUNT, config.seed);
    Ok(ConceptPairProbes::train(source, target, translator, &config.split.fit, &pairs)?)
}
