//! Tests of conceptology-sae through its public interface.

mod assignment;
mod bad_files;
mod describing;
mod formats;
mod matching;
mod pitfalls;
mod training;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use conceptology_sae::faer::{Mat, MatRef};
use conceptology_sae::{Dictionary, Result};
use proptest::test_runner::{Config, RngSeed};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::Value;
use tempfile::TempDir;

fn build_proptest_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn fixture(name: &str) -> PathBuf {
    Path::new("tests/fixtures").join(name)
}

/// A matrix from `tests/oracles/make_sae_fixtures.py`.
fn oracle_matrix(name: &str) -> Mat<f32> {
    let bytes = std::fs::read(fixture("oracle.safetensors")).unwrap();
    let view = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap();
    let values: Vec<f32> = bytemuck::pod_collect_to_vec(view.data());
    MatRef::from_row_major_slice(&values, view.shape()[0], view.shape()[1]).to_owned()
}

fn oracle_list(name: &str) -> Vec<f64> {
    let all: Value =
        serde_json::from_slice(&std::fs::read(fixture("oracle.json")).unwrap()).unwrap();
    serde_json::from_value(all[name].clone()).unwrap()
}

/// A SAELens directory with this config, and these names, shapes and values.
fn write_saelens(config: Value, tensors: &[(&str, &[usize], &[f32])]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let views = tensors.iter().map(|&(name, shape, values)| {
        (name, TensorView::new(Dtype::F32, shape.into(), bytemuck::cast_slice(values)).unwrap())
    });
    let bytes = safetensors::serialize(views, None).unwrap();
    std::fs::write(directory.path().join("sae_weights.safetensors"), bytes).unwrap();
    std::fs::write(directory.path().join("cfg.json"), config.to_string()).unwrap();
    directory
}

/// Uniform values from -1 to 1, by a hash of the position.
fn draw_noise(rows: usize, columns: usize, seed: u64) -> Mat<f32> {
    Mat::from_fn(rows, columns, |i, j| {
        let mut x = (seed << 42) ^ ((i as u64) << 21) ^ j as u64;
        for _ in 0..3 {
            x = (x ^ (x >> 31)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        (x >> 40) as f32 / (1 << 23) as f32 - 1.0
    })
}

fn dictionary(rows: &Mat<f32>) -> Dictionary {
    Dictionary::new(rows.as_ref()).unwrap()
}

/// Every cosine, by a plain loop in f64.
fn plain_cosines(a: &Mat<f32>, b: &Mat<f32>) -> Vec<Vec<f64>> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let [a, b] = [a, b].map(|rows| {
        let unit = |row: Vec<f64>| {
            let norm = dot(&row, &row).sqrt().max(1e-300);
            row.iter().map(|value| value / norm).collect::<Vec<_>>()
        };
        rows.row_iter().map(|row| unit(flatten_matrix(row.as_mat()))).collect::<Vec<_>>()
    });
    a.iter().map(|a| b.iter().map(|b| dot(a, b)).collect()).collect()
}

fn run_on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

fn flatten_matrix(matrix: MatRef<'_, f32>) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().map(|&value| value.into())).collect()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64, what: &str) {
    assert_eq!(found.len(), expected.len(), "{what}");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "{what}, {index}: {found} is not {expected}"
        );
    }
}

#[track_caller]
fn assert_error_contains<T: Debug>(result: Result<T>, words: &str) {
    let message = result.expect_err(words).to_string();
    assert!(message.contains(words), "{message:?} does not say {words:?}");
}
