//! Awkward input gives the right value or a typed error: never a NaN, and never a panic.

use conceptology_geometry::faer::{Mat, MatRef, mat};
use conceptology_geometry::*;

use crate::{assert_close, draw_noise, flatten_matrix};

type Rows<'a> = MatRef<'a, f64>;
type Operation = Box<dyn Fn(Rows<'_>, Rows<'_>) -> Result<Vec<f64>>>;

fn alternating(rows: Rows<'_>) -> Vec<bool> {
    (0..rows.nrows()).map(|item| item % 2 == 0).collect()
}

/// Every public computation, as a function of a matrix under test and a clean partner. None of
/// the results depends on the first matrix's overall scale.
fn operations() -> Vec<(String, Operation)> {
    let mut all: Vec<(String, Operation)> = Vec::new();
    let mut add = |name: String, operation: Operation| all.push((name, operation));
    let measures = [
        Similarity::cosine,
        Similarity::centred_cosine,
        Similarity::correlation,
        Similarity::euclidean,
    ];
    for (index, measure) in measures.into_iter().enumerate() {
        for correlation in [
            Correlation::Pearson,
            Correlation::Spearman,
            Correlation::RhoA,
            Correlation::KendallTauA,
        ] {
            add(
                format!("rsa {index} {correlation:?}"),
                Box::new(move |a, b| {
                    let group = [measure(a)?, measure(b)?];
                    let (rsa, ceiling) = (
                        group[0].rsa(&group[1], correlation)?,
                        GroupCeiling::new(&group, correlation)?,
                    );
                    let whole = SplitHalf::new(&group[0], &group[1], correlation)?.whole;
                    Ok(vec![
                        rsa.value(),
                        rsa.reordered(&Vec::from_iter((0..a.nrows()).rev()))?,
                        ceiling.lower,
                        whole,
                    ])
                }),
            );
        }
        add(
            format!("partial {index}"),
            Box::new(move |a, b| {
                let nuisance = Similarity::from_covariate(&flatten_matrix(b.subcols(0, 1)))?;
                Ok(vec![
                    measure(a)?
                        .partial_rsa(&measure(b)?, &[&nuisance], Correlation::Pearson)?
                        .value(),
                ])
            }),
        );
        add(
            format!("neighbours {index}"),
            Box::new(move |a, b| {
                Ok(vec![
                    measure(a)?.mutual_knn(&measure(b)?, 1)?.value(),
                    measure(a)?.silhouette(&alternating(a))?,
                ])
            }),
        );
    }
    for kernel in [Kernel::Linear, Kernel::Rbf { bandwidth: 1.0 }] {
        for estimator in [Estimator::Debiased, Estimator::Biased] {
            add(
                format!("{kernel:?} {estimator:?}"),
                Box::new(move |a, b| Ok(vec![Cka::new(a, b, kernel, estimator)?.value()])),
            );
        }
    }
    for alignment in [
        Alignment::default(),
        Alignment::raw(),
        Alignment::ridge(),
        Alignment::raw().completed_from(0),
    ] {
        add(
            format!("{alignment:?}"),
            Box::new(move |a, b| {
                let (map, probe) = (alignment.fit(a, b)?, Probe::new(vec![1.0; b.ncols()], 0.5)?);
                let mut values = flatten_matrix(map.map_points(a)?.as_ref());
                values.extend(map.reverse().map_probe(&probe)?.scores(a)?);
                values.push(map.reverse().span_audit(b.row(0))?.determined_energy);
                Ok(values)
            }),
        );
        add(
            format!("moments {alignment:?}"),
            Box::new(move |a, b| {
                let mut moments = Moments::new(a.ncols(), b.ncols());
                moments.add(a, b)?;
                Ok(flatten_matrix(alignment.fit_moments(&moments)?.map_points(a)?.as_ref()))
            }),
        );
    }
    for training in [
        ProbeTraining::logistic(),
        ProbeTraining::lda(),
        ProbeTraining::lda().unscaled(),
        ProbeTraining::mean_difference(),
    ] {
        add(
            format!("{training:?}"),
            Box::new(move |a, _| {
                let labels = alternating(a);
                Ok(vec![training.fit(a, &labels)?.evaluate(a, &labels)?.auroc])
            }),
        );
    }
    let singles: [(&str, Operation); 8] = [
        (
            "subspaces",
            Box::new(|a, b| Ok(vec![svcca(a, b, 0.99)?, procrustes_distance(a, b)?.powi(2)])),
        ),
        (
            "shared",
            Box::new(|a, b| Ok(vec![Alignment::default().fit_shared(&[a, b])?.agreement()])),
        ),
        (
            "retrieval",
            Box::new(|a, _| {
                Ok(vec![Retrieval::cosine(a, a.reverse_cols())?.mean_reciprocal_rank()])
            }),
        ),
        (
            "clusters",
            Box::new(|a, _| {
                Ok(KMeans::new(2, 0)
                    .restarts(1)
                    .fit(a)?
                    .labels
                    .iter()
                    .map(|&label| label as f64)
                    .collect())
            }),
        ),
        ("dominant", Box::new(|a, _| Ok(vec![dominant_dimensions(a, 1)?[0].share]))),
        (
            "spectrum",
            Box::new(|a, b| {
                let pca = Pca::fit(a, Some(1))?;
                Ok(vec![
                    pca.spectrum().participation_ratio(),
                    pca.correlations(a, &flatten_matrix(b.subcols(0, 1)))?[0].abs(),
                ])
            }),
        ),
        (
            "concept score",
            Box::new(|a, _| {
                Ok(vec![
                    Parallel::new([("x", a.to_owned()), ("y", a.reverse_cols().to_owned())])?
                        .concept_score()?,
                ])
            }),
        ),
        (
            "validation",
            Box::new(|a, _| {
                let labels = alternating(a);
                Ok(vec![
                    ProbeTraining::logistic()
                        .cross_validate(a, &labels, &Folds::random(&labels, 2, 0)?)?
                        .score
                        .auroc,
                ])
            }),
        ),
    ];
    singles.into_iter().for_each(|(name, operation)| add(name.into(), operation));
    all
}

