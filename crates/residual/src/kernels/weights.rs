//! A linear layer's tensors in the checkpoint, and reading them into memory.

use burn::tensor::{DType, Device, Tensor, TensorData};
use half::bf16;

use crate::checkpoint::StoredTensor;

#[derive(Clone, Default)]
pub(crate) struct StoredLinear {
    /// Concatenated along their first axis.
    pub weights: Vec<StoredTensor>,
    /// Empty, or one for each of `weights`.
    pub biases: Vec<StoredTensor>,
    /// Whether the weight is `[inputs, outputs]`, as in GPT-2, instead of `[outputs, inputs]`.
    pub is_transposed: bool,
}

pub(super) enum WeightValues {
    Bf16(Vec<bf16>),
    F32(Vec<f32>),
}

impl StoredLinear {
    pub(super) fn get_weight_shape(&self) -> [usize; 2] {
        [self.weights.iter().map(|part| part.get_shape()[0]).sum(), self.weights[0].get_shape()[1]]
    }

    /// Whether bf16 represents every weight exactly.
    pub(super) fn is_bf16(&self) -> bool {
        self.weights.iter().all(StoredTensor::is_bf16)
    }

    pub(super) fn read_bias(&self) -> Option<Vec<f32>> {
        let bias: Vec<f32> = self.biases.iter().flat_map(StoredTensor::read_values).collect();
        (!bias.is_empty()).then_some(bias)
    }

    /// The weight in its stored order, converted to `dtype`.
    pub(super) fn read_weight_values(&self, dtype: DType) -> WeightValues {
        let element_count = self.get_weight_shape().iter().product();
        if dtype == DType::BF16 {
            let mut values = Vec::with_capacity(element_count);
            self.weights.iter().for_each(|part| part.read_bf16_into(&mut values));
            WeightValues::Bf16(values)
        } else {
            let mut values = Vec::with_capacity(element_count);
            self.weights.iter().for_each(|part| part.read_into(&mut values));
            WeightValues::F32(values)
        }
    }

    /// The weight as `[inputs, outputs]`.
    pub(super) fn read_weight_tensor(&self, dtype: DType, device: &Device) -> Tensor<2> {
        let data = match self.read_weight_values(dtype) {
            WeightValues::Bf16(values) => TensorData::new(values, self.get_weight_shape()),
            WeightValues::F32(values) => TensorData::new(values, self.get_weight_shape()),
        };
        let weight = Tensor::from_data(data, (device, dtype));
        if self.is_transposed { weight } else { weight.transpose() }
    }
}
