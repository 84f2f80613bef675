//! The ported effect for every pair and behaviour, on held-out prompts.

use anyhow::Result;
use conceptology_nulls::{Interval, Outcome};
use conceptology_steering::SteeringVector;
use strum::VariantArray;

use super::experiment::PaperBehaviour;
use super::pair::{BehaviourVectors, SteeringPair};
use crate::pipeline::behaviour::{Choice, Effect};
use crate::pipeline::statistics::compute_mean;
use crate::pipeline::transfer::{
    RotationNulls, Sides, TranslatorKind, port_through_rotation_nulls, port_vector,
};

/// Each draw of a null runs the model, so it uses only this many prompts.
const MAX_NULL_PROMPT_COUNT: usize = 8;

/// One behaviour, ported between one pair of models.
#[derive(Debug)]
pub struct PairTransfer {
    /// The behaviour.
    pub behaviour: PaperBehaviour,
    /// The indices in the list of models.
    pub model_indices: Sides<usize>,
    /// The short names of the models.
    pub model_names: Sides<String>,
    /// The effect of the ported vector.
    pub ported_effect: Interval,
    /// The effect of the target's own vector.
    pub native_effect: f64,
    /// The cosine between those two vectors.
    pub cosine: f64,
    /// The ported effect on the first 8 prompts, against the rotation nulls. They are drawn for
    /// every behaviour of the main pair, and for sentiment in the other pairs.
    pub nulls: Option<RotationNulls>,
}

/// A behaviour's ported effect divided by its native effect, over all pairs.
#[derive(Debug)]
pub struct EffectRatios {
    /// The behaviour.
    pub behaviour: PaperBehaviour,
    /// The mean ratio.
    pub mean: f64,
    /// The lowest ratio.
    pub minimum: f64,
    /// The highest ratio.
    pub maximum: f64,
    /// The number of pairs.
    pub pair_count: usize,
}

/// The result of [`measure_transfers`].
#[derive(Debug)]
pub struct Transfers {
    /// By pair, and then by behaviour. The main pair is first.
    pub by_pair: Vec<PairTransfer>,
    /// One summary for each behaviour.
    pub ratios: Vec<EffectRatios>,
}

/// Ports every behaviour of every pair through a translator of `kind`.
pub fn measure_transfers(pairs: &[SteeringPair<'_>], kind: TranslatorKind) -> Result<Transfers> {
    let mut by_pair = Vec::new();
    for (pair_index, pair) in pairs.iter().enumerate() {
        let (experiment, translator) = (pair.experiment, pair.fit_translator(kind)?);
        let tested = (pair.vectors.iter())
            .filter(|vectors| pair_index == 0 || vectors.behaviour == PaperBehaviour::Sentiment);
        let tested = Vec::from_iter(tested.map(|vectors| &vectors.source));
        let trials =
            experiment.config.build_trials(experiment.context.select_size(50, 3), "rotations");
        let null_vectors = port_through_rotation_nulls(&tested, &translator, &trials)?;
        for (index, BehaviourVectors { behaviour, data, source, native }) in
            pair.vectors.iter().enumerate()
        {
            let ported = port_vector(source, &translator)?;
            let effect = pair.measure_effect(&data.held_out, &ported)?;
            let test_draws = |draws| test_against_nulls(pair, &data.held_out, &effect, draws);
            by_pair.push(PairTransfer {
                behaviour: *behaviour,
                model_indices: pair.model_indices,
                model_names: Sides {
                    source: pair.source.name.clone(),
                    target: pair.target.name.clone(),
                },
                ported_effect: experiment.estimate_effect(&effect)?,
                native_effect: pair.measure_effect(&data.held_out, native)?.compute_mean(),
                cosine: ported.cosine(native)?,
                nulls: null_vectors.get(index).map(test_draws).transpose()?,
            });
        }
    }
    let ratios =
        PaperBehaviour::VARIANTS.iter().map(|&behaviour| summarise_ratios(behaviour, &by_pair));
    Ok(Transfers { ratios: ratios.collect(), by_pair })
}

fn test_against_nulls(
    pair: &SteeringPair<'_>,
    choices: &[Choice],
    effect: &Effect,
    null_vectors: &RotationNulls<Vec<SteeringVector>>,
) -> Result<RotationNulls> {
    let prompt_count = choices.len().min(MAX_NULL_PROMPT_COUNT);
    let evaluator = pair.build_evaluator(&choices[..prompt_count])?;
    let observed = compute_mean(&effect.compute_changes()[..prompt_count]);
    null_vectors.try_map(|vectors| {
        let draws =
            evaluator.measure_mean_effects(pair.target.block, vectors, pair.experiment.strength)?;
        Ok(Outcome::new(observed, draws)?)
    })
}

fn summarise_ratios(behaviour: PaperBehaviour, transfers: &[PairTransfer]) -> EffectRatios {
    let ratios: Vec<f64> = (transfers.iter())
        .filter(|transfer| transfer.behaviour == behaviour)
        .map(|transfer| transfer.ported_effect.estimate / transfer.native_effect)
        .collect();
    EffectRatios {
        behaviour,
        mean: compute_mean(&ratios),
        minimum: ratios.iter().copied().fold(f64::MAX, f64::min),
        maximum: ratios.iter().copied().fold(f64::MIN, f64::max),
        pair_count: ratios.len(),
    }
}
