//! The interface between the network and a backend.
//!
//! Activations cross it as `[tokens, width]` f32 burn tensors on [`Kernels::get_device`], which is
//! also what hooks receive. Weights and cached keys and values stay behind it, so each backend
//! chooses their layout and dtype. Tensors are passed by value, so that buffers can be reused.

use std::ops::Range;
use std::sync::Arc;

use burn::tensor::{Device, Tensor};

use super::activation::FusedActivation;
use super::heads::Heads;
use super::layout::BatchLayout;
use super::weights::StoredLinear;

/// One backend's implementation of the transformer's operations.
pub(crate) trait Kernels: Send + Sync {
    /// The device of the residual stream.
    fn get_device(&self) -> &Device;

    /// Reads a linear layer from its checkpoint into this backend's weight layout.
    fn load_linear(
        &self,
        stored: &StoredLinear,
        precision: MatmulPrecision,
    ) -> Arc<dyn LinearKernel>;

    /// An empty cache for one batch, whose sequences may each grow by `max_new_tokens`.
    fn create_kv_cache(&self, max_new_tokens: usize) -> Box<dyn KvCache>;

    /// `rows / sqrt(mean(rows²) + epsilon) * scale`, row by row. `scale` defaults to 1.
    fn apply_rms_norm(&self, rows: Tensor<2>, scale: Option<Tensor<1>>, epsilon: f32) -> Tensor<2>;

    /// Rotates every head of each row by that row of `table`, which holds `n` cosines and then `n`
    /// sines. Dimension `i` pairs with `i + n`, and dimensions from `2n` on are unchanged.
    fn apply_rotary(&self, rows: Tensor<2>, head_width: usize, table: Tensor<2>) -> Tensor<2>;

    /// The activation alone, for an input that is not directly the output of a [`LinearKernel`].
    fn apply_activation(&self, rows: Tensor<2>, activation: FusedActivation) -> Tensor<2>;

    /// Splits the output of a fused projection into consecutive column groups of `widths`.
    /// A width of 0 gives `None`.
    fn split_columns(&self, rows: Tensor<2>, widths: [usize; 4]) -> [Option<Tensor<2>>; 4];

    /// The Euclidean norm of each row.
    fn compute_row_norms(&self, rows: Tensor<2>) -> Vec<f32>;

    /// Whether a matmul is partitioned by the size of the current rayon pool. Concurrent batches
    /// then need a pool each.
    fn needs_pool_per_batch(&self) -> bool {
        false
    }
}

/// A linear layer whose weights are loaded.
pub(crate) trait LinearKernel: Send + Sync {
    /// `activation(input * weight + bias)`.
    fn forward(&self, input: Tensor<2>, activation: Option<FusedActivation>) -> Tensor<2>;
}

/// The keys and values of one batch in every block, and the attention that reads them. Rows are
/// numbered as in the batch's [`BatchLayout`].
pub(crate) trait KvCache: Send {
    /// Appends `new_rows` to the entry of `block_index`, and then attends to that entry.
    /// `queries` and `new_rows` have one row for each row of the stream.
    fn compute_attention(
        &mut self,
        block_index: usize,
        queries: Tensor<2>,
        new_rows: Option<KvPair<Tensor<2>>>,
        heads: Heads,
        layout: &BatchLayout,
    ) -> Tensor<2>;

    /// Signals that the current step will not read the entry of `block_index` again. The entry is
    /// freed if the cache was created for no new tokens.
    fn release_block(&mut self, block_index: usize);

    /// Replaces row `i` of every entry by its row `source_rows[i]`.
    fn reindex_rows(&mut self, source_rows: &[usize]);
}

#[derive(Clone, Copy, Default)]
pub(crate) struct KvPair<T> {
    pub keys: T,
    pub values: T,
}

/// The dtype of a linear layer's weights and matmul.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MatmulPrecision {
    /// The dtype that the model was loaded with.
    Model,
    F32,
}

/// The consecutive ranges of [`Kernels::split_columns`].
pub(super) fn compute_column_ranges(widths: [usize; 4]) -> [Option<Range<usize>>; 4] {
    let mut end = 0;
    widths.map(|width| {
        end += width;
        (width > 0).then(|| end - width..end)
    })
}
