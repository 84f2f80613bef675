//! Selecting the kind of translator on the tuning prompts.

use anyhow::Result;
use conceptology_geometry::find_peak_index;
use conceptology_nulls::Interval;
use strum::VariantArray;

use super::experiment::SteeringExperiment;
use super::pair::{BehaviourVectors, SteeringPair};
use crate::pipeline::statistics::{compute_mean, estimate_mean};
use crate::pipeline::transfer::{TranslatorKind, port_vector};

/// The lower bound on a native effect that is a divisor.
const MIN_NATIVE_EFFECT: f64 = 1e-9;

/// One kind of translator, averaged over all pairs and behaviours.
#[derive(Clone, Copy, Debug)]
pub struct TranslatorScore {
    /// The kind.
    pub kind: TranslatorKind,
    /// The ported effect divided by the native effect, clamped to the range 0 to 1.
    pub effect_ratio: Interval,
    /// The cosine between the ported and the native vector.
    pub cosine: f64,
}

/// The score of each kind of translator.
#[derive(Debug)]
pub struct TranslatorComparison {
    /// In the order of [`TranslatorKind`].
    pub scores: Vec<TranslatorScore>,
    /// The one with the highest effect ratio.
    pub best: TranslatorScore,
}

/// Ports every behaviour of every pair through each kind of translator.
pub fn compare_translators(
    experiment: &SteeringExperiment<'_>,
    pairs: &[SteeringPair<'_>],
) -> Result<TranslatorComparison> {
    let mut scores = Vec::new();
    for &kind in TranslatorKind::VARIANTS {
        let (mut ratios, mut cosines) = (Vec::new(), Vec::new());
        for pair in pairs {
            let translator = pair.fit_translator(kind)?;
            for BehaviourVectors { data, source, native, .. } in &pair.vectors {
                let ported = port_vector(source, &translator)?;
                let native_effect = pair.measure_effect(&data.tuning, native)?.compute_mean();
                let ported_effect = pair.measure_effect(&data.tuning, &ported)?.compute_mean();
                ratios.push((ported_effect / native_effect.max(MIN_NATIVE_EFFECT)).clamp(0.0, 1.0));
                cosines.push(ported.cosine(native)?);
            }
        }
        let effect_ratio = estimate_mean(&ratios, experiment.context.seed)?;
        scores.push(TranslatorScore { kind, effect_ratio, cosine: compute_mean(&cosines) });
    }
    let ratios = Vec::from_iter(scores.iter().map(|score| score.effect_ratio.estimate));
    Ok(TranslatorComparison { best: scores[find_peak_index(&ratios)], scores })
}
