//! Qwen3.5's linear attention sublayer, Gated DeltaNet.

use burn::tensor::Tensor;

use super::linear::Linear;
use super::norm::Norm;
use super::recurrence::Recurrence;
use super::state::BatchState;
use crate::checkpoint::StoredTensor;
use crate::kernels::Activation;
use crate::tensor::{create_tensor, into_values};

#[derive(Clone)]
pub(crate) struct DeltaNet {
    /// Projects to the queries, keys and values, the output gate, and each value head's update
    /// rate (beta) and step size (dt).
    pub input: Linear,
    pub output: Linear,
    /// `[channels, 1, kernel size]`, over the queries, keys and values.
    pub convolution: StoredTensor,
    pub log_decay: StoredTensor,
    pub step_bias: StoredTensor,
    pub norm: Norm,
    pub key_head_count: usize,
    pub key_width: usize,
    pub value_head_count: usize,
    pub value_width: usize,
}

impl DeltaNet {
    pub(super) fn forward(
        &self,
        block_index: usize,
        rows: Tensor<2>,
        state: &mut BatchState<'_>,
    ) -> Tensor<2> {
        let Self { key_head_count, key_width, value_head_count, value_width, .. } = *self;
        let recurrence = Recurrence {
            convolution: self.convolution.read_values(),
            log_decay: self.log_decay.read_values(),
            step_bias: self.step_bias.read_values(),
            key_head_count,
            key_width,
            value_head_count,
            value_width,
        };
        let (kernels, output_width) = (state.kernels, value_head_count * value_width);
        let widths = [recurrence.get_channel_count(), output_width, 2 * value_head_count, 0];
        let [Some(qkv), Some(gate), Some(rates), None] =
            kernels.split_columns(self.input.forward(rows, kernels), widths)
        else {
            unreachable!("only the last of {widths:?} is 0")
        };

        let states =
            state.recurrent_states.as_mut().map(|blocks| blocks.entry(block_index).or_default());
        let output =
            recurrence.scan_stream(&into_values(qkv), &into_values(rates), &state.layout, states);
        let shape = [state.layout.get_row_count(), output_width];
        let output = create_tensor(output, shape, kernels.get_device());
        let output = self.norm.forward_per_head(output, value_width, kernels);
        let gate = kernels.apply_activation(gate, Activation::Silu.into());
        self.output.forward(output * gate, kernels)
    }
}
