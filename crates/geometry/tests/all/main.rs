//! Tests of conceptology-geometry through its public interface.

mod awkward;
mod languages;
mod measures;
mod oracle;
mod transfer;
mod translators;

use conceptology_geometry::faer::{Mat, MatRef};
use proptest::test_runner::{Config, RngSeed};

fn build_proptest_config() -> Config {
    Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Uniform values from -1 to 1, by a hash of the position.
fn draw_noise(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    Mat::from_fn(rows, columns, |i, j| {
        let mut x = (seed << 42) ^ ((i as u64) << 21) ^ j as u64;
        for _ in 0..3 {
            x = (x ^ (x >> 31)).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
        (x >> 11) as f64 / (1_u64 << 52) as f64 - 1.0
    })
}

fn flatten_matrix(matrix: MatRef<'_, f64>) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied()).collect()
}

/// Within `tolerance`, relative to the largest expected value if that is above 1.
#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let scale = expected.iter().fold(1.0, |largest: f64, value| largest.max(value.abs()));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * scale,
            "value {index}: {found} is not {expected}"
        );
    }
}

#[track_caller]
fn assert_same_rows(found: &Mat<f64>, expected: &Mat<f64>, tolerance: f64) {
    assert_close(&flatten_matrix(found.as_ref()), &flatten_matrix(expected.as_ref()), tolerance);
}
