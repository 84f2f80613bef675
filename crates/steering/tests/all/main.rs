//! Tests of conceptology-steering through its public interface. The fixtures come from
//! `tests/oracles/make_interchange_fixtures.py`.

mod contrasts;
mod files;
mod imports;
mod injection;
mod interventions;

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

#[track_caller]
fn assert_error_contains<T: std::fmt::Debug>(
    result: conceptology_steering::Result<T>,
    expected: &str,
) {
    let message = result.expect_err(expected).to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}
