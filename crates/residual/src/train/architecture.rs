//! The trainable Llama decoder, as a list of parameters and a loss over them.

use burn::tensor::activation::log_softmax;
use burn::tensor::{Device, Tensor};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use crate::kernels::{BatchLayout, Kernels, Sequence};
use crate::network::{
    Activation, Attention, BatchState, Block, FeedForward, Head, Heads, Linear, Mixer, Mlp, Norm,
    ResidualLayout, Rotary,
};
use crate::tensor::{create_indices, create_tensor, select_rows};

pub(super) const HEAD_WIDTH: usize = 16;
pub(super) const NORM_EPSILON: f32 = 1e-5;
pub(super) const ROPE_THETA: f32 = 10_000.0;
const INITIAL_STANDARD_DEVIATION: f32 = 0.02;

/// The attention norm, the fused query, key and value projection, the output projection, the MLP
/// norm, the fused gate and up projection, and the down projection.
type BlockParameters = [Tensor<2>; 6];

#[derive(Clone, Copy, Debug)]
pub(super) struct Architecture {
    pub depth: usize,
    pub width: usize,
}

/// The embeddings, the final norm and the head, and then the parameters of each block.
pub(super) fn split_parameters(parameters: &[Tensor<2>]) -> (&[Tensor<2>; 3], &[BlockParameters]) {
    let (shared, blocks) =
        parameters.split_first_chunk().expect("the shared parameters come first");
    (shared, blocks.as_chunks().0)
}

/// A norm's scale has one row. A projection has the shape `[input_width, output_width]`.
pub(super) fn is_norm_scale([row_count, _]: [usize; 2]) -> bool {
    row_count == 1
}

impl Architecture {
    pub fn get_intermediate_size(self) -> usize {
        2 * self.width
    }

    /// Random parameters, in the order that [`split_parameters`] expects.
    pub fn initialise_parameters(
        self,
        vocabulary_size: usize,
        generator: &mut ChaCha8Rng,
        device: &Device,
    ) -> Vec<Tensor<2>> {
        let (width, intermediate_size) = (self.width, self.get_intermediate_size());
        let shared_shapes = [[vocabulary_size, width], [1, width], [width, vocabulary_size]];
        let block_shapes = [
            [1, width],
            [width, 3 * width],
            [width, width],
            [1, width],
            [width, 2 * intermediate_size],
            [intermediate_size, width],
        ];
        let initialise_parameter = |shape: [usize; 2]| {
            let values = (0..shape[0] * shape[1]).map(|_| match is_norm_scale(shape) {
                true => 1.0,
                false => INITIAL_STANDARD_DEVIATION * generator.sample::<f32, _>(StandardNormal),
            });
            create_tensor(values.collect(), shape, device)
        };
        let shapes = shared_shapes.into_iter().chain(block_shapes.repeat(self.depth));
        shapes.map(initialise_parameter).collect()
    }

    /// The mean cross-entropy of next-token prediction over `batch`.
    pub fn compute_loss(
        self,
        parameters: &[Tensor<2>],
        batch: &[&[u32]],
        kernels: &dyn Kernels,
    ) -> Tensor<1> {
        let ([embeddings, final_norm, head], blocks) = split_parameters(parameters);
        let inputs = batch.iter().map(|ids| &ids[..ids.len() - 1]);
        let sequences = inputs.clone().enumerate();
        let layout = BatchLayout::new(sequences.map(|(text_index, ids)| Sequence {
            ids,
            shareable_length: 0,
            text_index,
        }));
        let (mut state, device) = (BatchState::new(kernels, layout, 0), kernels.get_device());
        let mut stream = select_rows(embeddings, inputs.flatten().map(|&id| id as usize), device);
        for (index, block_parameters) in blocks.iter().enumerate() {
            stream = self.build_block(block_parameters).forward(index, stream, &mut state).stream;
        }
        let projection = Linear::from_tensor(head.clone());
        let head = Head { norm: self.build_norm(final_norm), projection, soft_cap: None };
        let targets =
            create_indices(batch.iter().flat_map(|ids| &ids[1..]).map(|&id| id as usize), device);
        let log_probabilities = log_softmax(head.compute_logits(stream, kernels), 1);
        -log_probabilities.gather(1, targets.unsqueeze_dim(1)).mean()
    }

    fn build_block(self, parameters: &BlockParameters) -> Block {
        let [attention_norm, qkv, output, mlp_norm, gate_up, down] = parameters;
        let [qkv, output, gate_up, down] =
            [qkv, output, gate_up, down].map(|weight| Linear::from_tensor(weight.clone()));
        let (head_count, pair_count) = (self.width / HEAD_WIDTH, HEAD_WIDTH / 2);
        let frequencies =
            (0..pair_count).map(|pair| ROPE_THETA.powf(-(pair as f32) / pair_count as f32));
        let rotary = Rotary { frequencies: frequencies.collect(), scale: 1.0 };
        let heads = Heads::new(head_count, head_count, HEAD_WIDTH);
        let mlp =
            Mlp { input: gate_up, activation: Activation::Silu, is_gated: true, output: down };
        Block::new(
            ResidualLayout::PreNorm,
            [self.build_norm(attention_norm), self.build_norm(mlp_norm)],
            Mixer::Attention(Attention::new(qkv, output, heads, Some(rotary))),
            FeedForward::Dense(mlp),
        )
    }

    fn build_norm(self, scale: &Tensor<2>) -> Norm {
        Norm::from_tensor(scale.clone().reshape([self.width]), NORM_EPSILON)
    }
}
