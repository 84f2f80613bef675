//! The self-attention sublayer.

use burn::tensor::Tensor;
use burn::tensor::activation::sigmoid;

use super::linear::Linear;
use super::norm::Norm;
use super::rotary::Rotary;
use super::state::BatchState;
use crate::kernels::{Heads, KvPair};

#[derive(Clone)]
pub(crate) struct Attention {
    /// Projects to the queries, then the keys and values unless `kv_source_layer` is set, and then
    /// the gate if `has_output_gate`.
    pub input: Linear,
    pub output: Linear,
    pub heads: Heads,
    pub rotary: Option<Rotary>,
    /// The per-head norms of the queries, keys and values.
    pub norms: [Option<Norm>; 3],
    pub has_output_gate: bool,
    /// The index of an earlier block whose keys and values this layer reads.
    pub kv_source_layer: Option<usize>,
    /// Whether a later block reads this layer's keys and values.
    pub shares_kv: bool,
}

impl Attention {
    /// A layer with no per-head norms, output gate or shared keys and values.
    pub fn new(input: Linear, output: Linear, heads: Heads, rotary: Option<Rotary>) -> Self {
        Self {
            input,
            output,
            heads,
            rotary,
            norms: [None, None, None],
            has_output_gate: false,
            kv_source_layer: None,
            shares_kv: false,
        }
    }

    pub(super) fn forward(
        &self,
        block_index: usize,
        rows: Tensor<2>,
        state: &mut BatchState<'_>,
    ) -> Tensor<2> {
        let (kernels, heads) = (state.kernels, self.heads);
        let kv_width = if self.kv_source_layer.is_some() { 0 } else { heads.get_kv_width() };
        let gate_width = if self.has_output_gate { heads.get_query_width() } else { 0 };
        let widths = [heads.get_query_width(), kv_width, kv_width, gate_width];
        let [queries, keys, values, gate] =
            kernels.split_columns(self.input.forward(rows, kernels), widths);

        let [query_norm, key_norm, value_norm] = &self.norms;
        let normalise_heads = |rows, norm: &Option<Norm>| match norm {
            Some(norm) => norm.forward_per_head(rows, heads.width, kernels),
            None => rows,
        };
        let rotary_table = self.rotary.as_ref().map(|rotary| state.get_rotary_table(rotary));
        let rotate_heads = |rows| match &rotary_table {
            Some(table) => kernels.apply_rotary(rows, heads.width, table.clone()),
            None => rows,
        };
        let queries = queries.expect("the query width is positive");
        let queries = rotate_heads(normalise_heads(queries, query_norm));
        let new_rows = keys.zip(values).map(|(keys, values)| KvPair {
            keys: rotate_heads(normalise_heads(keys, key_norm)),
            values: normalise_heads(values, value_norm),
        });

        let BatchState { kv_cache, layout, .. } = state;
        let kv_block_index = self.kv_source_layer.unwrap_or(block_index);
        let mut attended =
            kv_cache.compute_attention(kv_block_index, queries, new_rows, heads, layout);
        if !self.shares_kv {
            kv_cache.release_block(block_index);
        }
        if let Some(gate) = gate {
            attended = attended * sigmoid(gate);
        }
        self.output.forward(attended, kernels)
    }
}
