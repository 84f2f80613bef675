//! Hypothesis D: a larger model's probe helps a smaller model more than the reverse.

use anyhow::Result;
use conceptology_nulls::{Interval, wilcoxon};

use crate::pipeline::statistics::estimate_mean;
use crate::pipeline::transfer::{
    CorpusActivations, ExperimentConfig, FittedAlignment, ProbeAccuracies, measure_probe_accuracies,
};

const MAX_P_VALUE: f64 = 0.05;

/// The accuracy of ported concept-pair probes minus that of native ones, in one direction.
#[derive(Debug)]
pub struct ProbeGain {
    /// The mean over the probes.
    pub mean: Interval,
    /// Wilcoxon's p-value against a gain of 0.
    pub p_value: f64,
}

/// The result of [`measure_uplift`].
#[derive(Debug)]
pub struct Uplift {
    /// With the larger model as the source.
    pub from_larger: ProbeGain,
    /// With the smaller model as the source.
    pub from_smaller: ProbeGain,
    /// Wilcoxon's p-value for a difference between the directions.
    pub p_value: f64,
}

/// Whether the size of the source matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpliftVerdict {
    /// The gain from the larger source is significantly higher.
    LargerSourceBetter,
    /// That gain is lower, or the difference is not significant.
    NoAdvantage,
}

impl Uplift {
    /// Decides at the 5% level.
    pub fn decide_verdict(&self) -> UpliftVerdict {
        let is_higher = self.from_larger.mean.estimate > self.from_smaller.mean.estimate;
        match is_higher && self.p_value <= MAX_P_VALUE {
            true => UpliftVerdict::LargerSourceBetter,
            false => UpliftVerdict::NoAdvantage,
        }
    }
}

/// Ports concept-pair probes in both directions.
pub fn measure_uplift(
    larger: &CorpusActivations<'_>,
    smaller: &CorpusActivations<'_>,
    config: &ExperimentConfig,
) -> Result<Uplift> {
    let from_larger = measure_gains(larger, smaller, config)?;
    let from_smaller = measure_gains(smaller, larger, config)?;
    let summarise_gains = |gains: &[f64]| {
        let p_value = wilcoxon(gains, &vec![0.0; gains.len()])?.p;
        anyhow::Ok(ProbeGain { mean: estimate_mean(gains, config.seed)?, p_value })
    };
    Ok(Uplift {
        from_larger: summarise_gains(&from_larger)?,
        from_smaller: summarise_gains(&from_smaller)?,
        p_value: wilcoxon(&from_larger, &from_smaller)?.p,
    })
}

fn measure_gains(
    source: &CorpusActivations<'_>,
    target: &CorpusActivations<'_>,
    config: &ExperimentConfig,
) -> Result<Vec<f64>> {
    let alignment = FittedAlignment::fit(&source.features, &target.features, config)?;
    let ProbeAccuracies { native, ported } = measure_probe_accuracies(&alignment)?;
    Ok(ported.iter().zip(native).map(|(ported, native)| ported - native).collect())
}
