//! The rule that identifies attention sinks, for pooling, hooks and token pairing alike.
//!
//! A token is a sink if its norm exceeds [`SINK_RATIO`] times a reference norm. `docs/models.md`
//! has the measurements behind the constants.

use std::ops::Range;

use crate::kernels::BatchLayout;

const SINK_RATIO: f32 = 3.0;
/// The reference is the prompt's median norm, clamped to between 1 and this many baseline norms.
/// The median alone fails on short texts: a lone comma is a sink, and "a" has a much smaller norm
/// than a proper noun.
const MAX_REFERENCE_RATIO: f32 = 1.5;
/// The median norm of this text's tokens is the baseline norm at each depth.
pub(super) const CALIBRATION_TEXT: &str =
    "So it is that people who live near rivers often learn to swim early.";

/// The lower median, so that the median of a sink and one other token is the other token.
pub(super) fn compute_median(mut norms: Vec<f32>) -> Option<f32> {
    let middle = norms.len().checked_sub(1)? / 2;
    Some(*norms.select_nth_unstable_by(middle, f32::total_cmp).1)
}

/// The norm above which a token of a sequence is a sink. Only the prompt determines it, so a token
/// is classified identically in any batch, and whether or not later tokens are known.
pub(super) fn compute_sink_threshold(prompt_norms: Vec<f32>, baseline_norm: f32) -> f32 {
    let median = compute_median(prompt_norms).unwrap_or(baseline_norm);
    SINK_RATIO * median.max(baseline_norm).min(MAX_REFERENCE_RATIO * baseline_norm)
}

/// Classifies the rows of a stream at one depth.
pub(super) struct SinkFilter {
    /// The norm of each row, divided by any gain that hooks applied to it.
    pub norms: Vec<f32>,
    /// One for each sequence.
    pub thresholds: Vec<f32>,
}

impl SinkFilter {
    /// The `positions` that are not sinks. A row with a NaN norm is kept, so that it is reported.
    pub fn exclude_sinks(
        &self,
        layout: &BatchLayout,
        sequence_index: usize,
        positions: Range<usize>,
    ) -> Vec<usize> {
        let is_sink = |position| {
            let row = layout.find_stream_row(sequence_index, position);
            row.is_some_and(|row| self.norms[row] > self.thresholds[sequence_index])
        };
        positions.filter(|&position| !is_sink(position)).collect()
    }
}
