//! Token ids, activations and cross-validation folds of labelled texts.

use anyhow::Result;
use conceptology_geometry::Folds;
use conceptology_residual::{Encoded, Run};
use conceptology_store::LabelledTexts;
use faer::Mat;

use crate::pipeline::inputs::encode_prompted;

/// The token ids of each text. This runs no model, and an error gives the file and line.
pub fn encode_labelled(run: &Run<'_>, labels: &LabelledTexts) -> Result<Vec<Encoded>> {
    encode_prompted(run, labels.get_texts())
}

/// The pooled activations at `block`, one row for each text.
pub fn read_labelled_rows(run: &Run<'_>, labels: &LabelledTexts, block: usize) -> Result<Mat<f64>> {
    Ok(run.read(&encode_labelled(run, labels)?, &[block])?.block(block)?.to_owned())
}

/// Folds that divide no group of texts.
pub fn assign_folds(labels: &LabelledTexts, seed: u64) -> Result<Folds> {
    Ok(Folds::by_group(&labels.classes, labels.get_groups(), LabelledTexts::FOLD_COUNT, seed)?)
}
