//! The recurrence of Gated DeltaNet: a short causal convolution, and then the gated delta rule.
//!
//! It runs on the host for every backend, because burn has no scan operation.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;

use crate::kernels::{BatchLayout, Segment};
use crate::simd;

/// The state after each of some rows, by row.
pub(super) type RecurrentStates = HashMap<usize, RecurrentState>;

#[derive(Clone)]
pub(super) struct RecurrentState {
    /// The convolution's last `kernel size - 1` input rows, oldest first.
    convolution_inputs: Vec<f32>,
    /// One `[key_width, value_width]` matrix for each value head.
    matrices: Vec<f32>,
}

/// The parameters of one layer.
pub(super) struct Recurrence {
    /// `[channels, kernel size]`.
    pub convolution: Vec<f32>,
    pub log_decay: Vec<f32>,
    pub step_bias: Vec<f32>,
    pub key_head_count: usize,
    pub key_width: usize,
    pub value_head_count: usize,
    pub value_width: usize,
}

impl Recurrence {
    /// The combined width of the queries, keys and values.
    pub fn get_channel_count(&self) -> usize {
        2 * self.key_head_count * self.key_width + self.value_head_count * self.value_width
    }

    fn get_kernel_size(&self) -> usize {
        self.convolution.len() / self.get_channel_count()
    }

    /// Runs every segment of the stream from the state of its preceding row. Each row of `rates`
    /// holds the heads' betas and then their step sizes. `cached_states` is given if decode steps
    /// follow, and is replaced by the final state of each sequence in the stream.
    pub fn scan_stream(
        &self,
        qkv: &[f32],
        rates: &[f32],
        layout: &BatchLayout,
        cached_states: Option<&mut RecurrentStates>,
    ) -> Vec<f32> {
        let channel_count = self.get_channel_count();
        let find_preceding_row = |segment: &Segment| {
            let position = segment.positions.start.checked_sub(1)?;
            Some(layout.sequence_rows[segment.sequence_index][position])
        };
        let preceding_rows: HashSet<usize> =
            layout.segments.iter().filter_map(find_preceding_row).collect();
        let final_rows = layout.sequence_rows.iter().filter_map(|rows| rows.last().copied());
        let final_rows: HashSet<usize> =
            final_rows.filter(|&row| cached_states.is_some() && row >= layout.row_offset).collect();
        let needs_state = |row: &usize| preceding_rows.contains(row) || final_rows.contains(row);
        let mut temporary_states = RecurrentStates::new();
        let states = cached_states.unwrap_or(&mut temporary_states);

        let mut output =
            Vec::with_capacity(layout.get_row_count() * self.value_head_count * self.value_width);
        for segment in &layout.segments {
            let mut state = match find_preceding_row(segment) {
                Some(row) => states[&row].clone(),
                None => self.create_initial_state(),
            };
            for rows in layout.get_segment_rows(segment).split_inclusive(needs_state) {
                let start = rows[0] - layout.row_offset;
                let qkv = &qkv[start * channel_count..][..rows.len() * channel_count];
                let qkv = self.convolve_rows(qkv, &mut state.convolution_inputs);
                let rates = &rates[start * 2 * self.value_head_count..];
                self.scan_rows(&qkv, rates, &mut state.matrices, &mut output);
                if let Some(&row) = rows.last().filter(|row| needs_state(row)) {
                    states.insert(row, state.clone());
                }
            }
        }
        states.retain(|row, _| final_rows.contains(row));
        output
    }

    fn create_initial_state(&self) -> RecurrentState {
        RecurrentState {
            convolution_inputs: vec![0.0; (self.get_kernel_size() - 1) * self.get_channel_count()],
            matrices: vec![0.0; self.value_head_count * self.key_width * self.value_width],
        }
    }

