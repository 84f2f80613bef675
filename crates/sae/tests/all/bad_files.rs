//! A file that cannot be used gives an error that names the cause.

use std::fs;
use std::path::PathBuf;

use conceptology_sae::faer::Mat;
use conceptology_sae::{Codes, Loading, Result, Sae};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::formats::{GEMMA, GEMMA_EMBEDDING, QWEN, QWEN_VIEWS};
use crate::{assert_error_contains, build_proptest_config, fixture, oracle_matrix, write_saelens};

const SAELENS: &str = "saelens/topk/sae_weights.safetensors";
const SPARSIFY: &str = "sparsify/topk/layers.10/sae.safetensors";
const WEIGHTS: [&str; 6] = [SAELENS, SPARSIFY, GEMMA, GEMMA_EMBEDDING, QWEN, QWEN_VIEWS];

/// A copy of a file of weights and its neighbours.
fn copy_fixture(name: &str) -> (TempDir, PathBuf) {
    let (original, directory) = (fixture(name), tempfile::tempdir().unwrap());
    for entry in original.parent().unwrap().read_dir().unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), directory.path().join(entry.file_name())).unwrap();
    }
    let file = directory.path().join(original.file_name().unwrap());
    (directory, file)
}

fn load_with_setting(name: &str, key: &str, value: Value) -> Result<Sae> {
    let (_directory, file) = copy_fixture(name);
    let path = file.with_file_name("cfg.json");
    let mut config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    config[key] = value;
    fs::write(path, config.to_string()).unwrap();
    Sae::load(file)
}

#[test]
fn a_setting_that_is_not_implemented_or_does_not_fit_is_named() {
    for (name, key, value, words) in [
        (SAELENS, "architecture", json!("temporal"), "architecture to temporal"),
        (SAELENS, "architecture", json!("transcoder"), "architecture to transcoder"),
        (SAELENS, "architecture", json!("jumprelu"), "no tensor threshold"),
        (SAELENS, "activation_fn_str", json!("tanh-relu"), "activation_fn to tanh-relu"),
        (SAELENS, "activation_fn_kwargs", json!({"k": 2, "signed": true}), "signed to true"),
        (SAELENS, "normalize_activations", json!("covariance_whitening"), "whitening"),
        (SAELENS, "normalize_activations", json!(true), "Loading::input_scale"),
        (SAELENS, "reshape_activations", json!("heads"), "reshape_activations"),
        (SAELENS, "apply_b_dec_to_input", json!("no"), "apply_b_dec_to_input"),
        (SAELENS, "k", json!(null), "does not give k"),
        (SAELENS, "k", json!(0), "k is 0"),
        (SAELENS, "k", json!(-1), "k to -1"),
        (SAELENS, "d_in", json!(9), "has shape [8, 24], not [9, 24]"),
        (SAELENS, "d_sae", json!(u64::MAX), "has shape [8, 24]"),
        (SPARSIFY, "transcode", json!(true), "transcode to true"),
        (SPARSIFY, "skip_connection", json!(true), "skip_connection to true"),
        (SPARSIFY, "activation", json!("sparsemax"), "activation to sparsemax"),
        (SPARSIFY, "expansion_factor", json!(u64::MAX), "has shape [24, 8]"),
        ("sparsify/groupmax/layers.2.mlp/sae.safetensors", "k", json!(5), "a divisor"),
    ] {
        assert_error_contains(load_with_setting(name, key, value), words);
    }
}

#[test]
fn a_missing_unused_or_infinite_tensor_is_named() {
    let load = |last: &[(&str, &[usize], &[f32])]| {
        let mut tensors: Vec<(&str, &[usize], &[f32])> =
            vec![("W_enc", &[1, 1], &[1.0]), ("W_dec", &[1, 1], &[1.0]), ("b_enc", &[1], &[0.0])];
        tensors.extend(last);
        Sae::load(write_saelens(json!({"d_in": 1, "d_sae": 1}), &tensors))
    };
    assert_error_contains(load(&[]), "no tensor b_dec");
    assert_error_contains(load(&[("b_dec", &[1], &[f32::NAN])]), "b_dec holds NaN");
    let scaled = |factor| load(&[("b_dec", &[1], &[0.0]), ("scaling_factor", &[1], &[factor])]);
    assert_error_contains(scaled(2.0), "tensor scaling_factor");
    scaled(1.0).unwrap();
}

