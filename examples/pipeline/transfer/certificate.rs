//! A probe for labelled texts, ported to the target, and the four gates that certify it.

use anyhow::{Context, Result};
use conceptology_geometry::{CrossValidatedPort, PortedProbe, ProbeScore, Translator, auroc};
use conceptology_nulls::{Outcome, Trials};
use conceptology_residual::Run;
use conceptology_store::LabelledTexts;
use strum::VariantArray;

use super::experiment_config::{ExperimentConfig, SIGNIFICANCE_LEVEL};
use super::features::stratify_by_length;
use super::nulls::{RotationNulls, test_against_rotations};
use super::sides::{ModelBlock, Sides};
use crate::pipeline::labels::{assign_folds, encode_labelled, read_labelled_rows};

/// A condition for certifying a ported probe. The discriminant is its number in reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Gate {
    /// A native probe works, and the ported one loses little AUROC and accuracy.
    Performance = 1,
    /// A row-shuffled rotation gives chance, and the fitted one is significant against it.
    RowShuffledNull,
    /// The same for a random rotation.
    RandomRotationNull,
    /// The probe reads more than text length.
    LengthNull,
}

impl Gate {
    /// The lowest native AUROC that passes [`Gate::Performance`].
    pub const MIN_NATIVE_AUROC: f64 = 0.75;
    /// The largest loss of AUROC or accuracy that passes [`Gate::Performance`].
    pub const MAX_LOSS: f64 = 0.1;
    /// A rotation null's mean AUROC must be within this of 0.5, and the ported AUROC must exceed
    /// the length null's by this.
    pub const AUROC_MARGIN: f64 = 0.05;
}

/// The cross-validated figures of one ported probe.
#[derive(Debug)]
pub struct Certificate {
    /// The name of the positive class.
    pub name: String,
    /// Trained and tested in the target.
    pub native_auroc: f64,
    /// The AUROC when trained in the source and tested in the target.
    pub ported: RotationNulls,
    /// The ported AUROC over all folds together, against labels permuted within length strata.
    pub length_null: Outcome,
    /// Balanced accuracy in the source, at the probe's threshold.
    pub source_accuracy: f64,
    /// The same for the ported probe in the target.
    pub ported_accuracy: f64,
    /// Trained on all the texts.
    pub probe: PortedProbe,
}

impl Certificate {
    /// Reads `labels` with both models, and tests on the texts that `translator` was not fit on.
    pub fn measure(
        labels: &LabelledTexts,
        source: ModelBlock<'_>,
        target: ModelBlock<'_>,
        translator: &Translator,
        config: &ExperimentConfig,
    ) -> Result<Self> {
        let translator = translator.language_free();
        let rows = Sides { source, target }
            .try_map(|side| read_labelled_rows(side.run, labels, side.block))?;
        let (source_rows, target_rows) = (rows.source.as_ref(), rows.target.as_ref());
        let is_testable = labels.mark_testable(&config.fit_texts)?;
        let mut splits = assign_folds(labels, config.seed)?.splits().to_vec();
        splits.iter_mut().for_each(|split| split.held_out.retain(|&index| is_testable[index]));
        let port = CrossValidatedPort::train(
            source_rows,
            target_rows,
            &labels.classes,
            &splits,
            &translator,
        )
        .with_context(|| format!("cannot cross-validate the probe for {}", labels.name))?;

        let classes = Vec::from_iter(port.test_indices.iter().map(|&index| labels.classes[index]));
        let lengths = measure_lengths(labels, [source.run, target.run], &port.test_indices)?;
        Ok(Self {
            name: labels.name.clone(),
            native_auroc: port.native_auroc,
            ported: test_against_rotations(&translator, config, &labels.name, |translator| {
                Ok(port.compute_ported_auroc(translator)?)
            })?,
            length_null: test_against_lengths(&port.ported_scores, &classes, &lengths, config)?,
            source_accuracy: ProbeScore::new(&port.source_scores, &classes)?.accuracy,
            ported_accuracy: ProbeScore::new(&port.ported_scores, &classes)?.accuracy,
            probe: PortedProbe::train(source_rows, target_rows, &labels.classes, &translator)?,
        })
    }

    /// The mean over the folds.
    pub fn get_ported_auroc(&self) -> f64 {
        self.ported.row_shuffled.observed()
    }

    /// Whether the figures meet `gate`.
    pub fn passes_gate(&self, gate: Gate) -> bool {
        let is_significant = |null: &Outcome| null.p() <= SIGNIFICANCE_LEVEL;
        let passes_rotation_null = |null: &Outcome| {
            (null.mean() - 0.5).abs() <= Gate::AUROC_MARGIN && is_significant(null)
        };
        match gate {
            Gate::Performance => {
                self.native_auroc >= Gate::MIN_NATIVE_AUROC
                    && self.get_ported_auroc() >= self.native_auroc - Gate::MAX_LOSS
                    && self.ported_accuracy >= self.source_accuracy - Gate::MAX_LOSS
            }
            Gate::RowShuffledNull => passes_rotation_null(&self.ported.row_shuffled),
            Gate::RandomRotationNull => passes_rotation_null(&self.ported.random),
            Gate::LengthNull => {
                let null = &self.length_null;
                null.observed() >= null.mean() + Gate::AUROC_MARGIN && is_significant(null)
            }
        }
    }

    /// The gates that the figures do not meet, in order.
    pub fn list_failed_gates(&self) -> Vec<Gate> {
        Gate::VARIANTS.iter().copied().filter(|&gate| !self.passes_gate(gate)).collect()
    }

    /// Whether every gate is passed.
    pub fn is_certified(&self) -> bool {
        self.list_failed_gates().is_empty()
    }
}

/// Several measures of the length of the texts at `indices`, as labels may follow any of them.
fn measure_lengths(
    labels: &LabelledTexts,
    runs: [&Run<'_>; 2],
    indices: &[usize],
) -> Result<Vec<Vec<f64>>> {
    let count_each =
        |count: &dyn Fn(usize) -> usize| indices.iter().map(|&index| count(index) as f64).collect();
    let records = labels.get_records();
    let get_texts = |index: usize| records[index].0.get_texts().into_iter();
    let mut lengths = vec![
        count_each(&|index| get_texts(index).map(|text| text.chars().count()).sum()),
        count_each(&|index| get_texts(index).map(|text| text.split_whitespace().count()).sum()),
    ];
    for run in runs {
        let encoded = encode_labelled(run, labels)?;
        lengths.push(count_each(&|index| encoded[index].pooled().len()));
        lengths.push(count_each(&|index| encoded[index].ids().len()));
    }
    Ok(lengths)
}

/// The null for whichever measure in `lengths` explains the most AUROC.
fn test_against_lengths(
    scores: &[f64],
    classes: &[bool],
    lengths: &[Vec<f64>],
    config: &ExperimentConfig,
) -> Result<Outcome> {
    let (trials, mut nulls) = (Trials::new(config.draw_count, config.seed), Vec::new());
    for length in lengths {
        nulls.push(trials.run(&stratify_by_length(length)?, |order: &Vec<usize>| {
            auroc(scores, &Vec::from_iter(order.iter().map(|&index| classes[index])))
        })?);
    }
    nulls.into_iter().max_by(|a, b| a.mean().total_cmp(&b.mean())).context("no length was measured")
}
