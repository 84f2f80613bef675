//! The steps of a comparison, in order.

use anyhow::{Context, Result};

use super::input::PairedInput;
use super::measure::{Comparison, ComparisonConfig, compare_representations};
use super::translation::{Translation, translate_held_out};
use crate::pipeline::progress;

/// The result of [`compare_input`].
#[derive(Debug)]
pub struct ComparisonResult {
    /// The similarity measures, their tests and the verdict.
    pub comparison: Comparison,
    /// The test of a translator from A to B.
    pub translation: Translation,
}

/// Tests the similarity of the two sides, and then a translator between them.
pub fn compare_input(input: &PairedInput, config: &ComparisonConfig) -> Result<ComparisonResult> {
    let (a, b) = (&input.a.representation, &input.b.representation);
    progress::start_stage("Measuring similarity");
    let comparison = compare_representations(a, b, input.get_metadata(), config)
        .with_context(|| format!("cannot compare {} with {}", input.a.name, input.b.name))?;
    let translation = if input.a.has_features() && input.b.has_features() {
        progress::start_stage("Testing a translator");
        translate_held_out(a.get_matrix(), b.get_matrix(), &comparison.dependence, config.seed)?
    } else {
        Translation::NoFeatures
    };
    Ok(ComparisonResult { comparison, translation })
}
