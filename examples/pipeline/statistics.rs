//! Means and rates with confidence intervals.

use anyhow::Result;
use conceptology_nulls::{Bootstrap, Interval, Trials};

/// The confidence level of every interval.
pub const CONFIDENCE_LEVEL: f64 = 0.95;
const RESAMPLE_COUNT: usize = 1999;

/// The arithmetic mean, which is NaN if `values` is empty.
pub fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The fraction of `outcomes` that are true, with Wilson's interval.
pub fn estimate_rate(outcomes: impl IntoIterator<Item = bool>) -> Result<Interval> {
    let outcomes = Vec::from_iter(outcomes);
    let success_count = outcomes.iter().filter(|&&is_success| is_success).count();
    Ok(Interval::wilson(success_count, outcomes.len(), CONFIDENCE_LEVEL)?)
}

/// The mean of `values`, with a bootstrap interval.
pub fn estimate_mean(values: &[f64], seed: u64) -> Result<Interval> {
    let compute_sample_mean = |sample: &[usize]| {
        sample.iter().map(|&index| values[index]).sum::<f64>() / sample.len() as f64
    };
    let trials = Trials::new(RESAMPLE_COUNT, seed);
    Ok(Bootstrap::new(values.len()).interval(&trials, CONFIDENCE_LEVEL, compute_sample_mean)?)
}
