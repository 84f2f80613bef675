//! The whole network: embeddings, blocks and the output head.

use burn::tensor::Tensor;

use super::block::{Block, BlockOutput};
use super::embedding::Embeddings;
use super::linear::Linear;
use super::norm::Norm;
use super::state::BatchState;
use crate::kernels::Kernels;

/// A transformer whose tensors have all been located and validated.
pub(crate) struct Network {
    pub embeddings: Embeddings,
    pub blocks: Vec<Block>,
    /// `None` for encoders and some embedding models.
    pub head: Option<Head>,
    pub context_length: usize,
    pub is_encoder: bool,
}

/// Maps the last block's output to logits.
pub(crate) struct Head {
    pub norm: Norm,
    pub projection: Linear,
    pub soft_cap: Option<f32>,
}

impl Network {
    pub fn get_vocabulary_size(&self) -> usize {
        self.embeddings.tokens.get_shape()[0]
    }

    /// Runs `block`, which is `self.blocks[block_index]` or a clone of it, and then its per-block
    /// embedding and output scale.
    pub fn forward_block(
        &self,
        block_index: usize,
        block: &Block,
        stream: Tensor<2>,
        state: &mut BatchState<'_>,
    ) -> BlockOutput {
        let mut output = block.forward(block_index, stream, state);
        if let Some(embedding) = &block.embedding {
            let update = embedding.forward(output.stream.clone(), &self.embeddings, state);
            output.stream = output.stream + update;
        }
        if let Some(scale) = &block.output_scale {
            output.stream = output.stream * scale.read_values()[0];
        }
        output
    }
}

impl Head {
    pub fn compute_logits(&self, rows: Tensor<2>, kernels: &dyn Kernels) -> Tensor<2> {
        // GPT-2's logits are near -100, where consecutive bf16 values differ by 0.5.
        let logits = self.projection.forward_in_f32(self.norm.forward(rows, kernels), kernels);
        match self.soft_cap {
            Some(cap) => (logits / cap).tanh() * cap,
            None => logits,
        }
    }
}