fn edited(rows: usize, columns: usize, edit: impl Fn(usize, usize, f64) -> f64) -> Mat<f64> {
    let clean = draw_noise(rows, columns, 1);
    Mat::from_fn(rows, columns, |i, j| edit(i, j, clean[(i, j)]))
}

#[test]
fn nan_and_infinity_are_refused_with_their_position() {
    for bad in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1e200] {
        let a = edited(12, 4, |i, j, value| if (i, j) == (7, 2) { bad } else { value });
        for (name, operation) in operations() {
            let result = operation(a.as_ref(), draw_noise(12, 5, 2).as_ref());
            assert!(
                matches!(result, Err(Error::BadEntry { row: 7, column: 2, .. })),
                "{name}: {result:?}"
            );
        }
    }
}

#[test]
fn degenerate_input_never_gives_nan() {
    type Edit = fn(usize, usize, f64) -> f64;
    let edits: [Edit; 9] = [
        |_, _, value| value,
        |_, _, _| 0.0,
        |_, _, _| 0.1,
        |_, j, value| if j == 0 { 0.1 } else { value },
        |i, _, value| if i == 0 { 0.0 } else { value },
        |i, j, _| ((i % 2) * (j + 1)) as f64,
        |i, j, _| f64::from(i == j),
        |_, j, value| value * if j == 0 { 1e10 } else { 1e-10 },
        |_, _, value| value * 1e-200,
    ];
    let operations = operations();
    for (rows, columns) in [0, 1, 2, 3, 4, 12]
        .into_iter()
        .flat_map(|rows| [0, 1, 4, 15].map(|columns| (rows, columns)))
    {
        for (edit, (name, operation)) in
            edits.iter().flat_map(|edit| operations.iter().map(move |each| (edit, each)))
        {
            let a = edited(rows, columns, edit);
            let values = operation(a.as_ref(), draw_noise(rows, 5, 2).as_ref()).unwrap_or_default();
            assert!(
                values.iter().all(|value| value.is_finite()),
                "{name} on {a:?} gave {values:?}"
            );
        }
    }
}

#[test]
fn tiny_and_huge_scales_give_the_same_values() {
    for (columns, scale) in [(4, 1e-10), (4, 1e10), (15, 1e-10), (15, 1e10)] {
        let (a, b) = (draw_noise(12, columns, 1), draw_noise(12, 5, 2));
        for (name, operation) in operations() {
            println!("{name}, {columns} columns, scale {scale}");
            let expected = operation(a.as_ref(), b.as_ref()).unwrap();
            assert_close(&operation((&a * scale).as_ref(), b.as_ref()).unwrap(), &expected, 1e-7);
        }
    }
}

#[test]
fn a_constant_column_changes_nothing_that_centres() -> Result<()> {
    let (a, b) = (draw_noise(12, 4, 1), draw_noise(12, 5, 2));
    let padded = edited(12, 5, |_, j, value| if j == 4 { 0.1 } else { value });
    let values = |a: Rows<'_>| -> Result<Vec<f64>> {
        let mut values =
            flatten_matrix(Alignment::default().fit(a, b.as_ref())?.map_points(a)?.as_ref());
        values.extend(ProbeTraining::logistic().fit(a, &alternating(a))?.scores(a)?);
        values.extend(Similarity::centred_cosine(a)?.dissimilarities());
        values.extend([Cka::linear(a, b.as_ref())?.value(), svcca(a, b.as_ref(), 0.99)?]);
        Ok(values)
    };
    assert_close(&values(padded.as_ref())?, &values(a.as_ref())?, 1e-9);
    Ok(())
}

#[test]
fn duplicate_rows_are_at_distance_zero_and_tie_in_retrieval() -> Result<()> {
    let rows = select_rows((draw_noise(3, 40, 1) * 1e5).as_ref(), &[0, 0, 1, 2])?;
    assert_eq!(Similarity::euclidean(rows.as_ref())?.dissimilarities()[0], 0.0);
    assert_eq!(Retrieval::cosine(rows.as_ref(), rows.as_ref())?.ranks, [2, 2, 1, 1]);
    assert_eq!(Alignment::default().fit(rows.as_ref(), rows.as_ref())?.rank(), 2);
    Ok(())
}

