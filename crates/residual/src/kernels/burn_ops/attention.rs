//! Attention from burn operations. Query chunks of similar size are padded into one batch.
//!
//! burn's own `attention` is not used: its backends disagree on masks, on the alignment of a
//! causal mask with a cache, and on soft caps.

use std::collections::{BTreeMap, HashMap};

use burn::tensor::activation::softmax;
use burn::tensor::{Device, Tensor};

use crate::kernels::heads::Heads;
use crate::kernels::layout::{BatchLayout, Segment};
use crate::kernels::traits::{KvCache, KvPair};
use crate::tensor::{create_tensor, select_rows};

const MAX_CHUNK_LENGTH: usize = 256;
/// Bounds the size of the score tensor and of the gathered keys.
const MAX_ELEMENT_COUNT: usize = 1 << 27;

pub(super) struct BurnKvCache {
    device: Device,
    /// Whether decode steps follow the prefill.
    is_persistent: bool,
    /// By block index.
    entries: HashMap<usize, KvPair<Tensor<2>>>,
}

impl BurnKvCache {
    pub fn new(device: Device, is_persistent: bool) -> Self {
        Self { device, is_persistent, entries: HashMap::new() }
    }
}

impl KvCache for BurnKvCache {
    fn compute_attention(
        &mut self,
        block_index: usize,
        queries: Tensor<2>,
        new_rows: Option<KvPair<Tensor<2>>>,
        heads: Heads,
        layout: &BatchLayout,
    ) -> Tensor<2> {
        if let Some(new_rows) = new_rows {
            let entry = match self.entries.remove(&block_index) {
                Some(KvPair { keys, values }) => KvPair {
                    keys: Tensor::cat(vec![keys, new_rows.keys], 0),
                    values: Tensor::cat(vec![values, new_rows.values], 0),
                },
                None => new_rows,
            };
            self.entries.insert(block_index, entry);
        }
        attend_chunks(queries, &self.entries[&block_index], heads, layout, &self.device)
    }

    fn release_block(&mut self, block_index: usize) {
        if !self.is_persistent {
            self.entries.remove(&block_index);
        }
    }

    fn reindex_rows(&mut self, source_rows: &[usize]) {
        for KvPair { keys, values } in self.entries.values_mut() {
            for matrix in [keys, values] {
                *matrix = select_rows(matrix, source_rows.iter().copied(), &self.device);
            }
        }
    }
}

fn attend_chunks(
    queries: Tensor<2>,
    cached: &KvPair<Tensor<2>>,
    heads: Heads,
    layout: &BatchLayout,
    device: &Device,
) -> Tensor<2> {
    let get_key_range = |chunk: &Segment| {
        let sequence_length = layout.sequence_rows[chunk.sequence_index].len();
        heads.mask.get_key_range(&chunk.positions, sequence_length)
    };
    let mut buckets = BTreeMap::<_, Vec<Segment>>::new();
    for chunk in layout.split_segments(MAX_CHUNK_LENGTH) {
        let size = [chunk.positions.len(), get_key_range(&chunk).len()];
        buckets.entry(size.map(usize::next_power_of_two)).or_default().push(chunk);
    }

    // For each row of the stream, the index of its result in the concatenated `outputs`.
    let mut output_rows = vec![0; layout.get_row_count()];
    let (mut outputs, mut output_row_count) = (Vec::new(), 0);
    for ([max_query_count, max_key_count], bucket) in &buckets {
        let elements_per_chunk =
            max_key_count * (max_query_count * heads.query_count).max(heads.get_kv_width());
        for chunks in bucket.chunks((MAX_ELEMENT_COUNT / elements_per_chunk).max(1)) {
            let query_count = chunks.iter().map(|chunk| chunk.positions.len()).fold(1, usize::max);
            let key_count =
                chunks.iter().map(|chunk| get_key_range(chunk).len()).fold(1, usize::max);
            // Padding repeats a chunk's last query and key, so every padded value is finite.
            let (mut query_rows, mut key_rows, mut key_bounds) =
                (Vec::new(), Vec::new(), Vec::new());
            for chunk in chunks {
                let (rows, key_range) =
                    (&layout.sequence_rows[chunk.sequence_index], get_key_range(chunk));
                let key_positions = (key_range.start..).take(key_count);
                key_rows
                    .extend(key_positions.map(|position| rows[position.min(key_range.end - 1)]));
                for position in (chunk.positions.start..).take(query_count) {
                    let position = position.min(chunk.positions.end - 1);
                    let unmasked = heads.mask.get_key_range(&(position..position + 1), rows.len());
                    key_bounds.extend(
                        [unmasked.start, unmasked.end]
                            .map(|bound| (bound - key_range.start) as f32),
                    );
                    let stream_row = rows[position] - layout.row_offset;
                    query_rows.push(stream_row);
                    output_rows[stream_row] = output_row_count;
                    output_row_count += 1;
                }
            }
            let key_bounds =
                create_tensor(key_bounds, [chunks.len(), 1, 1, query_count, 2], device);
            let [keys, values] = [&cached.keys, &cached.values]
                .map(|matrix| select_rows(matrix, key_rows.iter().copied(), device));
            let queries = select_rows(&queries, query_rows, device);
            outputs.push(attend_padded(
                queries,
                KvPair { keys, values },
                key_bounds,
                heads,
                device,
            ));
        }
    }
    select_rows(&Tensor::cat(outputs, 0), output_rows, device)
}

/// `key_bounds` holds the start and the exclusive end of each query's unmasked keys.
fn attend_padded(
    queries: Tensor<2>,
    KvPair { keys, values }: KvPair<Tensor<2>>,
    key_bounds: Tensor<5>,
    heads: Heads,
    device: &Device,
) -> Tensor<2> {
    let [chunk_count, _, _, query_count, _] = key_bounds.dims();
    let (key_count, group_size) = (keys.dims()[0] / chunk_count, heads.get_group_size());
    let [keys, values] = [keys, values].map(|rows| {
        rows.reshape([chunk_count, key_count, heads.kv_count, heads.width]).swap_dims(1, 2)
    });
    // The query heads that share a KV head become additional rows of one matmul.
    let grouped_row_count = group_size * query_count;
    let queries = queries
        .reshape([chunk_count, query_count, heads.query_count, heads.width])
        .swap_dims(1, 2)
        .reshape([chunk_count, heads.kv_count, grouped_row_count, heads.width]);
    let mut scores = (queries * heads.scale).matmul(keys.transpose());
    if let Some(cap) = heads.soft_cap {
        scores = (scores / cap).tanh() * cap;
    }

    let key_indices = (0..key_count).map(|index| index as f32).collect();
    let key_indices = create_tensor(key_indices, [1, 1, 1, 1, key_count], device);
    let (start, end) = (key_bounds.clone().narrow(4, 0, 1), key_bounds.narrow(4, 1, 1));
    let mask =
        (start - key_indices.clone()).clamp(0.0, 1.0) + (key_indices - end + 1.0).clamp(0.0, 1.0);
    let scores = scores.reshape([chunk_count, heads.kv_count, group_size, query_count, key_count])
        - mask * 1e30;
    softmax(scores, 4)
        .reshape([chunk_count, heads.kv_count, grouped_row_count, key_count])
        .matmul(values)
        .reshape([chunk_count, heads.query_count, query_count, heads.width])
        .swap_dims(1, 2)
        .reshape([chunk_count * query_count, heads.get_query_width()])
}
