//! Against scipy, by `tests/oracles/make_statistics_fixtures.py`.

use conceptology_nulls::*;
use serde_json::Value;

fn fixture(name: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../fixtures/oracle.json")).unwrap()[name].take()
}

fn cases(name: &str) -> Vec<Value> {
    serde_json::from_value(fixture(name)).unwrap()
}

fn numbers(value: &Value) -> Vec<f64> {
    value
        .as_f64()
        .map_or_else(|| serde_json::from_value(value.clone()).unwrap(), |single| vec![single])
}

#[track_caller]
fn within(found: &[f64], expected: &Value, tolerance: f64) {
    let expected = numbers(expected);
    let close = found.len() == expected.len()
        && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close, "{found:?} is not {expected:?}");
}

#[track_caller]
fn matches(found: &[f64], expected: &Value) {
    within(found, expected, 1e-9);
}

fn sides(test: PairedTest) -> [f64; 3] {
    [test.p_greater, test.p_less, test.p]
}

#[test]
fn paired_tests() -> Result<()> {
    for case in cases("wilcoxon") {
        let test = wilcoxon(&numbers(&case["a"]), &numbers(&case["b"]))?;
        matches(&[test.statistic], &case["statistic"]);
        matches(&sides(test), &case["p"]);
    }
    for case in cases("mcnemar") {
        let only = numbers(&case["only"]);
        let pairs = [
            ((true, false), only[0]),
            ((false, true), only[1]),
            ((true, true), 9.0),
            ((false, false), 2.0),
        ];
        let (a, b): (Vec<_>, Vec<_>) =
            pairs.into_iter().flat_map(|(pair, count)| vec![pair; count as usize]).unzip();
        matches(&sides(mcnemar(&a, &b)?), &case["p"]);
    }
    Ok(())
}

#[test]
fn sign_flips_exactly_and_by_sampling() -> Result<()> {
    let (case, trials) = (fixture("sign_flip"), Trials::new(99_999, 0));
    let (a, b) = (numbers(&case["a"]), numbers(&case["b"]));
    let exact = sign_flip(&a, &b, &trials)?;
    matches(&[exact.statistic], &case["statistic"]);
    matches(&sides(exact), &case["p"]);
    // Equal pairs change no p-value, but make too many patterns to try them all.
    let padded = |values: Vec<f64>| [values, vec![0.0; 10]].concat();
    within(&sides(sign_flip(&padded(a), &padded(b), &trials)?), &case["p"], 0.01);
    Ok(())
}

#[test]
fn intervals() -> Result<()> {
    for case in cases("rates") {
        let [successes, trials, level] =
            ["successes", "trials", "level"].map(|name| numbers(&case[name])[0]);
        let wilson = Interval::wilson(successes as usize, trials as usize, level)?;
        matches(&[wilson.low, wilson.high], &case["wilson"]);
        let exact = Interval::clopper_pearson(successes as usize, trials as usize, level)?;
        matches(&[exact.low, exact.high], &case["clopper_pearson"]);
    }
    // Two bootstraps agree only to their sampling error.
    let case = fixture("bootstrap");
    let values = numbers(&case["values"]);
    let mean = |items: &[usize]| {
        items.iter().map(|&item| values[item % 40]).sum::<f64>() / items.len() as f64
    };
    let copies: Vec<usize> = (0..120).map(|item| item % 40).collect();
    for bootstrap in [Bootstrap::new(40), Bootstrap::by_group(&copies)] {
        let interval = bootstrap.interval(&Trials::new(99_999, 0), 0.95, mean)?;
        within(&[interval.low, interval.high], &case["interval"], 0.005);
    }
    Ok(())
}

#[test]
fn adjusted_p_values_and_outcomes() -> Result<()> {
    let case = fixture("adjusted");
    matches(&holm(&numbers(&case["p"]))?, &case["holm"]);
    matches(&benjamini_hochberg(&numbers(&case["p"]))?, &case["benjamini_hochberg"]);

    let case = fixture("outcome");
    let outcome: Outcome = serde_json::from_value(case.clone()).unwrap();
    matches(&[outcome.z().unwrap()], &case["z"]);
    matches(&[outcome.p()], &case["p"]);
    matches(&[outcome.threshold(0.05)?], &case["threshold"]);
    matches(&[outcome.calibrated(0.05, 4.0)?], &case["calibrated"]);
    assert_eq!(outcome, serde_json::from_str(&serde_json::to_string(&outcome).unwrap()).unwrap());
    assert!(serde_json::from_str::<Outcome>(r#"{"observed": 1, "draws": []}"#).is_err());
    Ok(())
}
