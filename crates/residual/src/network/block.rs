//! One transformer block.

use burn::tensor::Tensor;

use super::attention::Attention;
use super::delta::DeltaNet;
use super::embedding::BlockEmbedding;
use super::linear::Linear;
use super::mlp::{Experts, Mlp};
use super::norm::{Norm, apply_optional_norm};
use super::state::BatchState;
use crate::checkpoint::StoredTensor;
use crate::kernels::Kernels;

#[derive(Clone)]
pub(crate) struct Block {
    pub residual_layout: ResidualLayout,
    /// The norms of the mixer and of the feed-forward sublayer.
    pub norms: [Norm; 2],
    pub mixer: Mixer,
    pub feed_forward: FeedForward,
    /// Gemma also normalises the output of each sublayer.
    pub output_norms: [Option<Norm>; 2],
    pub embedding: Option<BlockEmbedding>,
    /// A scalar that multiplies the block's output.
    pub output_scale: Option<StoredTensor>,
}

/// How the two sublayers and their norms connect to the residual stream.
#[derive(Clone, Copy)]
pub(crate) enum ResidualLayout {
    /// Each sublayer in turn reads the normalised stream and adds its output.
    PreNorm,
    /// Both sublayers read the block's normalised input, as in GPT-NeoX.
    Parallel,
    /// The stream is normalised after each addition, as in BERT.
    PostNorm,
}

/// The sublayer that mixes information across tokens.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "there is one for each block")]
pub(crate) enum Mixer {
    Attention(Attention),
    DeltaNet(DeltaNet),
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "there is one for each block")]
pub(crate) enum FeedForward {
    Dense(Mlp),
    Experts(Experts),
}

/// The stream after a block, and the output of each sublayer.
pub(crate) struct BlockOutput {
    pub stream: Tensor<2>,
    pub attention: Tensor<2>,
    pub mlp: Tensor<2>,
}

impl Block {
    /// A block with no output norms, per-block embedding or output scale.
    pub fn new(
        residual_layout: ResidualLayout,
        norms: [Norm; 2],
        mixer: Mixer,
        feed_forward: FeedForward,
    ) -> Self {
        Self {
            residual_layout,
            norms,
            mixer,
            feed_forward,
            output_norms: [None, None],
            embedding: None,
            output_scale: None,
        }
    }

    /// The linear layers that every token uses, which excludes experts.
    pub fn list_linears(&self) -> Vec<&Linear> {
        let mut linears = match &self.mixer {
            Mixer::Attention(Attention { input, output, .. })
            | Mixer::DeltaNet(DeltaNet { input, output, .. }) => vec![input, output],
        };
        if let FeedForward::Dense(mlp) = &self.feed_forward {
            linears.extend([&mlp.input, &mlp.output]);
        }
        linears
    }

    /// Runs the two sublayers. `Network::forward_block` applies `embedding` and `output_scale`.
    pub fn forward(
        &self,
        block_index: usize,
        stream: Tensor<2>,
        state: &mut BatchState<'_>,
    ) -> BlockOutput {
        let (kernels, [mixer_norm, mlp_norm]) = (state.kernels, &self.norms);
        match self.residual_layout {
            ResidualLayout::PreNorm => {
                let mixer_input = mixer_norm.forward(stream.clone(), kernels);
                let attention = self.run_mixer(block_index, mixer_input, state);
                let stream = stream + attention.clone();
                let mlp = self.run_feed_forward(mlp_norm.forward(stream.clone(), kernels), kernels);
                BlockOutput { stream: stream + mlp.clone(), attention, mlp }
            }
            ResidualLayout::Parallel => {
                let mixer_input = mixer_norm.forward(stream.clone(), kernels);
                let attention = self.run_mixer(block_index, mixer_input, state);
                let mlp = self.run_feed_forward(mlp_norm.forward(stream.clone(), kernels), kernels);
                BlockOutput { stream: stream + attention.clone() + mlp.clone(), attention, mlp }
            }
            ResidualLayout::PostNorm => {
                let attention = self.run_mixer(block_index, stream.clone(), state);
                let stream = mixer_norm.forward(stream + attention.clone(), kernels);
                let mlp = self.run_feed_forward(stream.clone(), kernels);
                let stream = mlp_norm.forward(stream + mlp.clone(), kernels);
                BlockOutput { stream, attention, mlp }
            }
        }
    }

    fn run_mixer(
        &self,
        block_index: usize,
        rows: Tensor<2>,
        state: &mut BatchState<'_>,
    ) -> Tensor<2> {
        let output = match &self.mixer {
            Mixer::Attention(attention) => attention.forward(block_index, rows, state),
            Mixer::DeltaNet(delta_net) => delta_net.forward(block_index, rows, state),
        };
        apply_optional_norm(&self.output_norms[0], output, state.kernels)
    }

    fn run_feed_forward(&self, rows: Tensor<2>, kernels: &dyn Kernels) -> Tensor<2> {
        let output = match &self.feed_forward {
            FeedForward::Dense(mlp) => mlp.forward(rows, kernels),
            FeedForward::Experts(experts) => experts.forward(rows, kernels),
        };
        apply_optional_norm(&self.output_norms[1], output, kernels)
    }
}
