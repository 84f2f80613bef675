//! RMS and layer normalisation, always computed in f32.

use std::sync::OnceLock;

use burn::tensor::Tensor;
use burn::tensor::module::layer_norm;

use crate::checkpoint::StoredTensor;
use crate::kernels::Kernels;
use crate::tensor::create_tensor;

#[derive(Clone, Default)]
pub(crate) struct Norm {
    /// `None` is a scale of 1.
    scale: Option<StoredTensor>,
    /// Added to the stored scale. Gemma stores `scale - 1`.
    scale_offset: f32,
    /// `Some` for a layer norm, and `None` for an RMS norm.
    bias: Option<StoredTensor>,
    epsilon: f32,
    /// The scale and the bias.
    loaded: OnceLock<[Option<Tensor<1>>; 2]>,
}

impl Norm {
    pub fn rms(scale: StoredTensor, scale_offset: f32, epsilon: f32) -> Self {
        Self { scale: Some(scale), scale_offset, ..Self::unscaled(epsilon) }
    }

    /// An RMS norm with no parameters.
    pub fn unscaled(epsilon: f32) -> Self {
        Self { epsilon, ..Self::default() }
    }

    pub fn layer(scale: StoredTensor, bias: StoredTensor, epsilon: f32) -> Self {
        Self { bias: Some(bias), ..Self::rms(scale, 0.0, epsilon) }
    }

    /// An RMS norm whose `scale` may be tracked by autodiff.
    #[cfg(feature = "train")]
    pub fn from_tensor(scale: Tensor<1>, epsilon: f32) -> Self {
        Self { loaded: [Some(scale), None].into(), ..Self::unscaled(epsilon) }
    }

    pub(super) fn forward(&self, rows: Tensor<2>, kernels: &dyn Kernels) -> Tensor<2> {
        let load_parameter = |stored: &Option<StoredTensor>, offset| {
            let stored = stored.as_ref()?;
            Some(
                create_tensor(stored.read_values(), [stored.get_shape()[0]], kernels.get_device())
                    + offset,
            )
        };
        let parameters = self.loaded.get_or_init(|| {
            [load_parameter(&self.scale, self.scale_offset), load_parameter(&self.bias, 0.0)]
        });
        match parameters.clone() {
            [Some(scale), Some(bias)] => layer_norm(rows, scale, Some(bias), self.epsilon.into()),
            [scale, _] => kernels.apply_rms_norm(rows, scale, self.epsilon),
        }
    }

    /// Normalises each group of `head_width` columns independently.
    pub(super) fn forward_per_head(
        &self,
        rows: Tensor<2>,
        head_width: usize,
        kernels: &dyn Kernels,
    ) -> Tensor<2> {
        let shape @ [row_count, width] = rows.dims();
        let heads = rows.reshape([row_count * width / head_width, head_width]);
        self.forward(heads, kernels).reshape(shape)
    }
}

pub(super) fn apply_optional_norm(
    norm: &Option<Norm>,
    rows: Tensor<2>,
    kernels: &dyn Kernels,
) -> Tensor<2> {
    match norm {
        Some(norm) => norm.forward(rows, kernels),
        None => rows,
    }
}
