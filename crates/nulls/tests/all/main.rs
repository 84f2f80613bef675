//! Tests of conceptology-nulls through its public interface.

mod calibration;
mod oracle;
mod runner;
mod samplers;

use conceptology_nulls::Rng;
use conceptology_nulls::faer::Mat;
use conceptology_nulls::rand::{RngExt, SeedableRng};
use proptest::test_runner::{Config, RngSeed};

fn build_proptest_config() -> Config {
    Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

fn rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

fn gaussian(rows: usize, columns: usize, rng: &mut Rng) -> Mat<f64> {
    Mat::from_fn(rows, columns, |_, _| rng.sample(rand_distr::StandardNormal))
}
