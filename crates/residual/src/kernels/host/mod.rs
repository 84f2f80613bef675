//! Kernels for a CPU. The stream is a flex tensor, whose buffer fused SIMD loops update in place.
//! Matmuls run in faer, or in libtorch on the `libtorch` device.

mod activation;
mod attention;
mod linear;
mod tiles;

use std::sync::Arc;

use attention::HostKvCache;
use burn::tensor::{DType, Device, Tensor};
use linear::{LibtorchLinear, TiledLinear};

use super::activation::FusedActivation;
use super::traits::{Kernels, KvCache, LinearKernel, MatmulPrecision, compute_column_ranges};
use super::weights::StoredLinear;
use crate::simd;
use crate::tensor::{create_tensor, into_values};

pub(crate) struct HostKernels {
    /// Always flex.
    device: Device,
    /// The dtype of the weights.
    dtype: DType,
    /// The device of the matmuls, if they run in libtorch.
    libtorch_device: Option<Device>,
}

impl HostKernels {
    /// `matmul_device` is flex or libtorch's CPU device.
    pub fn new(matmul_device: Device, dtype: DType) -> Self {
        let device = Device::flex();
        // libtorch's bf16 emulation is eight times slower than widening the weights for faer.
        let is_emulated = dtype == DType::BF16 && !has_bf16_instructions();
        let libtorch_device = (matmul_device != device && !is_emulated).then_some(matmul_device);
        Self { device, dtype, libtorch_device }
    }
}

impl Kernels for HostKernels {
    fn get_device(&self) -> &Device {
        &self.device
    }

    fn load_linear(
        &self,
        stored: &StoredLinear,
        precision: MatmulPrecision,
    ) -> Arc<dyn LinearKernel> {
        match (precision, &self.libtorch_device) {
            (MatmulPrecision::Model, Some(device)) => {
                Arc::new(LibtorchLinear::read(stored, self.dtype, device))
            }
            (MatmulPrecision::Model, None) => Arc::new(TiledLinear::read(stored, self.dtype)),
            // libtorch's f32 matmul is slow on some CPUs.
            (MatmulPrecision::F32, _) => Arc::new(TiledLinear::read(stored, DType::F32)),
        }
    }

    fn create_kv_cache(&self, max_new_tokens: usize) -> Box<dyn KvCache> {
        Box::new(HostKvCache::new(max_new_tokens > 0))
    }

    fn apply_rms_norm(&self, rows: Tensor<2>, scale: Option<Tensor<1>>, epsilon: f32) -> Tensor<2> {
        let shape @ [_, width] = rows.dims();
        let scale = scale.map_or_else(|| vec![1.0; width], into_values);
        let mut values = into_values(rows);
        normalise_rows(&mut values, &scale, epsilon);
        create_tensor(values, shape, &self.device)
    }

    fn apply_rotary(&self, rows: Tensor<2>, head_width: usize, table: Tensor<2>) -> Tensor<2> {
        let (shape @ [_, width], pair_count) = (rows.dims(), table.dims()[1] / 2);
        let (mut values, table) = (into_values(rows), into_values(table));
        simd::run_vectorised(
            #[inline(always)]
            || {
                let rotations = table.chunks_exact(2 * pair_count);
                for (row, rotation) in values.chunks_exact_mut(width).zip(rotations) {
                    let (cosines, sines) = rotation.split_at(pair_count);
                    for head in row.chunks_exact_mut(head_width) {
                        let (xs, ys) = head.split_at_mut(pair_count);
                        for (((x, y), cos), sin) in xs.iter_mut().zip(ys).zip(cosines).zip(sines) {
                            (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
                        }
                    }
                }
            },
        );
        create_tensor(values, shape, &self.device)
    }

    fn apply_activation(&self, rows: Tensor<2>, activation: FusedActivation) -> Tensor<2> {
        activation::activate_tensor(rows, activation)
    }

    fn split_columns(&self, rows: Tensor<2>, widths: [usize; 4]) -> [Option<Tensor<2>>; 4] {
        let [row_count, width] = rows.dims();
        let values = into_values(rows);
        compute_column_ranges(widths).map(|columns| {
            let columns = columns?;
            let mut part = Vec::with_capacity(row_count * columns.len());
            for row in values.chunks_exact(width) {
                part.extend_from_slice(&row[columns.clone()]);
            }
            Some(create_tensor(part, [row_count, columns.len()], &self.device))
        })
    }

    fn compute_row_norms(&self, rows: Tensor<2>) -> Vec<f32> {
        let width = rows.dims()[1];
        let compute_norm = |row| {
            simd::run_vectorised(
                #[inline(always)]
                || simd::dot(row, row),
            )
            .sqrt()
        };
        let values = into_values(rows);
        values.chunks_exact(width).map(compute_norm).collect()
    }

    fn needs_pool_per_batch(&self) -> bool {
        self.libtorch_device.is_some()
    }
}

fn normalise_rows(values: &mut [f32], scale: &[f32], epsilon: f32) {
    simd::run_vectorised(
        #[inline(always)]
        || {
            for row in values.chunks_exact_mut(scale.len()) {
                let mean_square = simd::dot(row, row) / scale.len() as f32;
                let factor = (mean_square + epsilon).sqrt().recip();
                for (value, scale) in row.iter_mut().zip(scale) {
                    *value *= factor * scale;
                }
            }
        },
    );
}

fn has_bf16_instructions() -> bool {
    cfg_select! {
        target_arch = "x86_64" => std::arch::is_x86_feature_detected!("avx512bf16"),
        target_arch = "aarch64" => std::arch::is_aarch64_feature_detected!("bf16"),
        _ => false,
    }
}
