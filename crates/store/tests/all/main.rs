//! Tests of conceptology-store through its public interface.

mod bundles;
mod cache;
mod corpora;
mod labels;
mod matrices;
mod provenance;
mod tables;
mod tensors;

use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn build_proptest_config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}

fn create_temporary_path(name: &str) -> (tempfile::TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(name);
    (directory, path)
}

fn write_temporary_file(name: &str, content: impl AsRef<[u8]>) -> (tempfile::TempDir, PathBuf) {
    let (directory, path) = create_temporary_path(name);
    std::fs::write(&path, content).unwrap();
    (directory, path)
}

#[track_caller]
fn assert_error_contains<T: std::fmt::Debug>(
    result: conceptology_store::Result<T>,
    expected: &str,
) {
    let message = result.expect_err(expected).to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

fn encode_npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00".as_slice(), &(header.len() as u16).to_le_bytes(), header.as_bytes(), data]
        .concat()
}
