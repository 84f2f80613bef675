//! The trial runner and its outcomes.

use std::sync::Mutex;

use conceptology_nulls::faer::Mat;
use conceptology_nulls::*;
use proptest::prelude::*;
use proptest::test_runner::Config;

use crate::{build_proptest_config, gaussian, rng};

fn weighted_sum(rows: &Mat<f64>) -> f64 {
    (0..rows.ncols()).map(|j| rows[(j % rows.nrows(), j)]).sum()
}

proptest! {
    #![proptest_config(Config { cases: 4, ..build_proptest_config() })]

    #[test]
    fn one_seed_gives_one_result_on_any_number_of_threads(seed: u64, threads in 2..7usize) {
        let null = Anisotropy::new(gaussian(150, 200, &mut rng(1)).as_ref())?;
        let trials = Trials::new(12, seed);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let parallel = pool.install(|| trials.run(&null, weighted_sum))?;
        prop_assert_eq!(&parallel, &trials.run_in_turn(&null, weighted_sum)?);
        prop_assert_ne!(&parallel, &Trials::new(12, !seed).run(&null, weighted_sum)?);
    }
}

#[test]
fn a_closure_may_hold_state_that_cannot_be_shared() -> Result<()> {
    let (calls, progress) = (std::rc::Rc::new(std::cell::Cell::new(0.0)), Mutex::new(Vec::new()));
    let trials =
        Trials::new(3, 0).progress(|done, total| progress.lock().unwrap().push((done, total)));
    let outcome = trials.run_in_turn(&Permutation::all(4), |_| calls.replace(calls.get() + 1.0))?;
    assert_eq!(outcome, Outcome::new(0.0, vec![1.0, 2.0, 3.0])?);
    assert_eq!(*progress.lock().unwrap(), [(1, 3), (2, 3), (3, 3)]);
    Ok(())
}

#[test]
fn a_failing_statistic_stops_the_run_and_says_where() {
    let (trials, null) = (Trials::new(50, 0), Permutation::all(5));
    let failing =
        trials.run(&null, |order| if order[0] == 0 { Ok(1.0) } else { Err("out of memory") });
    assert!(
        matches!(&failing, Err(Error::Statistic { draw: Some(_), cause }) if cause.to_string() == "out of memory")
    );
    let nan = trials.run(&null, |_| f64::NAN).unwrap_err();
    assert_eq!(
        nan.to_string(),
        "the statistic failed on the real data: the statistic returned NaN"
    );
    assert!(matches!(
        trials.run(&null, |order| vec![0.0; 1 + order[0]]),
        Err(Error::Mismatch { .. })
    ));
    assert!(matches!(Trials::new(0, 0).run(&null, |_| 0.0), Err(Error::TooFew { .. })));
}

#[test]
fn a_statistic_that_differs_only_by_rounding_is_not_significant() -> Result<()> {
    let values = gaussian(200, 1, &mut rng(1));
    let outcome = Trials::new(99, 0)
        .run(&Permutation::all(200), |order| order.iter().map(|&i| values[(i, 0)]).sum::<f64>())?;
    assert_eq!(
        (outcome.p(), outcome.z(), outcome.calibrated(0.05, outcome.observed())?),
        (1.0, None, 0.0)
    );
    Ok(())
}

#[test]
fn no_p_value_is_zero_or_nan() -> Result<()> {
    let (high, low) = (vec![1.0; 5000], vec![0.0; 5000]);
    assert!(wilcoxon(&high, &low)?.p > 0.0 && mcnemar(&[true; 5000], &[false; 5000])?.p > 0.0);
    assert_eq!(sign_flip(&high, &low, &Trials::new(99, 0))?.p_greater, 0.01);
    let no_difference = [
        wilcoxon(&low, &low)?,
        mcnemar(&[true], &[true])?,
        sign_flip(&[1.0], &[1.0], &Trials::new(9, 0))?,
    ];
    assert!(no_difference.iter().all(|test| test.p == 1.0));
    Ok(())
}
