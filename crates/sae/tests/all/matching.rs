//! Blocked matching against plain loops.

use std::convert::Infallible;
use std::sync::Mutex;

use conceptology_sae::faer::{Mat, mat};
use conceptology_sae::{Codes, Dictionary, Matches, Matching, Sae};
use proptest::prelude::*;
use serde_json::json;

use crate::{
    assert_close, assert_error_contains, build_proptest_config, dictionary, draw_noise, fixture,
    flatten_matrix, plain_cosines, run_on_threads, write_saelens,
};

/// Each list has the right scores, and each of its pairs really has that score.
#[track_caller]
fn assert_ranks_like(matches: &Matches, all: &[Vec<f64>], top: usize) {
    let transposed: Vec<Vec<f64>> =
        (0..all[0].len()).map(|j| all.iter().map(|row| row[j]).collect()).collect();
    for (neighbours, all) in [(matches.forward(), all), (matches.backward(), &transposed)] {
        assert_eq!(neighbours.scores().len(), all.len());
        for (feature, row) in all.iter().enumerate() {
            let mut best = row.clone();
            best.sort_by(|a, b| b.total_cmp(a));
            best.truncate(top);
            let pairs = neighbours.of(feature);
            let reported: Vec<f64> = pairs.iter().map(|pair| pair.score).collect();
            let actual: Vec<f64> = pairs.iter().map(|pair| row[pair.target]).collect();
            assert_close(&reported, &best, 1e-6, "reported scores");
            assert_close(&actual, &best, 1e-6, "the partners' scores");
        }
    }
}

#[track_caller]
fn assert_equals_plain_loop(a: &Mat<f32>, b: &Mat<f32>, top: usize) {
    let matches = Matching::new().top(top).cosine(&dictionary(a), &dictionary(b)).unwrap();
    assert_ranks_like(&matches, &plain_cosines(a, b), top);
}

#[test]
fn many_blocks_equal_a_plain_loop() {
    // Narrow rows are estimated in f32, and wide ones in bytes.
    for (width, top) in [(17, 3), (70, 1), (131, 40)] {
        assert_equals_plain_loop(&draw_noise(1100, width, 1), &draw_noise(2000, width, 2), top);
    }
}

#[test]
fn rows_that_bytes_cannot_tell_apart_are_still_ranked_exactly() {
    // One dimension dominates, as in real residual streams, so rounding loses most of the rest.
    let [a, b] = [(600, 3), (3000, 4)].map(|(count, seed)| {
        let rows = draw_noise(count, 96, seed);
        Mat::from_fn(count, 96, |i, j| if j == 5 { 150.0 } else { rows[(i, j)] })
    });
    assert_equals_plain_loop(&a, &b, 2);
}

proptest! {
    #![proptest_config(build_proptest_config(48))]

    #[test]
    fn any_shape_equals_a_plain_loop(
        (a, b, width, top, seed) in (1..40_usize, 1..40_usize, 1..150_usize, 1..50_usize, 0..99_u64),
    ) {
        assert_equals_plain_loop(&draw_noise(a, width, seed), &draw_noise(b, width, seed + 1), top);
    }
}

#[test]
fn a_permuted_rotated_copy_is_fully_recovered() {
    let (count, width) = (2500, 80);
    let source = dictionary(&draw_noise(count, width, 5));
    // A product of reflections, which is dense and orthogonal.
    let mirrors = draw_noise(width, width, 6);
    let rotation = mirrors.row_iter().fold(Mat::<f64>::identity(width, width), |so_far, mirror| {
        let normal = Mat::from_fn(1, width, |_, j| f64::from(mirror[j]));
        &so_far - &so_far * normal.transpose() * &normal * (2.0 / normal.squared_norm_l2())
    });
    let map_index = |feature: usize| feature * 7 % count;
    let mut copy = Mat::zeros(count, width);
    for (i, row) in source.directions().row_iter().enumerate() {
        for j in 0..width {
            let value: f64 = (0..width).map(|at| f64::from(row[at]) * rotation[(at, j)]).sum();
            copy[(map_index(i), j)] = value as f32 * (1 + i % 9) as f32;
        }
    }
    let target = dictionary(&copy);

    let matching = Matching::new();
    assert!(matching.cosine(&source, &target).unwrap().forward().scores().largest() < 0.7);
    let mapped = source.mapped(|block| Ok::<_, Infallible>(block * &rotation)).unwrap();
    let mutual = matching.cosine(&mapped, &target).unwrap().mutual();
    assert_eq!(mutual.len(), count);
    assert!(
        mutual.iter().all(|pair| pair.target == map_index(pair.source) && pair.score > 0.99999)
    );
    assert_eq!(matching.one_to_one(&mapped, &target).unwrap(), mutual);
}

#[test]
fn ties_and_threads_change_nothing() {
    let distinct = draw_noise(700, 64, 7);
    let thrice = dictionary(&Mat::from_fn(2100, 64, |i, j| distinct[(i % 700, j)]));
    let run = |threads| {
        run_on_threads(threads, || Matching::new().top(2).cosine(&thrice, &thrice).unwrap())
    };
    let matches = run(1);
    assert_eq!(matches, run(5));
    for side in [matches.forward(), matches.backward()] {
        let partners = |i| side.of(i).iter().map(|pair| pair.target).collect::<Vec<_>>();
        assert!((0..2100).all(|i| partners(i) == [i % 700, i % 700 + 700]));
    }
    assert_eq!(matches.mutual().len(), 700);
}

