//! Linear layers for a stream on flex. Flex's own matmul is not used: it repacks the weight on
//! every call, and uses one core for a single row.

use burn::tensor::{DType, Device, Tensor, TensorData};
use half::bf16;
use rayon::prelude::*;

use super::activation::activate_tensor;
use super::tiles::TiledWeight;
use crate::kernels::activation::FusedActivation;
use crate::kernels::traits::LinearKernel;
use crate::kernels::weights::StoredLinear;
use crate::simd;
use crate::tensor::{create_tensor, into_values};

/// Multiplies in f32 with faer, and activates each tile of the output while it is in cache.
pub(super) struct TiledLinear {
    weight: TiledWeight,
    bias: Option<Vec<f32>>,
}

impl TiledLinear {
    /// Weights that are stored in bf16 stay in bf16 for any `dtype`, because widening is exact.
    pub fn read(stored: &StoredLinear, dtype: DType) -> Self {
        let values = stored.read_weight_values(if stored.is_bf16() { DType::BF16 } else { dtype });
        let weight = TiledWeight::new(values, stored.get_weight_shape(), stored.is_transposed);
        Self { weight, bias: stored.read_bias() }
    }
}

impl LinearKernel for TiledLinear {
    fn forward(&self, input: Tensor<2>, activation: Option<FusedActivation>) -> Tensor<2> {
        let row_count = input.dims()[0];
        let output = self.weight.matmul(&into_values(input), self.bias.as_deref(), activation);
        let shape = [row_count, output.len() / row_count];
        create_tensor(output, shape, &Device::flex())
    }
}

/// Multiplies on libtorch's CPU device. Each rayon thread computes one chunk of the output
/// columns, because libtorch's own threads would spin between matmuls.
pub(super) struct LibtorchLinear {
    device: Device,
    /// `[inputs, outputs]`, on `device`.
    weight: Tensor<2>,
    /// On flex.
    bias: Option<Tensor<1>>,
}

impl LibtorchLinear {
    pub fn read(stored: &StoredLinear, dtype: DType, device: &Device) -> Self {
        let bias = stored.read_bias().map(|bias| {
            let shape = [bias.len()];
            create_tensor(bias, shape, &Device::flex())
        });
        Self { device: device.clone(), weight: stored.read_weight_tensor(dtype, device), bias }
    }

    fn matmul(&self, input: Vec<f32>, row_count: usize) -> Vec<f32> {
        let ([input_width, output_width], dtype) = (self.weight.dims(), self.weight.dtype());
        let input = match dtype {
            DType::BF16 => TensorData::new(simd::round_to_bf16(&input), [row_count, input_width]),
            _ => TensorData::new(input, [row_count, input_width]),
        };
        let input = Tensor::<2>::from_data(input, (&self.device, dtype));
        let chunk_width = output_width.div_ceil(rayon::current_num_threads()).next_multiple_of(32);
        let multiply_chunk = |start: usize| {
            let weight =
                self.weight.clone().narrow(1, start, chunk_width.min(output_width - start));
            input.clone().matmul(weight).into_data()
        };
        let chunks: Vec<TensorData> =
            (0..output_width).into_par_iter().step_by(chunk_width).map(multiply_chunk).collect();

        let mut output = Vec::with_capacity(row_count * output_width);
        for row_index in 0..row_count {
            for chunk in &chunks {
                let row_byte_count = chunk.as_bytes().len() / row_count;
                let bytes = &chunk.as_bytes()[row_index * row_byte_count..][..row_byte_count];
                if dtype == DType::BF16 {
                    let values = bytemuck::cast_slice::<u8, bf16>(bytes);
                    output.extend(values.iter().copied().map(simd::widen_bf16));
                } else {
                    output.extend_from_slice(bytemuck::cast_slice(bytes));
                }
            }
        }
        output
    }
}

impl LinearKernel for LibtorchLinear {
    fn forward(&self, input: Tensor<2>, activation: Option<FusedActivation>) -> Tensor<2> {
        let row_count = input.dims()[0];
        let output = self.matmul(into_values(input), row_count);
        let mut output = create_tensor(output, [row_count, self.weight.dims()[1]], &Device::flex());
        if let Some(bias) = &self.bias {
            output = output + bias.clone().unsqueeze();
        }
        activation.into_iter().fold(output, activate_tensor)
    }
}

#[cfg(all(test, feature = "libtorch"))]
mod tests {
    use super::*;

    /// A model uses this path only on a processor with bf16 instructions.
    #[test]
    fn libtorch_multiplies_in_bf16() -> crate::Result<()> {
        let device = crate::Device::Libtorch.open(crate::Dtype::Bf16)?;
        let values = simd::round_to_bf16(&Vec::from_iter((0..140u8).map(f32::from)));
        let weight = Tensor::from_data(TensorData::new(values, [2, 70]), (&device, DType::BF16));
        let linear = LibtorchLinear { device, weight, bias: None };
        let sums = (0..70).map(|column| 70.0 + 2.0 * column as f32);
        let expected = Vec::from_iter(sums.chain([-70.0; 70]));
        assert_eq!(linear.matmul(vec![1.0, 1.0, 1.0, -1.0], 2), expected);
        Ok(())
    }
}
