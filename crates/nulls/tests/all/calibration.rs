//! When a null is true, its p-values are uniform.

use conceptology_nulls::faer::Mat;
use conceptology_nulls::{Rng, *};
use proptest::prelude::*;
use proptest::test_runner::Config;

use crate::{build_proptest_config, gaussian, rng};

const EXPERIMENTS: usize = 400;
/// With 19 draws, a uniform p is each of 0.05, 0.1, ... 1 equally often.
const DRAWS: usize = 19;
/// The Kolmogorov-Smirnov distance that 400 uniform values exceed less than once in 10,000 times.
const TOO_FAR: f64 = 0.112;

/// How far from uniform the p-values of many experiments are.
fn distance_from_uniform(
    seed: u64,
    experiment: impl Fn(&mut Rng, Trials<'_>) -> Result<Outcome>,
) -> f64 {
    let rng = &mut rng(seed);
    let run = |index: usize| {
        experiment(rng, Trials::new(DRAWS, seed.wrapping_add(1 + index as u64))).unwrap().p()
    };
    let p_values: Vec<f64> = (0..EXPERIMENTS).map(run).collect();
    let gap = |level: f64| {
        (p_values.iter().filter(|&&p| p <= level + 1e-9).count() as f64 / EXPERIMENTS as f64
            - level)
            .abs()
    };
    (1..=DRAWS).map(|step| gap(step as f64 / (DRAWS + 1) as f64)).fold(0.0, f64::max)
}

/// The smallest squared distance between two rows: a statistic that sees clustering.
fn closest_pair(rows: &Mat<f64>) -> f64 {
    let pairs = (0..rows.nrows())
        .flat_map(|i| (0..i).map(move |j| (rows.row(i) - rows.row(j)).squared_norm_l2()));
    pairs.fold(f64::INFINITY, f64::min)
}

fn agreement(pairs: &Mat<f64>) -> impl Fn(&Vec<usize>) -> f64 {
    |order| order.iter().enumerate().map(|(i, &j)| pairs[(i, 0)] * pairs[(j, 1)]).sum()
}

/// Two independent columns, except that both carry each item's `effect`.
fn with_effect(rng: &mut Rng, effect: impl Fn(usize, usize) -> f64) -> Mat<f64> {
    gaussian(36, 2, rng) + Mat::from_fn(36, 2, |item, side| 3.0 * effect(item, side))
}

proptest! {
    #![proptest_config(Config { cases: 3, max_shrink_iters: 0, ..build_proptest_config() })]

    #[test]
    fn the_anisotropy_null_is_exact_at_any_width(seed: u64) {
        for width in [3, 9, 10, 40] {
            let distance = distance_from_uniform(seed, |rng, trials| {
                let rows = gaussian(10, width, rng) * gaussian(width, width, rng) + Mat::from_fn(10, width, |_, j| j as f64);
                trials.run(&Anisotropy::new(rows.as_ref())?, closest_pair)
            });
            prop_assert!(distance < TOO_FAR, "width {width}: {distance}");
        }
    }

    #[test]
    fn the_column_shuffle_is_exact_at_any_width(seed: u64) {
        for width in [3, 40] {
            let distance = distance_from_uniform(seed, |rng, trials| {
                trials.run(&ColumnShuffle::new(gaussian(10, width, rng).as_ref())?, closest_pair)
            });
            prop_assert!(distance < TOO_FAR, "width {width}: {distance}");
        }
    }

    #[test]
    fn permutations_are_exact_when_they_respect_the_dependence(seed: u64) {
        let groups: Vec<usize> = (0..36).map(|item| item / 4).collect();
        let plain = Permutation::all(36);
        let independent = |null: &Permutation| {
            distance_from_uniform(seed, |rng, trials| trials.run(null, agreement(&gaussian(36, 2, rng))))
        };
        let sharing_strata = |null: &Permutation| {
            distance_from_uniform(seed, |rng, trials| trials.run(null, agreement(&with_effect(rng, |item, _| groups[item] as f64))))
        };
        let clustered = |null: &Permutation| {
            distance_from_uniform(seed, |rng, trials| {
                let effects = gaussian(9, 2, rng);
                trials.run(null, agreement(&with_effect(rng, |item, side| effects[(groups[item], side)])))
            })
        };
        prop_assert!(independent(&plain) < TOO_FAR);
        prop_assert!(sharing_strata(&Permutation::within(&groups)?) < TOO_FAR && sharing_strata(&plain) > TOO_FAR);
        prop_assert!(clustered(&Permutation::by_groups(&groups)?) < TOO_FAR && clustered(&plain) > TOO_FAR);
    }

    #[test]
    fn both_rotation_nulls_are_exact_for_a_random_rotation(seed: u64) {
        // The SVD's polar factor is a uniform rotation by another route than the crate's QR.
        let uniform = |rng: &mut Rng| {
            let svd = gaussian(6, 9, rng).thin_svd().unwrap();
            svd.U() * svd.V().transpose()
        };
        let trace = |matrix: &Mat<f64>| (0..6).map(|i| matrix[(i, i)]).sum::<f64>();
        let shuffled = distance_from_uniform(seed, |rng, trials| trials.run(&RowShuffle::new(uniform(rng).as_ref())?, trace));
        let random = distance_from_uniform(seed, |rng, trials| trials.run(&RandomRotation::new(uniform(rng).as_ref())?, trace));
        prop_assert!(shuffled < TOO_FAR && random < TOO_FAR, "{shuffled} {random}");
    }

    #[test]
    fn the_best_of_many_layers_needs_the_maximum_inside_each_draw(seed: u64) {
        let scan = |combine: fn(Vec<Outcome>) -> Result<Outcome>| {
            distance_from_uniform(seed, |rng, trials| {
                let layers: Vec<_> = (0..6).map(|_| gaussian(12, 2, rng)).collect();
                let each = |order: &Vec<usize>| layers.iter().map(|layer| agreement(layer)(order)).collect::<Vec<_>>();
                combine(trials.run(&Permutation::all(12), each)?)
            })
        };
        prop_assert!(scan(|layers| Outcome::maximum(&layers)) < TOO_FAR);
        prop_assert!(scan(|layers| Ok(layers.into_iter().max_by(|a, b| a.observed().total_cmp(&b.observed())).unwrap())) > TOO_FAR);
    }
}

#[test]
fn the_papers_gaussian_is_biased_when_width_exceeds_rows() {
    let distance = distance_from_uniform(0, |rng, trials| {
        trials.run(&MatchedGaussian::new(gaussian(10, 40, rng).as_ref())?, closest_pair)
    });
    assert!(distance > 0.5, "{distance}");
}
