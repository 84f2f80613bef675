//! Each measure has the invariances that it claims, and its fast paths equal the plain ones.

use conceptology_geometry::faer::{Mat, MatRef};
use conceptology_geometry::strategies::{cloud, planted_rotation};
use conceptology_geometry::*;
use proptest::prelude::*;

use crate::{assert_close, build_proptest_config, draw_noise, flatten_matrix};

const CORRELATIONS: [Correlation; 4] =
    [Correlation::Pearson, Correlation::Spearman, Correlation::RhoA, Correlation::KendallTauA];

/// Every measure that ignores rotation, translation and overall scale.
fn shape_measures(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Vec<f64>> {
    let mut values = vec![svcca(a, b, 0.9)?, procrustes_distance(a, b)?];
    for estimator in [Estimator::Debiased, Estimator::Biased] {
        values.push(Cka::new(a, b, Kernel::Linear, estimator)?.value());
        values.push(Cka::new(a, b, Kernel::Rbf { bandwidth: 1.0 }, estimator)?.value());
    }
    for measure in [Similarity::centred_cosine, Similarity::euclidean] {
        let (a, b) = (measure(a)?, measure(b)?);
        values.push(a.mutual_knn(&b, 2)?.value());
        for correlation in CORRELATIONS {
            values.push(a.rsa(&b, correlation)?.value());
        }
    }
    Ok(values)
}

fn shuffled(items: usize) -> impl Strategy<Value = Vec<usize>> {
    Just(Vec::from_iter(0..items)).prop_shuffle()
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn measures_ignore_rotation_shift_and_scale(planted in planted_rotation(8..=30, 2..=40), power in -10..=10) {
        let other = draw_noise(planted.source.nrows(), 5, 1);
        let scaled = planted.target * 10_f64.powi(power);
        let expected = shape_measures(planted.source.as_ref(), other.as_ref())?;
        assert_close(&shape_measures(scaled.as_ref(), other.as_ref())?, &expected, 1e-8);
    }

    #[test]
    fn measures_are_symmetric_and_ignore_the_order_of_items(
        a in cloud(15..=15, 2..=20), b in cloud(15..=15, 2..=20), order in shuffled(15),
    ) {
        let expected = shape_measures(a.as_ref(), b.as_ref())?;
        let (a, b) = (select_rows(a.as_ref(), &order)?, select_rows(b.as_ref(), &order)?);
        assert_close(&shape_measures(b.as_ref(), a.as_ref())?, &expected, 1e-9);
    }

    #[test]
    fn cosine_and_correlation_ignore_each_rows_scale(rows in cloud(3..=12, 3..=9)) {
        let changed = |shift: f64| Mat::from_fn(rows.nrows(), rows.ncols(), |i, j| (rows[(i, j)] + shift) * (i + 1) as f64);
        let cosines = Similarity::cosine(rows.as_ref())?;
        assert_close(Similarity::cosine(changed(0.0).as_ref())?.dissimilarities(), cosines.dissimilarities(), 1e-12);
        let correlations = Similarity::correlation(rows.as_ref())?;
        assert_close(Similarity::correlation(changed(5.0).as_ref())?.dissimilarities(), correlations.dissimilarities(), 1e-12);
    }

    #[test]
    fn rank_correlations_ignore_monotone_changes(a in cloud(10..=10, 2..=6), b in cloud(10..=10, 2..=6)) {
        let (a, b) = (Similarity::euclidean(a.as_ref())?, Similarity::euclidean(b.as_ref())?);
        let distances = a.to_matrix();
        let cubed = Similarity::from_dissimilarities(Mat::from_fn(10, 10, |i, j| distances[(i, j)].powi(3)).as_ref())?;
        for &correlation in &CORRELATIONS[1..] {
            prop_assert_eq!(cubed.rsa(&b, correlation)?.value(), a.rsa(&b, correlation)?.value());
        }
    }

    #[test]
    fn svcca_of_everything_ignores_any_invertible_map(a in cloud(30..=30, 4..=4), b in cloud(30..=30, 2..=6)) {
        let mixed = &a * (draw_noise(4, 4, 2) + Mat::<f64>::identity(4, 4) * 4.0);
        assert_close(&[svcca(mixed.as_ref(), b.as_ref(), 1.0)?], &[svcca(a.as_ref(), b.as_ref(), 1.0)?], 1e-9);
    }

    #[test]
    fn procrustes_distance_obeys_the_triangle_inequality(clouds in prop::array::uniform3(cloud(9..=9, 1..=12))) {
        let distance = |i: usize, j: usize| procrustes_distance(clouds[i].as_ref(), clouds[j].as_ref());
        prop_assert!(distance(0, 2)? <= distance(0, 1)? + distance(1, 2)? + 1e-9);
    }

    #[test]
    fn reordering_equals_recomputing(a in cloud(23..=23, 2..=9), b in cloud(23..=23, 2..=9), order in shuffled(23)) {
        let moved = select_rows(b.as_ref(), &order)?;
        let [sim_a, sim_b, sim_moved] = [&a, &b, &moved].map(|rows| Similarity::euclidean(rows.as_ref()).unwrap());
        for correlation in CORRELATIONS {
            let fast = sim_a.rsa(&sim_b, correlation)?.reordered(&order)?;
            assert_close(&[fast], &[sim_a.rsa(&sim_moved, correlation)?.value()], 1e-12);
        }
        // With nothing to remove, partial RSA is RSA.
        let fast = sim_a.partial_rsa(&sim_b, &[], Correlation::Spearman)?.reordered(&order)?;
        assert_close(&[fast], &[sim_a.rsa(&sim_moved, Correlation::Spearman)?.value()], 1e-12);
        let fast = sim_a.mutual_knn(&sim_b, 4)?.reordered(&order)?;
        assert_close(&[fast], &[sim_a.mutual_knn(&sim_moved, 4)?.value()], 1e-12);
        for estimator in [Estimator::Debiased, Estimator::Biased] {
            let cka = |b: &Mat<f64>| Cka::new(a.as_ref(), b.as_ref(), Kernel::Linear, estimator);
            assert_close(&[cka(&b)?.reordered(&order)?], &[cka(&moved)?.value()], 1e-12);
        }
    }

    #[test]
    fn no_group_is_on_both_sides_of_a_split(groups in prop::collection::vec(0..8u8, 30..80), seed in 0..99u64) {
        let labels: Vec<bool> = (0..groups.len()).map(|item| item % 3 == 0).collect();
        let folds = Folds::by_group(&labels, &groups, 3, seed)?;
        for split in folds.splits().iter().chain([&Split::by_group(&groups, 0.3, seed)?]) {
            prop_assert_eq!(split.fit.len() + split.held_out.len(), groups.len());
            prop_assert!(!split.fit.is_empty() && !split.held_out.is_empty());
            prop_assert!(split.fit.iter().all(|&a| split.held_out.iter().all(|&b| groups[a] != groups[b])));
        }
        let mut held_out: Vec<usize> = folds.splits().iter().flat_map(|split| split.held_out.clone()).collect();
        held_out.sort_unstable();
        prop_assert_eq!(held_out, Vec::from_iter(0..groups.len()));
    }
}

#[test]
fn any_number_of_items_is_reordered_as_its_rows_would_be() -> Result<()> {
    for items in [4, 5, 6, 8, 9, 250] {
        let (a, b) = (draw_noise(items, 5, 1), draw_noise(items, 5, 2));
        let order = Vec::from_iter((0..items).map(|item| (item * 7 + 1) % items));
        let plainly = Cka::linear(a.as_ref(), select_rows(b.as_ref(), &order)?.as_ref())?.value();
        assert_close(&[Cka::linear(a.as_ref(), b.as_ref())?.reordered(&order)?], &[plainly], 1e-12);
    }
    Ok(())
}

#[test]
fn blocked_products_equal_plain_loops() -> Result<()> {
    let (a, b) = (draw_noise(600, 7, 1), draw_noise(600, 7, 1) + draw_noise(600, 7, 2));
    let cosine = |i: usize, rows: &Mat<f64>, j: usize| {
        a.row(i) * rows.row(j).transpose() / a.row(i).norm_l2() / rows.row(j).norm_l2()
    };
    let plain: Vec<f64> = (0..600)
        .flat_map(|i| (i + 1..600).map(move |j| (i, j)))
        .map(|(i, j)| 1.0 - cosine(i, &a, j))
        .collect();
    assert_close(Similarity::cosine(a.as_ref())?.dissimilarities(), &plain, 1e-12);
    let rank = |i| (0..600).filter(|&j| cosine(i, &b, j) >= cosine(i, &b, i)).count();
    assert_eq!(
        Retrieval::cosine(a.as_ref(), b.as_ref())?.ranks,
        (0..600).map(rank).collect::<Vec<_>>()
    );
    Ok(())
}

#[test]
fn spearman_favours_ties_and_rho_a_does_not() -> Result<()> {
    let of_pairs = |values: [f64; 3]| {
        Similarity::from_dissimilarities(
            Mat::from_fn(3, 3, |i, j| if i == j { 0.0 } else { values[i + j - 1] }).as_ref(),
        )
    };
    let (tied, untied) = (of_pairs([1.0, 1.0, 2.0])?, of_pairs([1.0, 2.0, 3.0])?);
    let found = [
        tied.rsa(&untied, Correlation::Spearman)?.value(),
        tied.rsa(&untied, Correlation::RhoA)?.value(),
    ];
    // Breaking the tie each way gives 1 and 0.5.
    assert_close(&found, &[0.75_f64.sqrt(), 0.75], 1e-12);
    Ok(())
}

#[test]
fn only_debiased_cka_is_near_zero_on_wide_noise() -> Result<()> {
    let (a, b) = (draw_noise(32, 512, 1), draw_noise(32, 512, 2));
    assert!(Cka::new(a.as_ref(), b.as_ref(), Kernel::Linear, Estimator::Biased)?.value() > 0.9);
    assert!(Cka::linear(a.as_ref(), b.as_ref())?.value().abs() < 0.15);
    Ok(())
}

#[test]
fn kmeans_finds_planted_clusters() -> Result<()> {
    let rows = draw_noise(90, 5, 3)
        + Mat::from_fn(90, 5, |i, j| if i % 3 == j { 8.0 } else { 1e6 * f64::from(j == 4) });
    let labels = KMeans::new(3, 5).fit(rows.as_ref())?.labels;
    assert!((0..90).all(|i| (0..3).all(|j| (labels[i] == labels[j]) == (i % 3 == j))));
    Ok(())
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let (a, b) = (draw_noise(530, 280, 1), draw_noise(530, 300, 2));
    let everything = || -> Result<Vec<f64>> {
        let labels: Vec<bool> = b.col(0).iter().map(|&value| value > 0.0).collect();
        let translator = Alignment::default().fit(a.as_ref(), b.as_ref())?;
        let rsa = Similarity::cosine(a.as_ref())?
            .rsa(&Similarity::euclidean(b.as_ref())?, Correlation::Spearman)?;
        let probe = ProbeTraining::logistic().fit(a.as_ref(), &labels)?;
        let singles = [rsa.value(), probe.bias(), KMeans::new(4, 1).fit(a.as_ref())?.inertia];
        Ok([flatten_matrix(translator.map_points(a.as_ref())?.as_ref()), singles.into()].concat())
    };
    let on = |threads| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap()
            .install(everything)
            .unwrap()
    };
    assert!(on(1) == on(5));
}

#[test]
fn results_survive_serde() -> Result<()> {
    let rows = draw_noise(12, 3, 1);
    let labels: Vec<bool> = (0..12).map(|item| item % 2 == 0).collect();
    let training = ProbeTraining::lda();
    let results = (
        training.fit(rows.as_ref(), &labels)?,
        training.cross_validate(rows.as_ref(), &labels, &Folds::random(&labels, 3, 0)?)?,
        Retrieval::cosine(rows.as_ref(), rows.as_ref())?,
        KMeans::new(2, 0).fit(rows.as_ref())?,
        Pca::fit(rows.as_ref(), None)?.spectrum().clone(),
    );
    assert_eq!(results, serde_json::from_str(&serde_json::to_string(&results).unwrap()).unwrap());
    Ok(())
}
