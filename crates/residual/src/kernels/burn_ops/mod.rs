//! Kernels composed from burn's tensor operations, which run on any device and support autodiff.

mod attention;

use std::sync::Arc;

use attention::BurnKvCache;
use burn::tensor::activation::{gelu, relu, sigmoid};
use burn::tensor::{DType, Device, Tensor};

use super::activation::{Activation, FusedActivation, GELU_TANH_CUBIC, GELU_TANH_LINEAR};
use super::traits::{Kernels, KvCache, LinearKernel, MatmulPrecision, compute_column_ranges};
use super::weights::StoredLinear;
use crate::tensor::{create_tensor, into_values};

pub(crate) struct BurnKernels {
    device: Device,
    /// The dtype of weights and matmuls. Every other operation is in f32.
    dtype: DType,
}

pub(crate) struct BurnLinear {
    /// `[inputs, outputs]`. Its dtype is that of the matmul.
    pub weight: Tensor<2>,
    pub bias: Option<Tensor<1>>,
}

impl BurnKernels {
    pub fn new(device: Device, dtype: DType) -> Self {
        Self { device, dtype }
    }
}

impl Kernels for BurnKernels {
    fn get_device(&self) -> &Device {
        &self.device
    }

    fn load_linear(
        &self,
        stored: &StoredLinear,
        precision: MatmulPrecision,
    ) -> Arc<dyn LinearKernel> {
        let dtype = match precision {
            MatmulPrecision::Model => self.dtype,
            MatmulPrecision::F32 => DType::F32,
        };
        let bias = stored.read_bias().map(|bias| {
            let shape = [bias.len()];
            create_tensor(bias, shape, &self.device)
        });
        Arc::new(BurnLinear { weight: stored.read_weight_tensor(dtype, &self.device), bias })
    }

    fn create_kv_cache(&self, max_new_tokens: usize) -> Box<dyn KvCache> {
        Box::new(BurnKvCache::new(self.device.clone(), max_new_tokens > 0))
    }

    fn apply_rms_norm(&self, rows: Tensor<2>, scale: Option<Tensor<1>>, epsilon: f32) -> Tensor<2> {
        let rms = (rows.clone().square().mean_dim(1) + epsilon).sqrt();
        match scale {
            Some(scale) => rows / rms * scale.unsqueeze(),
            None => rows / rms,
        }
    }

    fn apply_rotary(&self, rows: Tensor<2>, head_width: usize, table: Tensor<2>) -> Tensor<2> {
        let ([row_count, width], rotary_width) = (rows.dims(), table.dims()[1]);
        let pair_count = rotary_width / 2;
        let split_halves = |tensor: Tensor<3>| {
            (tensor.clone().narrow(2, 0, pair_count), tensor.narrow(2, pair_count, pair_count))
        };
        let heads = rows.reshape([row_count, width / head_width, head_width]);
        let (x, y) = split_halves(heads.clone());
        let (cos, sin) = split_halves(table.unsqueeze_dim(1));
        let mut parts = vec![x.clone() * cos.clone() - y.clone() * sin.clone(), y * cos + x * sin];
        if rotary_width < head_width {
            parts.push(heads.narrow(2, rotary_width, head_width - rotary_width));
        }
        Tensor::cat(parts, 2).reshape([row_count, width])
    }

    fn apply_activation(&self, rows: Tensor<2>, activation: FusedActivation) -> Tensor<2> {
        apply_activation(rows, activation)
    }

    fn split_columns(&self, rows: Tensor<2>, widths: [usize; 4]) -> [Option<Tensor<2>>; 4] {
        compute_column_ranges(widths)
            .map(|range| range.map(|columns| rows.clone().narrow(1, columns.start, columns.len())))
    }

    fn compute_row_norms(&self, rows: Tensor<2>) -> Vec<f32> {
        into_values(rows.square().sum_dim(1).sqrt())
    }
}

impl LinearKernel for BurnLinear {
    fn forward(&self, input: Tensor<2>, activation: Option<FusedActivation>) -> Tensor<2> {
        let mut output =
            input.cast(self.weight.dtype()).matmul(self.weight.clone()).cast(DType::F32);
        if let Some(bias) = &self.bias {
            output = output + bias.clone().unsqueeze();
        }
        activation.into_iter().fold(output, apply_activation)
    }
}

fn apply_activation(rows: Tensor<2>, activation: FusedActivation) -> Tensor<2> {
    let width = activation.get_output_width(rows.dims()[1]);
    let x = rows.clone().narrow(1, 0, width);
    let activated = match activation.function {
        Activation::Silu => sigmoid(x.clone()) * x,
        Activation::Gelu => gelu(x),
        Activation::GeluTanh => {
            sigmoid((x.clone().square() * GELU_TANH_CUBIC + GELU_TANH_LINEAR) * x.clone()) * x
        }
        Activation::Relu => relu(x),
    };
    if activation.is_gated { activated * rows.narrow(1, width, width) } else { activated }
}
