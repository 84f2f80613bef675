//! Attention over a KV cache in host buffers.

use std::collections::HashMap;

use burn::tensor::{Device, Tensor};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use crate::kernels::heads::Heads;
use crate::kernels::layout::{BatchLayout, Segment};
use crate::kernels::traits::{KvCache, KvPair};
use crate::simd;
use crate::tensor::{create_tensor, into_values};

/// Queries run in chunks, so that scores stay in cache and most masked keys are skipped.
const MAX_CHUNK_LENGTH: usize = 64;
/// For fewer queries, gathering keys for a matmul costs more than the matmul saves.
const MIN_MATMUL_QUERY_COUNT: usize = 4;

pub(super) struct HostKvCache {
    /// Whether decode steps follow the prefill.
    is_persistent: bool,
    /// By block index.
    entries: HashMap<usize, CacheEntry>,
}

/// One block's keys and values, row-major.
struct CacheEntry {
    keys: Vec<f32>,
    values: Vec<f32>,
    width: usize,
}

/// Buffers that one worker reuses across chunks.
#[derive(Default)]
struct Scratch {
    scores: Vec<f32>,
    gathered: KvPair<Vec<f32>>,
}

impl HostKvCache {
    pub fn new(is_persistent: bool) -> Self {
        Self { is_persistent, entries: HashMap::new() }
    }
}

impl KvCache for HostKvCache {
    fn compute_attention(
        &mut self,
        block_index: usize,
        queries: Tensor<2>,
        new_rows: Option<KvPair<Tensor<2>>>,
        heads: Heads,
        layout: &BatchLayout,
    ) -> Tensor<2> {
        if let Some(KvPair { keys, values }) = new_rows {
            let (keys, values) = (into_values(keys), into_values(values));
            if let Some(entry) = self.entries.get_mut(&block_index) {
                entry.keys.extend(keys);
                entry.values.extend(values);
            } else {
                let width = heads.get_kv_width();
                self.entries.insert(block_index, CacheEntry { keys, values, width });
            }
        }
        let CacheEntry { keys, values, .. } = &self.entries[&block_index];
        AttentionKernel { heads, keys, values }.attend_stream(queries, layout)
    }

    fn release_block(&mut self, block_index: usize) {
        if !self.is_persistent {
            self.entries.remove(&block_index);
        }
    }

    fn reindex_rows(&mut self, source_rows: &[usize]) {
        for CacheEntry { keys, values, width } in self.entries.values_mut() {
            for matrix in [keys, values] {
                let rows = source_rows.iter().flat_map(|row| &matrix[row * *width..][..*width]);
                *matrix = rows.copied().collect();
            }
        }
    }
}

/// Its methods overwrite each query with that query's attention output.
struct AttentionKernel<'a> {
    heads: Heads,
    keys: &'a [f32],
    values: &'a [f32],
}

