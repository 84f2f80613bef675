//! One-to-one matching, against scipy and against trying every way.

use std::collections::BTreeSet;

use conceptology_sae::faer::Mat;
use conceptology_sae::{Matching, Pair};
use proptest::prelude::*;

use crate::{
    build_proptest_config, dictionary, draw_noise, oracle_list, oracle_matrix, plain_cosines,
    run_on_threads,
};

fn one_to_one(a: &Mat<f32>, b: &Mat<f32>) -> Vec<Pair> {
    Matching::new().one_to_one(&dictionary(a), &dictionary(b)).unwrap()
}

#[test]
fn the_pairs_are_scipys() {
    let (source, target) = (oracle_matrix("source"), oracle_matrix("target"));
    let square = target.subrows(0, source.nrows()).to_owned();
    for (target, answer) in [(&target, "assignment"), (&square, "square_assignment")] {
        let expected: Vec<(usize, usize)> =
            oracle_list(answer).into_iter().map(|j| j as usize).enumerate().collect();
        let pairs = one_to_one(&source, target);
        assert_eq!(
            pairs.iter().map(|pair| (pair.source, pair.target)).collect::<Vec<_>>(),
            expected
        );

        let mut swapped: Vec<_> =
            one_to_one(target, &source).iter().map(|pair| (pair.target, pair.source)).collect();
        swapped.sort();
        assert_eq!(swapped, expected);
    }
}

#[test]
fn many_blocks_leave_no_swap_that_would_help() {
    let leaning = |rows: Mat<f32>, axis| {
        Mat::from_fn(rows.nrows(), 64, |i, j| rows[(i, j)] + if j % 3 == axis { 0.0 } else { 0.7 })
    };
    let (a, b) = (leaning(draw_noise(1100, 64, 1), 0), leaning(draw_noise(1100, 64, 2), 1));
    let (pairs, cosines) = (run_on_threads(1, || one_to_one(&a, &b)), plain_cosines(&a, &b));
    assert_eq!(pairs, run_on_threads(3, || one_to_one(&a, &b)));
    assert_eq!(pairs.iter().map(|pair| pair.target).collect::<BTreeSet<_>>().len(), 1100);
    for (p, q) in pairs.iter().flat_map(|p| pairs.iter().map(move |q| (p, q))) {
        let swapped = cosines[p.source][q.target] + cosines[q.source][p.target];
        assert!(swapped <= p.score + q.score + 3e-6);
    }
}

#[test]
fn identical_features_each_get_a_partner() {
    let same = Mat::ones(300, 4);
    let targets: BTreeSet<_> = one_to_one(&same, &same).iter().map(|pair| pair.target).collect();
    assert_eq!(targets.len(), 300);
}

fn best_total(cosines: &[Vec<f64>], taken: u32) -> f64 {
    let Some((row, rest)) = cosines.split_first() else { return 0.0 };
    let free = (0..row.len()).filter(|j| taken >> j & 1 == 0);
    free.map(|j| row[j] + best_total(rest, taken | 1 << j)).fold(f64::MIN, f64::max)
}

proptest! {
    #![proptest_config(build_proptest_config(100))]

    #[test]
    fn no_other_way_has_a_larger_total(
        (count, spare, width, seed) in (1..7_usize, 0..3_usize, 1..4_usize, 0..999_u64),
    ) {
        let (a, b) = (draw_noise(count, width, seed), draw_noise(count + spare, width, seed + 1));
        let total: f64 = one_to_one(&a, &b).iter().map(|pair| pair.score).sum();
        prop_assert!((total - best_total(&plain_cosines(&a, &b), 0)).abs() < 1e-5);
    }
}