#[test]
fn errors_name_their_cause() {
    let (a, zero_row) = (draw_noise(6, 3, 1), mat![[1.0, 2.0], [0.0, 0.0], [2.0, 1.0]]);
    let similarity = Similarity::cosine(a.as_ref()).unwrap();
    let rsa = similarity.rsa(&similarity, Correlation::Spearman).unwrap();
    let equidistant = Similarity::euclidean(Mat::<f64>::identity(6, 6).as_ref()).unwrap();
    let translator = Alignment::default().fit(a.as_ref(), a.as_ref()).unwrap();
    let messages = [
        (Similarity::cosine(zero_row.as_ref()).err(), "row 1 has no direction"),
        (
            Similarity::from_dissimilarities(draw_noise(3, 3, 1).as_ref()).err(),
            "not symmetric at row 1, column 0",
        ),
        (Similarity::cosine(draw_noise(40_000, 1, 1).as_ref()).err(), "40000 items are too many"),
        (
            similarity.rsa(&equidistant, Correlation::Spearman).err(),
            "no variation in the dissimilarities",
        ),
        (
            similarity.partial_rsa(&similarity, &[&similarity], Correlation::Pearson).err(),
            "once the nuisances are removed",
        ),
        (rsa.reordered(&[0, 1, 2, 3, 4, 4]).err(), "item 4 twice"),
        (rsa.reordered(&[0, 1, 2, 3, 4, 9]).err(), "index 9 is out of range"),
        (
            Alignment::default().fit(a.as_ref(), zero_row.as_ref()).err(),
            "paired rows differ: 6 and 3",
        ),
        (Alignment::raw().rank(0).fit(a.as_ref(), a.as_ref()).err(), "too few components"),
        (
            Alignment::ridge_with_penalty(-1.0).fit(a.as_ref(), a.as_ref()).err(),
            "the penalty is -1",
        ),
        (translator.map_points(zero_row.as_ref()).err(), "widths differ: 3 and 2"),
        (translator.with_rotation(a.as_ref()).err(), "rows differ: 3 and 6"),
        (ProbeTraining::lda().fit(a.as_ref(), &[true; 6]).err(), "too few negative items"),
        (
            KMeans::new(3, 0).fit(mat![[1.0], [1.0], [2.0]].as_ref()).err(),
            "too few distinct rows: found 2",
        ),
    ];
    for (error, expected) in messages {
        let message = error.expect(expected).to_string();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn one_huge_value_does_not_blur_the_rest() -> Result<()> {
    // The last row is the farthest from all others either way, so no rank should move.
    let far = |distance| edited(200, 1, move |i, _, value| if i == 199 { distance } else { value });

    let rest = |distance| Similarity::euclidean(far(distance).as_ref());
    assert!(rest(100.0)?.rsa(&rest(1e10)?, Correlation::Spearman)?.value() > 0.9999);

    let rows = mat![[0.0], [0.1], [1.0], [1.1], [1e10]];
    assert_eq!(
        KMeans::fit_from(rows.as_ref(), mat![[0.0], [1.1], [1e10]].as_ref())?.labels,
        [0, 0, 1, 1, 2]
    );
    Ok(())
}

#[test]
fn an_unscaled_probe_finds_a_small_column_beside_a_huge_one_or_says_why_not() -> Result<()> {
    let rows = |width| {
        edited(
            40,
            width,
            |i, j, value| if j == 0 { value * 1e10 } else { value + (i % 2) as f64 * 4.0 },
        )
    };
    let (tall, wide, training) = (rows(2), rows(50), ProbeTraining::logistic().unscaled());
    let labels = alternating(tall.as_ref());
    assert_eq!(
        training.fit(tall.as_ref(), &labels)?.evaluate(tall.as_ref(), &labels)?.accuracy,
        1.0
    );
    assert!(training.fit(wide.as_ref(), &labels).unwrap_err().to_string().contains("standardise"));
    Ok(())
}

#[test]
fn ties_are_worth_chance_and_rounding_makes_no_order() -> Result<()> {
    let constant = Similarity::from_covariate(&[3.0; 11])?;
    assert_close(&[constant.mutual_knn(&constant, 2)?.value()], &[0.2], 1e-12);
    let (tenths, units) = (
        Similarity::from_covariate(&[0.1, 0.2, 0.3, 0.4])?,
        Similarity::from_covariate(&[1.0, 2.0, 3.0, 4.0])?,
    );
    assert_close(&[tenths.rsa(&units, Correlation::Spearman)?.value()], &[1.0], 1e-12);
    let ratings = mat![[f64::NAN, 2.0, 7.0], [2.0, f64::NAN, 5.0], [7.0, 5.0, f64::NAN]];
    assert_eq!(Similarity::from_similarities(ratings.as_ref())?.dissimilarities(), [5.0, 0.0, 2.0]);
    Ok(())
}