#[test]
fn a_path_without_an_sae_is_named() {
    let (directory, file) = copy_fixture(SAELENS);
    assert_error_contains(Sae::load(directory.path().join("absent")), "absent");
    fs::write(file.with_file_name("cfg.json"), "{\"d_in\": 8,").unwrap();
    assert_error_contains(Sae::load(&directory), "cfg.json is truncated");
    fs::remove_file(file.with_file_name("cfg.json")).unwrap();
    assert_error_contains(Sae::load(&directory), "cfg.json");
    fs::remove_file(file).unwrap();
    assert_error_contains(Sae::load(&directory), "is not an SAE");
}

#[test]
fn a_file_truncated_anywhere_says_so() {
    for name in WEIGHTS {
        let (_directory, file) = copy_fixture(name);
        let bytes = fs::read(&file).unwrap();
        for length in (0..bytes.len()).step_by(13).chain([bytes.len() - 1]) {
            fs::write(&file, &bytes[..length]).unwrap();
            assert_error_contains(Sae::load(&file), "is truncated");
        }
    }
}

#[test]
fn a_pickle_that_calls_a_function_is_refused() {
    assert_error_contains(Sae::load(fixture("refused/calls_a_function.pt")), "print");
}

/// Allocating any of these would abort the test.
#[test]
fn a_header_that_claims_terabytes_allocates_nothing() {
    assert_error_contains(Sae::load(fixture("refused/claims_terabytes.pt")), "damaged");

    let (_directory, file) = copy_fixture(SAELENS);
    let tensor =
        json!({"dtype": "F32", "shape": [1 << 20, 1 << 20], "data_offsets": [0, 1_u64 << 42]});
    let header = json!({"W_enc": tensor}).to_string();
    fs::write(&file, [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat()).unwrap();
    assert_error_contains(Sae::load(&file), "damaged");

    let (_directory, file) = copy_fixture(GEMMA);
    let mut bytes = fs::read(&file).unwrap();
    let at = bytes.windows(7).position(|window| window == b"(8, 24)").unwrap();
    let claim = b"(9999999, 9999999), }";
    bytes[at..at + claim.len()].copy_from_slice(claim);
    fs::write(&file, bytes).unwrap();
    assert_error_contains(Sae::load(&file), "exceeds");
}

#[test]
fn rows_that_do_not_fit_are_refused() {
    let sae = Sae::load(fixture(SAELENS)).unwrap();
    assert_error_contains(sae.encode(Mat::zeros(3, 9).as_ref()), "widths differ: 8 and 9");
    let mut rows = oracle_matrix("inputs");
    rows[(4, 6)] = f32::INFINITY;
    assert_error_contains(sae.encode(rows.as_ref()), "row 4, column 6");
    assert_error_contains(sae.evaluate(Mat::ones(5, 8).as_ref()), "no variation");
    assert_error_contains(sae.evaluate(Mat::zeros(0, 8).as_ref()), "too few rows");
    assert_error_contains(sae.decode(&Codes::empty(5)), "24 and 5");
    assert_error_contains(
        Loading::new().input_scale(0.0).load(fixture(SAELENS)),
        "input scale is 0",
    );
}

proptest! {
    #![proptest_config(build_proptest_config(3000))]

    /// Half the changes fall on the first 600 bytes, where the headers and the pickle are.
    #[test]
    fn damage_never_causes_a_panic(
        name in select(&WEIGHTS[..]),
        changes in prop::collection::vec(any::<(Index, bool, u8)>(), 1..6),
    ) {
        let (_directory, file) = copy_fixture(name);
        let mut bytes = fs::read(&file).unwrap();
        for (position, early, byte) in changes {
            let at = position.index(if early { 600 } else { bytes.len() });
            bytes[at] = byte;
        }
        fs::write(&file, bytes).unwrap();
        if let Ok(sae) = Loading::new().k(3).load(&file) {
            let evaluation = sae.evaluate(oracle_matrix("inputs").as_ref());
            prop_assert!(evaluation.map_or(true, |found| found.unexplained_variance.is_finite()));
        }
    }
}
