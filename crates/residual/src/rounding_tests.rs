//! The error of bf16 kernels, compared with the error that bf16 rounding alone causes.

use std::io::Write;
use std::sync::Arc;

use burn::tensor::{self, DType, Tensor};
use faer::Mat;
use half::bf16;

use crate::checkpoint::StoredTensor;
use crate::kernels::{
    BurnKernels, FusedActivation, HostKernels, Kernels, KvCache, LinearKernel, MatmulPrecision,
    StoredLinear,
};
use crate::tensor::{create_tensor, into_values};
use crate::{Model, Result};

/// The mixture of experts is excluded, because rounding can route a token to another expert.
const FIXTURES: [&str; 16] = [
    "llama",
    "llama-sharded",
    "gpt2",
    "gpt_neox",
    "mistral",
    "phi3",
    "qwen2",
    "qwen3",
    "qwen3_5",
    "gemma2",
    "gemma3",
    "gemma4",
    "gemma4_unified",
    "mistral-headless",
    "bert",
    "xlm-roberta",
];
/// A backend that sums in another order rounds some values the other way, so its error is another
/// sample of the same size as the reference's.
const MAX_ERROR_RATIO: f64 = 2.0;

/// f32 kernels that round the weights, inputs and outputs of matmuls to bf16.
struct RoundingKernels(HostKernels);

struct RoundingLinear {
    /// Has bf16 weights and no bias.
    linear: Arc<dyn LinearKernel>,
    bias: Vec<f32>,
}

impl Kernels for RoundingKernels {
    fn get_device(&self) -> &tensor::Device {
        self.0.get_device()
    }

    fn load_linear(
        &self,
        stored: &StoredLinear,
        precision: MatmulPrecision,
    ) -> Arc<dyn LinearKernel> {
        let unbiased = StoredLinear { biases: Vec::new(), ..stored.clone() };
        let bias = stored.biases.iter().flat_map(StoredTensor::read_values).collect();
        Arc::new(RoundingLinear { linear: self.0.load_linear(&unbiased, precision), bias })
    }

    fn create_kv_cache(&self, max_new_tokens: usize) -> Box<dyn KvCache> {
        self.0.create_kv_cache(max_new_tokens)
    }

    fn apply_rms_norm(&self, rows: Tensor<2>, scale: Option<Tensor<1>>, epsilon: f32) -> Tensor<2> {
        self.0.apply_rms_norm(rows, scale, epsilon)
    }

    fn apply_rotary(&self, rows: Tensor<2>, head_width: usize, table: Tensor<2>) -> Tensor<2> {
        self.0.apply_rotary(rows, head_width, table)
    }

    fn apply_activation(&self, rows: Tensor<2>, activation: FusedActivation) -> Tensor<2> {
        self.0.apply_activation(rows, activation)
    }

    fn split_columns(&self, rows: Tensor<2>, widths: [usize; 4]) -> [Option<Tensor<2>>; 4] {
        self.0.split_columns(rows, widths)
    }

    fn compute_row_norms(&self, rows: Tensor<2>) -> Vec<f32> {
        self.0.compute_row_norms(rows)
    }
}

impl LinearKernel for RoundingLinear {
    fn forward(&self, input: Tensor<2>, activation: Option<FusedActivation>) -> Tensor<2> {
        let kernels = create_host_kernels();
        let mut output = round_tensor(self.linear.forward(round_tensor(input), None));
        if !self.bias.is_empty() {
            output = output
                + create_tensor(self.bias.clone(), [1, self.bias.len()], kernels.get_device());
        }
        activation
            .into_iter()
            .fold(output, |rows, activation| kernels.apply_activation(rows, activation))
    }
}

fn create_host_kernels() -> HostKernels {
    HostKernels::new(tensor::Device::flex(), DType::BF16)
}

fn round_tensor(rows: Tensor<2>) -> Tensor<2> {
    let shape = rows.dims();
    let values = into_values(rows).into_iter().map(|value| bf16::from_f32(value).to_f32());
    create_tensor(values.collect(), shape, &tensor::Device::flex())
}

/// The mean-pooled output of the last block, for the texts of the parity tests.
fn read_last_block(model: &Model) -> Result<Mat<f64>> {
    let mut cases: serde_json::Value =
        crate::config::read_json("tests/fixtures/gpt2/expected.json".as_ref())?;
    let texts: Vec<String> = serde_json::from_value(cases["texts"].take()).unwrap();
    let block = model.depth() - 1;
    Ok(model.run().read(&texts, &[block])?.block(block)?.to_owned())
}

#[test]
fn bf16_error_is_within_twice_that_of_rounding_alone() -> Result<()> {
    for name in FIXTURES {
        let path = format!("tests/fixtures/{name}");
        let expected = read_last_block(&Model::load(&path)?)?;
        let measure_error = |model: Model| -> Result<f64> {
            let rows = read_last_block(&model)?;
            let row_pairs = rows.row_iter().zip(expected.row_iter());
            let errors =
                row_pairs.map(|(row, expected)| (row - expected).norm_l2() / expected.norm_l2());
            Ok(errors.fold(0.0, f64::max))
        };
        let load_with_kernels =
            |kernels: Box<dyn Kernels>| Model::load(&path).map(|model| Model { kernels, ..model });
        let rounding_error =
            measure_error(load_with_kernels(Box::new(RoundingKernels(create_host_kernels())))?)?;

        #[cfg(feature = "libtorch")]
        let libtorch =
            crate::Loader::new().device(crate::Device::Libtorch).dtype(crate::Dtype::Bf16);
        let flex = tensor::Device::flex();
        for (backend, model) in [
            ("host kernels", load_with_kernels(Box::new(create_host_kernels()))),
            ("burn kernels", load_with_kernels(Box::new(BurnKernels::new(flex, DType::BF16)))),
            #[cfg(feature = "libtorch")]
            ("host kernels on libtorch", libtorch.load(&path)),
            #[cfg(feature = "libtorch")]
            ("burn kernels on libtorch", libtorch.gpu_operations(true).load(&path)),
        ] {
            let error = measure_error(model?)?;
            let summary = format!(
                "{name} with {backend}: bf16 error {error:.5}; rounding alone {rounding_error:.5}"
            );
            writeln!(std::io::stderr(), "{summary}").unwrap();
            assert!(error <= MAX_ERROR_RATIO * rounding_error, "{summary}");
        }
    }
    Ok(())
}
