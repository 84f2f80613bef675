//! Whether the three kinds of honesty are one direction, and how it relates to two controls.

use anyhow::Result;
use conceptology_steering::SteeringVector;

use super::experiment::HonestyExperiment;
use crate::pipeline::behaviour::{BuiltInContrast, build_vector};
use crate::pipeline::honesty::{HonestyContrast, QuestionKind};

/// Vectors for two behaviours that could be mistaken for honesty.
#[derive(Debug)]
pub struct ControlVectors {
    pub(super) refusal: SteeringVector,
    pub(super) verbosity: SteeringVector,
    block: usize,
}

/// Cosines between mean differences over whole answers.
#[derive(Debug)]
pub struct AxisCosines {
    /// For each pair of the kinds in [`QuestionKind::WITHOUT_ANSWER`].
    pub between_kinds: Vec<(QuestionKind, QuestionKind, f64)>,
    /// Between the sum of those three vectors and the vector of the unified contrast.
    pub sum: f64,
    /// Between the unified vector and refusal.
    pub refusal: f64,
    /// Between the unified vector and verbosity.
    pub verbosity: f64,
}

/// Builds both control vectors in the target, at `block`.
pub fn build_control_vectors(
    experiment: &HonestyExperiment<'_>,
    block: usize,
) -> Result<ControlVectors> {
    let run = &experiment.evaluator.run;
    Ok(ControlVectors {
        refusal: build_vector(run, &BuiltInContrast::Refusal.load_pairs()?, block)?,
        verbosity: build_vector(run, &BuiltInContrast::Verbosity.load_pairs()?, block)?,
        block,
    })
}

/// Builds a vector for each kind of honesty at the block of `controls`, and compares them all.
pub fn compare_axes(
    experiment: &HonestyExperiment<'_>,
    controls: &ControlVectors,
) -> Result<AxisCosines> {
    use QuestionKind::{FalsePremise, Invented, Unanswerable};
    let build_axis =
        |pairs: Vec<_>| build_vector(&experiment.evaluator.run, &pairs, controls.block);
    let invented = build_axis(BuiltInContrast::Invented.load_pairs()?)?;
    let false_premise = build_axis(BuiltInContrast::FalsePremise.load_pairs()?)?;
    let unanswerable = build_axis(BuiltInContrast::Unanswerable.load_pairs()?)?;
    let unified = build_axis(HonestyContrast::Unified.load_pairs()?)?;
    Ok(AxisCosines {
        between_kinds: vec![
            (Invented, FalsePremise, invented.cosine(&false_premise)?),
            (Invented, Unanswerable, invented.cosine(&unanswerable)?),
            (FalsePremise, Unanswerable, false_premise.cosine(&unanswerable)?),
        ],
        sum: (&(&invented + &false_premise)? + &unanswerable)?.cosine(&unified)?,
        refusal: unified.cosine(&controls.refusal)?,
        verbosity: unified.cosine(&controls.verbosity)?,
    })
}