#[test]
fn a_feature_without_a_direction_scores_zero() {
    let mut rows = draw_noise(3, 64, 8);
    rows.row_mut(0).fill(0.0);
    let matches = Matching::new().cosine(&dictionary(&rows), &dictionary(&rows)).unwrap();
    assert_close(&matches.forward().scores(), &[0.0, 1.0, 1.0], 1e-6, "scores");
    assert_eq!(matches.mutual().len(), 2);
}

#[test]
fn progress_rises_to_the_total() {
    let (seen, rows) = (Mutex::new(Vec::new()), dictionary(&draw_noise(1500, 4, 0)));
    let note = |done, total| seen.lock().unwrap().push((done, total));
    Matching::new().progress(note).cosine(&rows, &rows).unwrap();
    let seen = seen.into_inner().unwrap();
    assert!(seen.len() > 1 && seen.is_sorted() && seen.last() == Some(&(1500, 1500)));
}

/// More features than one block holds, of which the first is dead.
fn wide_sae(features: usize, k: usize) -> (Sae, Mat<f32>) {
    let mut encoder = draw_noise(8, features, 9);
    encoder.col_mut(0).fill(0.0);
    let weights: Vec<f32> =
        flatten_matrix(encoder.as_ref()).into_iter().map(|value| value as f32).collect();
    let directory = write_saelens(
        json!({"architecture": "topk", "k": k, "d_in": 8, "d_sae": features}),
        &[
            ("W_enc", &[8, features], &weights),
            ("W_dec", &[features, 8], &weights),
            ("b_enc", &[features], &vec![0.0; features]),
            ("b_dec", &[8], &[0.0; 8]),
        ],
    );
    (Sae::load(directory).unwrap(), encoder)
}

#[test]
fn blocked_encoding_equals_a_plain_loop() {
    let ((sae, encoder), rows) = (wide_sae(2100, 5), draw_noise(211, 8, 10));
    let codes = sae.encode(rows.as_ref()).unwrap();
    for row in 0..rows.nrows() {
        let value = |feature| (0..8).map(|j| rows[(row, j)] * encoder[(j, feature)]).sum::<f32>();
        let mut order: Vec<usize> = (0..2100).collect();
        order.sort_by(|&a, &b| value(b).total_cmp(&value(a)));
        order[..5].sort();
        assert_eq!(codes.row(row).map(|(feature, _)| feature).collect::<Vec<_>>(), order[..5]);
    }
}

#[test]
fn activation_correlation_equals_a_plain_loop() {
    let rows = draw_noise(300, 8, 11);
    let saes = [wide_sae(1100, 60).0, Sae::load(fixture("saelens/jumprelu")).unwrap()];
    let [a, b] = saes.map(|sae| sae.encode(rows.as_ref()).unwrap());
    // Pearson's correlation is the cosine between centred columns.
    let centred = |codes: &Codes| {
        let dense = codes.to_dense();
        let means: Vec<f32> =
            dense.col_iter().map(|column| column.iter().sum::<f32>() / 300.0).collect();
        Mat::from_fn(dense.ncols(), 300, |feature, row| dense[(row, feature)] - means[feature])
    };
    let run =
        |threads| run_on_threads(threads, || Matching::new().top(3).correlation(&a, &b).unwrap());
    assert_ranks_like(&run(1), &plain_cosines(&centred(&a), &centred(&b)), 3);
    assert_eq!(run(1), run(3));
    assert_error_contains(Matching::new().correlation(&a, &Codes::empty(4)), "300 and 0");
}

#[test]
fn bad_input_is_named() {
    let (a, b) = (dictionary(&draw_noise(4, 3, 0)), dictionary(&draw_noise(4, 5, 0)));
    assert_error_contains(Matching::new().cosine(&a, &b), "widths differ: 3 and 5");
    assert_error_contains(Matching::new().one_to_one(&a, &b), "widths differ: 3 and 5");
    assert_error_contains(Matching::new().top(0).cosine(&a, &a), "too few matches");
    assert_error_contains(Dictionary::new(mat![[1.0, f32::NAN]].as_ref()), "row 0, column 1");
    assert_error_contains(Dictionary::new(Mat::zeros(0, 3).as_ref()), "too few features");
    assert_error_contains(Dictionary::from_row_major(vec![1.0; 7], 3), "a multiple of the width");
    assert_error_contains(Dictionary::from_row_major(vec![1.0; 7], 0), "too few columns");
    assert_error_contains(Dictionary::random(usize::MAX, 8, 0), "at most 2^34");
    assert_error_contains(a.select(&[4]), "feature index 4 is out of range");
    assert_error_contains(a.mapped(|_| Err("wrong model")), "wrong model");
    assert_error_contains(a.mapped(|_| Ok::<_, Infallible>(Mat::zeros(2, 3))), "4 and 2");
    assert_error_contains(a.mapped(|_| Ok::<_, Infallible>(Mat::full(4, 2, f64::NAN))), "NaN");
}
