//! Tests of conceptology-residual through its public interface, on tiny random-weight checkpoints
//! from `tests/oracles/make_model_fixtures.py`.

mod adapters;
mod cache;
mod chats;
mod checkpoints;
mod configs;
mod errors;
mod generation;
#[cfg(feature = "hub")]
mod hub;
mod parity;
mod runs;
mod shards;
mod sinks;
mod tokenizers;
mod tokens;
#[cfg(feature = "train")]
mod training;

use std::path::{Path, PathBuf};

use conceptology_residual::burn::tensor::{Tensor, TensorData};
use conceptology_residual::faer::MatRef;
use conceptology_residual::store::Bundle;
use conceptology_residual::{Device, Dtype, Error, Loader, Model};
use serde_json::Value;

const DECODERS: [&str; 14] = [
    "llama",
    "llama-sharded",
    "gpt2",
    "gpt_neox",
    "mistral",
    "phi3",
    "qwen2",
    "qwen3",
    "qwen3_moe",
    "qwen3_5",
    "gemma2",
    "gemma3",
    "gemma4",
    "gemma4_unified",
];
const HEADLESS: [&str; 3] = ["mistral-headless", "bert", "xlm-roberta"];

/// Relative, so that the tests also run from a copy on another machine.
fn fixture(name: &str) -> PathBuf {
    Path::new("tests/fixtures").join(name)
}

/// The CPU devices of this build, and the one named in `CONCEPTOLOGY_TEST_DEVICE`, such as a GPU.
fn devices() -> Vec<Device> {
    let extra = std::env::var("CONCEPTOLOGY_TEST_DEVICE").ok().map(|name| name.parse().unwrap());
    [Some(Device::Cpu), cfg!(feature = "libtorch").then_some(Device::Libtorch), extra]
        .into_iter()
        .flatten()
        .collect()
}

fn load(name: &str, device: Device, dtype: Dtype) -> Model {
    Loader::new().device(device).dtype(dtype).load(fixture(name).to_str().unwrap()).unwrap()
}

fn cpu(name: &str) -> Model {
    load(name, Device::Cpu, Dtype::F32)
}

/// The fixtures `names` in f32 on every device, with a CPU's own loops and with a GPU's operations.
fn each(names: &[&'static str]) -> Vec<(&'static str, Model)> {
    let ways = devices().into_iter().flat_map(|device| {
        [false, true].map(|gpu| Loader::new().device(device).gpu_operations(gpu))
    });
    let load = |loader: Loader| {
        names.iter().map(move |&name| (name, loader.load(fixture(name).to_str().unwrap()).unwrap()))
    };
    ways.flat_map(load).collect()
}

fn models() -> Vec<(&'static str, Model)> {
    each(&[&DECODERS[..], &HEADLESS].concat())
}

fn expected(name: &str) -> Bundle {
    Bundle::load(fixture(name).join("expected.safetensors")).unwrap()
}

/// The paper's rule at strength 0.3, along the direction that the fixture's answers use.
fn steering(name: &str, model: &Model) -> impl Fn(Tensor<2>) -> Tensor<2> + Clone + use<> {
    let direction = expected(name).take("direction").unwrap();
    let step: Vec<f32> =
        direction.row(0).iter().map(|x| (0.3 * x / direction.norm_l2()) as f32).collect();
    let step =
        Tensor::<2>::from_data(TensorData::new(step, [1, model.width()]), model.burn_device());
    move |h| h.clone().square().sum_dim(1).sqrt() * step.clone() + h
}

/// The error is one line that contains `expected`.
#[track_caller]
fn assert_names(error: Option<Error>, expected: &str) {
    let message = error.expect(expected).to_string();
    assert!(
        message.contains(expected) && !message.contains('\n'),
        "{message:?} lacks {expected:?}"
    );
}

fn json(path: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn texts() -> Vec<String> {
    serde_json::from_value(json(fixture("gpt2/expected.json"))["texts"].take()).unwrap()
}

/// The largest relative error of a row.
fn error(found: MatRef<'_, f64>, expected: MatRef<'_, f64>) -> f64 {
    assert!(found.shape() == expected.shape() && found.is_all_finite());
    let of_row = |row| (found.row(row) - expected.row(row)).norm_l2() / expected.row(row).norm_l2();
    (0..found.nrows()).map(of_row).fold(0.0, f64::max)
}

/// A copy of a fixture that a test may change.
struct Copy(tempfile::TempDir);

impl Copy {
    fn of(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for file in fixture(name).read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
        }
        Self(folder)
    }

    fn edit(self, file: &str, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = std::fs::read(self.0.path().join(file)).unwrap();
        change(&mut bytes);
        std::fs::write(self.0.path().join(file), bytes).unwrap();
        self
    }

    fn edit_json(self, file: &str, change: impl FnOnce(&mut Value)) -> Self {
        let mut value = json(self.0.path().join(file));
        change(&mut value);
        self.edit(file, |bytes| *bytes = value.to_string().into())
    }

    fn set(self, setting: &str, value: impl Into<Value>) -> Self {
        self.edit_json("config.json", |config| config[setting] = value.into())
    }

    fn without(self, file: &str) -> Self {
        std::fs::remove_file(self.0.path().join(file)).unwrap();
        self
    }

    fn load(&self) -> conceptology_residual::Result<Model> {
        Model::load(self.0.path().to_str().unwrap())
    }
}
