//! Conversions between burn tensors and host buffers.

use burn::tensor::{DType, Device, Int, Tensor, TensorData};

/// An f32 tensor from row-major `values`. On flex, the buffer is not copied.
pub(crate) fn create_tensor<const D: usize>(
    values: Vec<f32>,
    shape: [usize; D],
    device: &Device,
) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values, shape), (device, DType::F32))
}

pub(crate) fn create_indices(
    indices: impl IntoIterator<Item = usize>,
    device: &Device,
) -> Tensor<1, Int> {
    let indices: Vec<i64> = indices.into_iter().map(|index| index as i64).collect();
    let index_count = indices.len();
    Tensor::from_data(TensorData::new(indices, [index_count]), device)
}

/// Gathers the rows of `matrix` at `row_indices`, which must not be empty.
pub(crate) fn select_rows(
    matrix: &Tensor<2>,
    row_indices: impl IntoIterator<Item = usize>,
    device: &Device,
) -> Tensor<2> {
    matrix.clone().select(0, create_indices(row_indices, device))
}

/// The values of `tensor` in row-major order. On flex, a uniquely owned buffer is not copied.
pub(crate) fn into_values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().try_into_vec_as().expect("every float type converts to f32")
}
