//! Against scipy, scikit-learn and rsatoolbox, by `tests/oracles/make_statistics_fixtures.py`.

use conceptology_geometry::faer::{Mat, MatRef};
use conceptology_geometry::*;
use serde_json::Value;

use crate::{assert_close, flatten_matrix};

const CORRELATIONS: [(&str, Correlation); 4] = [
    ("pearson", Correlation::Pearson),
    ("spearman", Correlation::Spearman),
    ("rho_a", Correlation::RhoA),
    ("tau_a", Correlation::KendallTauA),
];

fn fixture() -> Value {
    serde_json::from_str(include_str!("../fixtures/oracle.json")).unwrap()
}

/// One case with more rows than columns, and one with fewer.
fn cases() -> [(Value, Mat<f64>, Mat<f64>); 2] {
    let all = fixture();
    [0, 1]
        .map(|index| &all["cases"][index])
        .map(|case| (case.clone(), matrix(&case["a"]), matrix(&case["b"])))
}

fn numbers(value: &Value) -> Vec<f64> {
    match value.as_array() {
        Some(items) => items.iter().flat_map(numbers).collect(),
        None => vec![value.as_f64().expect("the fixture has this number")],
    }
}

fn matrix(value: &Value) -> Mat<f64> {
    let (values, rows) = (numbers(value), value.as_array().unwrap().len());
    MatRef::from_row_major_slice(&values, rows, values.len() / rows).to_owned()
}

#[track_caller]
fn matches(found: &[f64], expected: &Value) {
    assert_close(found, &numbers(expected), 1e-9);
}

