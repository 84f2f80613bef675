//! Small summaries, and the rule for attention sinks.

/// The same ratio as `conceptology-residual` uses when it pools.
const SINK_RATIO: f64 = 10.0;

/// `values` is not empty.
pub(crate) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

pub(crate) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The norm above which a row is a sink. Rows of zeros are padding, and say nothing about scale.
pub(crate) fn sink_limit(norms: &[f64]) -> f64 {
    let mut positive: Vec<f64> = norms.iter().copied().filter(|&norm| norm > 0.0).collect();
    positive.sort_by(f64::total_cmp);
    // The lower median, so that a sink stands out even against one other row.
    positive.get(positive.len().saturating_sub(1) / 2).map_or(0.0, |norm| norm * SINK_RATIO)
}
