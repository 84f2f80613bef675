//! Linear layers, loaded on first use. Layers that share an input are fused into one matmul.

use std::sync::{Arc, OnceLock};

use burn::tensor::Tensor;

use crate::checkpoint::StoredTensor;
use crate::kernels::{FusedActivation, Kernels, LinearKernel, MatmulPrecision, StoredLinear};

#[derive(Clone)]
pub(crate) struct Linear {
    stored: StoredLinear,
    loaded: OnceLock<Arc<dyn LinearKernel>>,
}

impl Linear {
    /// `weight` is `[outputs, inputs]`.
    pub fn new(weight: StoredTensor, bias: Option<StoredTensor>) -> Self {
        let (weights, biases) = (vec![weight], bias.into_iter().collect());
        Self::from_stored(StoredLinear { weights, biases, is_transposed: false })
    }

    /// `weight` is `[inputs, outputs]`.
    pub fn from_transposed(weight: StoredTensor, bias: StoredTensor) -> Self {
        let (weights, biases) = (vec![weight], vec![bias]);
        Self::from_stored(StoredLinear { weights, biases, is_transposed: true })
    }

    /// `weight` is `[inputs, outputs]`, and may be tracked by autodiff.
    #[cfg(feature = "train")]
    pub fn from_tensor(weight: Tensor<2>) -> Self {
        let loaded: Arc<dyn LinearKernel> =
            Arc::new(crate::kernels::BurnLinear { weight, bias: None });
        Self { stored: StoredLinear::default(), loaded: loaded.into() }
    }

    fn from_stored(stored: StoredLinear) -> Self {
        Self { stored, loaded: OnceLock::new() }
    }

    /// One layer whose output concatenates those of `parts`. Either all have a bias or none does.
    pub fn fuse(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut fused = StoredLinear::default();
        for part in parts {
            fused.weights.extend(part.stored.weights);
            fused.biases.extend(part.stored.biases);
        }
        Self::from_stored(fused)
    }

    /// Splits a layer whose outputs are `[heads, PART_COUNT, head_width]` into `PART_COUNT` layers
    /// whose outputs are `[heads, head_width]`.
    pub fn deinterleave<const PART_COUNT: usize>(&self, head_width: usize) -> [Self; PART_COUNT] {
        std::array::from_fn(|part_index| {
            let slice_heads = |tensor: &StoredTensor| {
                let starts = part_index * head_width..tensor.get_shape()[0];
                let starts = starts.step_by(PART_COUNT * head_width);
                starts.map(|start| tensor.slice_rows(start..start + head_width)).collect::<Vec<_>>()
            };
            let [weights, biases] = [&self.stored.weights, &self.stored.biases]
                .map(|tensors| tensors.iter().flat_map(slice_heads).collect());
            Self::from_stored(StoredLinear { weights, biases, is_transposed: false })
        })
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded.get().is_some()
    }

    pub fn load_weights(&self, kernels: &dyn Kernels) {
        self.get_or_load(kernels, MatmulPrecision::Model);
    }

    pub(super) fn forward(&self, input: Tensor<2>, kernels: &dyn Kernels) -> Tensor<2> {
        self.get_or_load(kernels, MatmulPrecision::Model).forward(input, None)
    }

    pub(super) fn forward_with_activation(
        &self,
        input: Tensor<2>,
        activation: FusedActivation,
        kernels: &dyn Kernels,
    ) -> Tensor<2> {
        self.get_or_load(kernels, MatmulPrecision::Model).forward(input, Some(activation))
    }

    /// The first call fixes a layer's precision, so such a layer must use only this method.
    pub(super) fn forward_in_f32(&self, input: Tensor<2>, kernels: &dyn Kernels) -> Tensor<2> {
        self.get_or_load(kernels, MatmulPrecision::F32).forward(input, None)
    }

    fn get_or_load(&self, kernels: &dyn Kernels, precision: MatmulPrecision) -> &dyn LinearKernel {
        let load_kernel = || {
            let loaded = kernels.load_linear(&self.stored, precision);
            self.stored.weights.iter().for_each(StoredTensor::release_pages);
            loaded
        };
        self.loaded.get_or_init(load_kernel).as_ref()
    }
}