#[test]
fn dissimilarities_and_rsa() -> Result<()> {
    type Measure = fn(MatRef<'_, f64>) -> Result<Similarity>;
    let measures: [(&str, Measure); 4] = [
        ("cosine", Similarity::cosine),
        ("centred_cosine", Similarity::centred_cosine),
        ("correlation", Similarity::correlation),
        ("euclidean", Similarity::euclidean),
    ];
    for (case, a, b) in cases() {
        for (measure_name, measure) in measures {
            let (a, b) = (measure(a.as_ref())?, measure(b.as_ref())?);
            matches(a.dissimilarities(), &case["similarity"]["dissimilarities"][measure_name]);
            let brought = Similarity::from_dissimilarities(a.to_matrix().as_ref())?;
            let flipped = Similarity::from_similarities((-a.to_matrix()).as_ref())?;
            for (name, correlation) in CORRELATIONS {
                for a in [&a, &brought, &flipped] {
                    matches(
                        &[a.rsa(&b, correlation)?.value()],
                        &case["similarity"]["rsa"][measure_name][name],
                    );
                }
            }
        }
    }
    Ok(())
}

#[test]
fn rsa_with_many_ties() -> Result<()> {
    let case = &fixture()["ties"];
    let [a, b] =
        ["a", "b"].map(|side| Similarity::euclidean(matrix(&case[side]).as_ref()).unwrap());
    for (name, correlation) in CORRELATIONS {
        matches(&[a.rsa(&b, correlation)?.value()], &case["rsa"][name]);
    }
    Ok(())
}

#[test]
fn partial_rsa_and_ceilings() -> Result<()> {
    for (case, a, b) in cases() {
        let expected = &case["similarity"];
        let group = [
            Similarity::euclidean(a.as_ref())?,
            Similarity::euclidean(b.as_ref())?,
            Similarity::cosine(a.as_ref())?,
        ];
        let length = Similarity::from_covariate(&numbers(&case["length"]))?;
        let column = Similarity::from_covariate(a.col_as_slice(0))?;
        for (name, correlation) in &CORRELATIONS[..2] {
            // A repeated nuisance must change nothing.
            let partial =
                group[0].partial_rsa(&group[1], &[&length, &column, &length], *correlation)?;
            matches(&[partial.value()], &expected["partial"][name]);
        }
        let split = SplitHalf::new(&group[0], &group[1], Correlation::Spearman)?;
        matches(&[split.half, split.whole], &expected["split_half"]);
        for (name, correlation) in CORRELATIONS {
            let ceiling = GroupCeiling::new(&group, correlation)?;
            matches(&[ceiling.lower, ceiling.upper], &expected["group_ceiling"][name]);
        }
    }
    Ok(())
}

#[test]
fn cka_neighbours_svcca_and_procrustes_distance() -> Result<()> {
    for (case, a, b) in cases() {
        let (a, b, expected) = (a.as_ref(), b.as_ref(), &case["similarity"]);
        let mut ckas = Vec::new();
        for kernel in [Kernel::Linear, Kernel::Rbf { bandwidth: 0.8 }] {
            for estimator in [Estimator::Debiased, Estimator::Biased] {
                ckas.push(Cka::new(a, b, kernel, estimator)?.value());
            }
        }
        matches(&ckas, &expected["cka"]);
        let neighbours = Similarity::euclidean(a)?.mutual_knn(&Similarity::euclidean(b)?, 3)?;
        matches(&[neighbours.value()], &expected["mutual_knn"]);
        matches(&[svcca(a, b, 0.9)?], &expected["svcca"]);
        matches(&[procrustes_distance(a, b)?], &expected["procrustes_distance"]);
    }
    Ok(())
}

#[test]
fn translators_and_retrieval() -> Result<()> {
    for (case, a, b) in cases() {
        let (expected, fit) = (&case["translator"], numbers(&case["fit"])[0] as usize);
        let ((a_fit, a_rest), (b_fit, b_rest)) = (a.split_at_row(fit), b.split_at_row(fit));
        for (name, alignment) in [
            ("raw", Alignment::raw()),
            ("raw_rank_3", Alignment::raw().rank(3)),
            ("standardised", Alignment::default()),
        ] {
            let translator = alignment.fit(a_fit, b_fit)?;
            matches(
                &flatten_matrix(translator.map_points(a_rest)?.as_ref()),
                &expected[name]["points"],
            );
            let retrieval = translator.retrieval(a_rest, b_rest)?;
            matches(&[retrieval.top(1), retrieval.top(3)], &expected[name]["top"]);
            matches(&[retrieval.mean_reciprocal_rank()], &expected[name]["mrr"]);
        }
        let chosen = Alignment::ridge().fit(a_fit, b_fit)?;
        let given = Alignment::ridge_with_penalty(2.5).fit(a_fit, b_fit)?;
        for (name, translator, rows) in [
            ("ridge_given", given, a_rest),
            ("ridge_reverse", chosen.reverse(), b_rest),
            ("ridge", chosen, a_rest),
        ] {
            matches(&[translator.penalty().unwrap()], &expected[name]["penalty"]);
            matches(
                &flatten_matrix(translator.map_points(rows)?.as_ref()),
                &expected[name]["points"],
            );
        }
        let third = Mat::from_fn(a.nrows(), a.ncols(), |i, j| (a[(i, j)] - 2.0).tanh());
        let space =
            Alignment::raw().rank(3).fit_shared(&[a.as_ref(), b.as_ref(), third.as_ref()])?;
        matches(&[space.agreement()], &case["shared_space"]);
    }
    Ok(())
}

#[test]
fn probes() -> Result<()> {
    for (case, rows, _) in cases() {
        let (rows, expected) = (rows.as_ref(), &case["probe"]);
        let labels: Vec<bool> = serde_json::from_value(case["labels"].clone()).unwrap();
        let logistic = ProbeTraining::logistic_with_penalty(2.0);
        for (name, training) in [
            ("mean_difference", ProbeTraining::mean_difference()),
            ("logistic", logistic.clone()),
            ("lda_given", ProbeTraining::lda_with_shrinkage(0.3)),
            ("lda", ProbeTraining::lda()),
        ] {
            matches(&training.fit(rows, &labels)?.scores(rows)?, &expected[name]);
        }
        let groups: Vec<usize> = (0..labels.len()).map(|item| item % 3).collect();
        let validation =
            logistic.cross_validate(rows, &labels, &Folds::by_group(&labels, &groups, 3, 0)?)?;
        matches(&validation.scores, &expected["held_out"]);
        matches(&[validation.score.accuracy, validation.score.auroc], &expected["held_out_score"]);
        let tied = ProbeScore::new(&numbers(&expected["tied"]), &labels)?;
        matches(&[tied.accuracy, tied.auroc], &expected["tied_score"]);
    }
    Ok(())
}

#[test]
fn spectra_and_clusters() -> Result<()> {
    for (case, rows, _) in cases() {
        let (rows, expected) = (rows.as_ref(), &case["cloud"]);
        let pca = Pca::fit(rows, Some(2))?;
        matches(&pca.spectrum().variances, &expected["variances"]);
        matches(&flatten_matrix(pca.scores(rows)?.as_ref()), &expected["scores"]);
        matches(&[pca.spectrum().participation_ratio()], &expected["participation_ratio"]);
        matches(
            &pca.correlations(rows, &numbers(&case["length"]))?,
            &expected["length_correlations"],
        );
        let dominant = dominant_dimensions(rows, 1)?[0];
        matches(&[dominant.dimension as f64, dominant.share], &expected["dominant"]);

        let clustering = KMeans::fit_from(rows, rows.subrows(0, 3))?;
        matches(
            &clustering.labels.iter().map(|&label| label as f64).collect::<Vec<_>>(),
            &expected["clusters"],
        );
        matches(&clustering.centres.concat(), &expected["centres"]);
        matches(&[clustering.inertia], &expected["inertia"]);
        matches(
            &[Similarity::euclidean(rows)?.silhouette(&clustering.labels)?],
            &expected["silhouette"],
        );
        assert!(KMeans::new(3, 0).fit(rows)?.inertia <= clustering.inertia * 1.05);
    }
    Ok(())
}
