//! Embedding lookup. Rows are read from the memory-mapped file, so no table is loaded whole.

use std::f32::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use burn::tensor::{Device, Tensor};

use super::linear::Linear;
use super::norm::{Norm, apply_optional_norm};
use super::state::BatchState;
use crate::checkpoint::StoredTensor;
use crate::kernels::Activation;
use crate::tensor::create_tensor;

#[derive(Clone)]
pub(crate) struct Embeddings {
    pub tokens: StoredTensor,
    pub scale: f32,
    /// Learned position embeddings, in families without rotary embeddings.
    pub positions: Option<StoredTensor>,
    /// An encoder's token type embeddings. Every token has type 0.
    pub token_types: Option<StoredTensor>,
    pub norm: Option<Norm>,
}

/// Gemma 4's per-layer embedding, which is gated and added to one block's output.
#[derive(Clone)]
pub(crate) struct BlockEmbedding {
    pub table: StoredTensor,
    /// The columns of `table` that belong to this block.
    pub columns: Range<usize>,
    /// Applied to the input embeddings.
    pub projection: Linear,
    pub projection_norm: Norm,
    pub gate: Linear,
    pub activation: Activation,
    pub output: Linear,
    pub output_norm: Norm,
}

impl Embeddings {
    pub fn new(tokens: StoredTensor) -> Self {
        Self { tokens, scale: 1.0, positions: None, token_types: None, norm: None }
    }

    pub fn get_width(&self) -> usize {
        self.tokens.get_shape()[1]
    }

    /// The input of block 0 for the current step.
    pub fn forward(&self, state: &BatchState<'_>) -> Tensor<2> {
        let (layout, device, width) = (&state.layout, state.kernels.get_device(), self.get_width());
        let ids = layout.ids.iter().map(|&id| id as usize);
        let mut rows = gather_rows(&self.tokens, ids, 0..width, device) * self.scale;
        if let Some(table) = &self.token_types {
            rows = rows + gather_rows(table, [0], 0..width, device);
        }
        if let Some(table) = &self.positions {
            rows = rows + gather_rows(table, layout.positions.iter().copied(), 0..width, device);
        }
        apply_optional_norm(&self.norm, rows, state.kernels)
    }
}

impl BlockEmbedding {
    /// The term to add to `stream`.
    pub(super) fn forward(
        &self,
        stream: Tensor<2>,
        input_embeddings: &Embeddings,
        state: &BatchState<'_>,
    ) -> Tensor<2> {
        let kernels = state.kernels;
        let ids = state.layout.ids.iter().map(|&id| id as usize);
        let embedded = gather_rows(&self.table, ids, self.columns.clone(), kernels.get_device())
            * (self.columns.len() as f32).sqrt();
        let projected = self.projection.forward(input_embeddings.forward(state), kernels)
            / input_embeddings.scale;
        let combined =
            (self.projection_norm.forward(projected, kernels) + embedded) * FRAC_1_SQRT_2;
        let gate = self.gate.forward_with_activation(stream, self.activation.into(), kernels);
        self.output_norm.forward(self.output.forward(gate * combined, kernels), kernels)
    }
}

fn gather_rows(
    table: &StoredTensor,
    rows: impl IntoIterator<Item = usize>,
    columns: Range<usize>,
    device: &Device,
) -> Tensor<2> {
    let (rows, width) = (rows.into_iter(), columns.len());
    let mut values = Vec::with_capacity(rows.size_hint().0 * width);
    rows.for_each(|row| table.read_row_into(row, columns.clone(), &mut values));
    let row_count = values.len() / width;
    create_tensor(values, [row_count, width], device)
}