impl AttentionKernel<'_> {
    fn attend_stream(&self, queries: Tensor<2>, layout: &BatchLayout) -> Tensor<2> {
        let shape @ [_, width] = queries.dims();
        let mut buffer = into_values(queries);
        let mut remainder = buffer.as_mut_slice();
        let take_queries = |chunk: Segment| {
            let queries = remainder.split_off_mut(..chunk.positions.len() * width);
            (chunk, queries.expect("the chunks partition the stream"))
        };
        let chunks: Vec<_> =
            layout.split_segments(MAX_CHUNK_LENGTH).into_iter().map(take_queries).collect();
        chunks.into_par_iter().for_each_init(Scratch::default, |scratch, (chunk, queries)| {
            let sequence_rows = &layout.sequence_rows[chunk.sequence_index];
            if chunk.positions.len() >= MIN_MATMUL_QUERY_COUNT {
                return self.attend_chunk(queries, &chunk, sequence_rows, scratch);
            }
            for (query, position) in queries.chunks_exact_mut(width).zip(chunk.positions) {
                let key_range =
                    self.heads.mask.get_key_range(&(position..position + 1), sequence_rows.len());
                self.attend_token(query, &sequence_rows[key_range], &mut scratch.scores);
            }
        });
        create_tensor(buffer, shape, &Device::flex())
    }

    fn attend_chunk(
        &self,
        queries: &mut [f32],
        chunk: &Segment,
        sequence_rows: &[usize],
        Scratch { scores, gathered }: &mut Scratch,
    ) {
        let (heads, sequence_length) = (self.heads, sequence_rows.len());
        let key_range = heads.mask.get_key_range(&chunk.positions, sequence_length);
        let key_rows = &sequence_rows[key_range.clone()];
        let (query_count, key_count) = (chunk.positions.len(), key_rows.len());
        let mut queries =
            MatMut::from_row_major_slice_mut(queries, query_count, heads.get_query_width());
        scores.resize(query_count * key_count, 0.0);
        let (group_size, mut weight_sums) = (heads.get_group_size(), [0.0; MAX_CHUNK_LENGTH]);
        for kv_head in 0..heads.kv_count {
            let keys = self.gather_head(self.keys, kv_head, key_rows, &mut gathered.keys);
            let values = self.gather_head(self.values, kv_head, key_rows, &mut gathered.values);
            for query_head in kv_head * group_size..(kv_head + 1) * group_size {
                let mut head = queries.as_mut().subcols_mut(query_head * heads.width, heads.width);
                let output = MatMut::from_row_major_slice_mut(scores, query_count, key_count);
                matmul(output, Accum::Replace, head.as_ref(), keys.transpose(), 1.0, Par::Seq);
                simd::run_vectorised(
                    #[inline(always)]
                    || {
                        let rows = scores.chunks_exact_mut(key_count).zip(&mut weight_sums);
                        for ((row, sum), position) in rows.zip(chunk.positions.clone()) {
                            let unmasked = heads
                                .mask
                                .get_key_range(&(position..position + 1), sequence_length);
                            let [start, end] =
                                [unmasked.start - key_range.start, unmasked.end - key_range.start];
                            row[..start].fill(0.0);
                            row[end..].fill(0.0);
                            *sum = self.compute_weights(&mut row[start..end]);
                        }
                    },
                );
                let weights = MatRef::from_row_major_slice(scores, query_count, key_count);
                matmul(head.as_mut(), Accum::Replace, weights, values, 1.0, Par::Seq);
                for (mut row, sum) in head.row_iter_mut().zip(weight_sums) {
                    row *= faer::Scale(sum.recip());
                }
            }
        }
    }

    /// The `rows` of one head of `matrix`. They are copied to `buffer` only if not contiguous.
    fn gather_head<'r>(
        &self,
        matrix: &'r [f32],
        kv_head: usize,
        rows: &[usize],
        buffer: &'r mut Vec<f32>,
    ) -> MatRef<'r, f32> {
        let (width, stride) = (self.heads.width, self.heads.get_kv_width());
        // `rows` is strictly increasing, so its first and last entries show whether it has a gap.
        if rows[rows.len() - 1] - rows[0] + 1 == rows.len() {
            let matrix = MatRef::from_row_major_slice(matrix, matrix.len() / stride, stride);
            return matrix.submatrix(rows[0], kv_head * width, rows.len(), width);
        }
        buffer.clear();
        for row in rows {
            buffer.extend_from_slice(&matrix[row * stride + kv_head * width..][..width]);
        }
        MatRef::from_row_major_slice(buffer, rows.len(), width)
    }

    /// Attention for one token, which reads each of `key_rows` once for all heads.
    fn attend_token(&self, query: &mut [f32], key_rows: &[usize], scores: &mut Vec<f32>) {
        let (width, stride) = (self.heads.width, self.heads.get_kv_width());
        let (group_size, key_count) = (self.heads.get_group_size(), key_rows.len());
        scores.resize(self.heads.query_count * key_count, 0.0);
        simd::run_vectorised(
            #[inline(always)]
            || {
                for (key_index, row) in key_rows.iter().enumerate() {
                    let keys = self.keys[row * stride..][..stride].chunks_exact(width);
                    for (kv_head, key) in keys.enumerate() {
                        for head in kv_head * group_size..(kv_head + 1) * group_size {
                            scores[head * key_count + key_index] =
                                simd::dot(&query[head * width..][..width], key);
                        }
                    }
                }
                for head_scores in scores.chunks_exact_mut(key_count) {
                    let factor = self.compute_weights(head_scores).recip();
                    for weight in head_scores {
                        *weight *= factor;
                    }
                }
                query.fill(0.0);
                for (key_index, row) in key_rows.iter().enumerate() {
                    let values = self.values[row * stride..][..stride].chunks_exact(width);
                    for (kv_head, value) in values.enumerate() {
                        for head in kv_head * group_size..(kv_head + 1) * group_size {
                            let weight = scores[head * key_count + key_index];
                            simd::add_scaled(&mut query[head * width..][..width], weight, value);
                        }
                    }
                }
            },
        );
    }

    /// Replaces one query's `scores` by unnormalised attention weights, and returns their sum.
    #[inline(always)]
    fn compute_weights(&self, scores: &mut [f32]) -> f32 {
        let Heads { scale, soft_cap, .. } = self.heads;
        if let Some(cap) = soft_cap {
            scores.iter_mut().for_each(|score| *score = (*score * scale / cap).tanh());
        }
        simd::exponentiate_scores(scores, soft_cap.unwrap_or(scale))
    }
}
