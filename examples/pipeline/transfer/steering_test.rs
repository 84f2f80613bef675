//! The effect of a ported vector on the target, against its controls (section 8).

use anyhow::Result;
use conceptology_geometry::Translator;
use conceptology_nulls::Outcome;
use conceptology_steering::{Positions, SteeringVector};

use super::experiment_config::ExperimentConfig;
use super::nulls::{RotationNulls, TranslatorNulls};
use super::sides::Sides;
use super::steering_controls::SteeringControls;
use super::vector::port_through_rotation_nulls;
use crate::pipeline::behaviour::{Effect, LogOddsEvaluator};
use crate::pipeline::statistics::compute_mean;

/// For each null. It is small because every draw runs the model.
const DRAW_COUNT: usize = 50;
/// With 50 draws no p-value is below 0.02, so an effect must instead be this many standard
/// deviations above both rotation nulls.
const MIN_ROTATION_Z: f64 = 3.0;
/// The length null leaves some pairs correctly matched, so it retains part of the true effect and is
/// judged by its exact p-value.
const MAX_LENGTH_P_VALUE: f64 = 0.05;

/// Changes in the target's log-odds of the positive side, from strength `-alpha` to `alpha`.
#[derive(Debug)]
pub struct SteeringTest {
    /// The steering strength.
    pub alpha: f64,
    /// The ported vector's effect on each prompt.
    pub ported: Effect,
    /// Its mean effect, against ports through null translators.
    pub nulls: TranslatorNulls,
    /// The mean effect of the target's own vector, if there is a contrast to build it from.
    pub native: Option<f64>,
    /// The mean effect of the vector that is ported from the source's random embeddings.
    pub lexical: Option<f64>,
    /// Strengths, each with the mean log-odds under the ported vector.
    pub ported_curve: Vec<(f64, f64)>,
    /// The same for the target's own vector.
    pub native_curve: Option<Vec<(f64, f64)>>,
}

/// Whether a steering vector transfers. The first variant that applies is the verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SteeringVerdict {
    /// The target's own vector has no positive effect at this block.
    NoNativeEffect,
    /// The effect does not clearly exceed that of some null translator.
    WithinNulls,
    /// The lexical vector's effect is at least as large.
    ExplainedBySpelling,
    /// The effect exceeds every control.
    Transfers,
}

/// The vectors that a [`SteeringTest`] compares.
pub(super) struct TestVectors<'a> {
    /// The source's vector and its port.
    pub vector: Sides<&'a SteeringVector>,
    pub native: Option<&'a SteeringVector>,
    pub lexical: Option<&'a SteeringVector>,
}

impl SteeringTest {
    /// Steers the model of `evaluator` after `block`. `vectors` were ported through `translator`.
    pub(super) fn measure(
        evaluator: &LogOddsEvaluator<'_>,
        block: usize,
        alpha: f64,
        vectors: &TestVectors<'_>,
        translator: &Translator,
        controls: &SteeringControls,
        config: &ExperimentConfig,
    ) -> Result<Self> {
        let measure_effect =
            |vector: &SteeringVector| evaluator.measure_effect(block, vector, alpha);
        let measure_mean = |vector| measure_effect(vector).map(|effect| effect.compute_mean());
        let measure_curve = |vector: &SteeringVector| {
            let strengths = (-3..=3).map(|step| alpha * f64::from(step) / 3.0);
            let conditions = Vec::from_iter(strengths.clone().map(|strength| (vector, strength)));
            let log_odds = evaluator.compute_log_odds(block, &conditions, Positions::All)?;
            anyhow::Ok(strengths.zip(log_odds.iter().map(|values| compute_mean(values))).collect())
        };

        let Sides { source, target } = vectors.vector;
        let ported = measure_effect(target)?;
        let test_against = |null_vectors: &Vec<SteeringVector>| {
            Ok(Outcome::new(
                ported.compute_mean(),
                evaluator.measure_mean_effects(block, null_vectors, alpha)?,
            )?)
        };
        let trials = config.build_trials(DRAW_COUNT, "null translators");
        let rotation_ports = port_through_rotation_nulls(&[source], translator, &trials)?.remove(0);
        let nulls = TranslatorNulls {
            rotations: rotation_ports.try_map(test_against)?,
            length: test_against(&controls.port_through_length_null(source, &trials)?)?,
        };
        Ok(Self {
            alpha,
            ported,
            nulls,
            native: vectors.native.map(measure_mean).transpose()?,
            lexical: vectors.lexical.map(measure_mean).transpose()?,
            ported_curve: measure_curve(target)?,
            native_curve: vectors.native.map(measure_curve).transpose()?,
        })
    }

    /// The lower z-score of the two rotation nulls.
    pub fn compute_rotation_z(&self) -> f64 {
        let RotationNulls { row_shuffled, random } = &self.nulls.rotations;
        row_shuffled.z().unwrap_or(0.0).min(random.z().unwrap_or(0.0))
    }

    /// The fraction of the prompts on which the ported vector's effect is not positive.
    pub fn compute_failure_rate(&self) -> f64 {
        let changes = self.ported.compute_changes();
        changes.iter().filter(|&&change| change <= 0.0).count() as f64 / changes.len() as f64
    }

    /// Whether the ported vector's effect exceeds its controls.
    pub fn judge(&self) -> SteeringVerdict {
        if self.native.is_some_and(|native| native <= 0.0) {
            SteeringVerdict::NoNativeEffect
        } else if self.compute_rotation_z() < MIN_ROTATION_Z
            || self.nulls.length.p() > MAX_LENGTH_P_VALUE
        {
            SteeringVerdict::WithinNulls
        } else if self.lexical.is_some_and(|lexical| lexical >= self.nulls.get_observed()) {
            SteeringVerdict::ExplainedBySpelling
        } else {
            SteeringVerdict::Transfers
        }
    }
}
