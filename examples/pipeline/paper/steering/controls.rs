//! The paper's control conditions and span audit, with each sign of the strength kept separate.

use anyhow::Result;
use conceptology_geometry::SpanAudit;
use conceptology_nulls::Interval;
use conceptology_steering::{Positions, SteeringVector};
use faer::Row;
use strum::{Display, VariantArray};

use super::experiment::PaperBehaviour;
use super::pair::{BehaviourVectors, SteeringPair};
use crate::pipeline::statistics::{compute_mean, estimate_rate};
use crate::pipeline::transfer::{TranslatorKind, port_vector};

/// A way to obtain a vector in the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Control {
    /// Built in the target.
    Native,
    /// The native vector, through the paper's translator from the target to itself.
    RoundTrip,
    /// The source's vector, through the selected kind of translator.
    Ported,
    /// The source's vector, through the paper's translator.
    PortedByCentroids,
    /// The source's coordinates, truncated or padded with zeros to the target's width.
    Unrotated,
}

/// The held-out results of one control.
#[derive(Debug)]
pub struct ControlEffect {
    /// The control.
    pub control: Control,
    /// Its effect.
    pub effect: Interval,
    /// The cosine of its vector to the native one.
    pub cosine: f64,
    /// The change in mean log-odds from strength 0 to `α`.
    pub added_shift: f64,
    /// The change from strength 0 to `-α`.
    pub subtracted_shift: f64,
    /// The fraction of prompts with positive log-odds at `α`.
    pub positive_rate: Interval,
}

/// Every control for one behaviour.
#[derive(Debug)]
pub struct BehaviourControls {
    /// The behaviour.
    pub behaviour: PaperBehaviour,
    /// The fraction of prompts with positive log-odds at strength 0.
    pub unsteered_rate: Interval,
    /// In the order of [`Control`].
    pub effects: Vec<ControlEffect>,
    /// Of the source's vector, under the paper's translator.
    pub audit: SpanAudit,
}

/// Measures every [`Control`] for each behaviour. `kind` is the selected kind of translator.
pub fn measure_controls(
    pair: &SteeringPair<'_>,
    kind: TranslatorKind,
) -> Result<Vec<BehaviourControls>> {
    let (experiment, target) = (pair.experiment, pair.target);
    let selected_translator = pair.fit_translator(kind)?;
    let centroid_translator = pair.fit_translator(TranslatorKind::CentroidRotation)?;
    let target_rows = target.features.rows.select(&experiment.config.split.fit)?;
    let round_trip_translator =
        experiment.config.alignment.fit_parallel(&target_rows, &target_rows)?;

    let mut results = Vec::new();
    for BehaviourVectors { behaviour, data, source, native } in &pair.vectors {
        let evaluator = pair.build_evaluator(&data.held_out)?;
        let unsteered =
            evaluator.compute_log_odds(target.block, &[(native, 0.0)], Positions::All)?.remove(0);
        let mut effects = Vec::new();
        for &control in Control::VARIANTS {
            let vector = match control {
                Control::Native => native.clone(),
                Control::RoundTrip => port_vector(native, &round_trip_translator)?,
                Control::Ported => port_vector(source, &selected_translator)?,
                Control::PortedByCentroids => port_vector(source, &centroid_translator)?,
                Control::Unrotated => resize_vector(source, native.width())?,
            };
            let effect = evaluator.measure_effect(target.block, &vector, experiment.strength)?;
            effects.push(ControlEffect {
                control,
                effect: experiment.estimate_effect(&effect)?,
                cosine: vector.cosine(native)?,
                added_shift: compute_mean(&effect.added) - compute_mean(&unsteered),
                subtracted_shift: compute_mean(&effect.subtracted) - compute_mean(&unsteered),
                positive_rate: estimate_positive_rate(&effect.added)?,
            });
        }
        results.push(BehaviourControls {
            behaviour: *behaviour,
            unsteered_rate: estimate_positive_rate(&unsteered)?,
            effects,
            audit: centroid_translator.span_audit(source.direction())?,
        });
    }
    Ok(results)
}

fn resize_vector(vector: &SteeringVector, width: usize) -> Result<SteeringVector> {
    let get_coordinate =
        |index| if index < vector.width() { vector.direction()[index] } else { 0.0 };
    Ok(SteeringVector::new(Row::from_fn(width, get_coordinate))?)
}

fn estimate_positive_rate(log_odds: &[f64]) -> Result<Interval> {
    estimate_rate(log_odds.iter().map(|&value| value > 0.0))
}