    /// The SiLU of the convolution of `rows`, with each query and key head scaled to unit norm.
    fn convolve_rows(&self, rows: &[f32], inputs: &mut Vec<f32>) -> Vec<f32> {
        let (channel_count, kernel_size) = (self.get_channel_count(), self.get_kernel_size());
        inputs.extend_from_slice(rows);
        let mut output = vec![0.0; rows.len()];
        output.par_chunks_exact_mut(channel_count).enumerate().for_each(|(row_index, row)| {
            let filters = self.convolution.chunks_exact(kernel_size);
            for (channel, (value, filter)) in row.iter_mut().zip(filters).enumerate() {
                let window =
                    inputs[row_index * channel_count + channel..].iter().step_by(channel_count);
                *value = filter.iter().zip(window).map(|(weight, x)| weight * x).sum();
            }
            simd::run_vectorised(
                #[inline(always)]
                || {
                    for value in row.iter_mut() {
                        *value = simd::silu(*value);
                    }
                },
            );
            for head in row.chunks_exact_mut(self.key_width).take(2 * self.key_head_count) {
                let factor = (simd::dot(head, head) + 1e-6).sqrt().recip();
                head.iter_mut().for_each(|value| *value *= factor);
            }
        });
        *inputs = inputs[rows.len()..].to_vec();
        output
    }

    /// Applies the delta rule to consecutive rows, and appends their results to `output`.
    fn scan_rows(&self, qkv: &[f32], rates: &[f32], matrices: &mut [f32], output: &mut Vec<f32>) {
        let Self { key_head_count, key_width, value_head_count, value_width, .. } = *self;
        let (channel_count, keys_width) = (self.get_channel_count(), key_head_count * key_width);
        let row_count = qkv.len() / channel_count;
        let scan_head = |(head, matrix): (usize, &mut [f32])| {
            let key_offset = head / (value_head_count / key_head_count) * key_width;
            let mut results = vec![0.0; row_count * value_width];
            let rows =
                qkv.chunks_exact(channel_count).zip(rates.chunks_exact(2 * value_head_count));
            for ((row, rates), result) in rows.zip(results.chunks_exact_mut(value_width)) {
                let query = &row[key_offset..][..key_width];
                let key = &row[keys_width + key_offset..][..key_width];
                let value = &row[2 * keys_width + head * value_width..][..value_width];
                let step = rates[value_head_count + head] + self.step_bias[head];
                let softplus = step.max(0.0) + (-step.abs()).exp().ln_1p();
                let decay = simd::exp(-self.log_decay[head].exp() * softplus);
                let beta = (1.0 + simd::exp(-rates[head])).recip();
                apply_delta_rule(matrix, [query, key, value], decay, beta, result);
            }
            results
        };
        let results_by_head: Vec<_> = matrices
            .par_chunks_exact_mut(key_width * value_width)
            .enumerate()
            .map(scan_head)
            .collect();
        for row_index in 0..row_count {
            for results in &results_by_head {
                output.extend_from_slice(&results[row_index * value_width..][..value_width]);
            }
        }
    }
}

/// With `S` as `matrix`: `S = decay S + beta key (value - decay Sᵀ key)ᵀ`, and then
/// `result += Sᵀ query / sqrt(key.len())`.
fn apply_delta_rule(
    matrix: &mut [f32],
    [query, key, value]: [&[f32]; 3],
    decay: f32,
    beta: f32,
    result: &mut [f32],
) {
    let (mut delta, scale) = (value.to_vec(), (key.len() as f32).sqrt().recip());
    simd::run_vectorised(
        #[inline(always)]
        || {
            for (row, key) in matrix.chunks_exact(value.len()).zip(key) {
                simd::add_scaled(&mut delta, -decay * key, row);
            }
            for ((row, key), query) in matrix.chunks_exact_mut(value.len()).zip(key).zip(query) {
                for ((entry, delta), result) in row.iter_mut().zip(&delta).zip(&mut *result) {
                    *entry = decay * *entry + beta * key * delta;
                    *result += scale * query * *entry;
                }
            }
        },
    );
}
