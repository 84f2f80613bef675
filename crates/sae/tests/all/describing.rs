//! Fineness, coherence and the random null.

use conceptology_sae::faer::{Mat, MatRef};
use conceptology_sae::{Dictionary, Matching};

use crate::{
    assert_close, assert_error_contains, dictionary, draw_noise, oracle_list, oracle_matrix,
    plain_cosines,
};

#[test]
fn fineness_its_correlation_and_its_bins_match_numpy_and_scipy() {
    let [source, target] = ["source", "target"].map(|name| dictionary(&oracle_matrix(name)));
    // Three rows that span only a plane.
    let coarse = oracle_list("coarse");
    let fineness = source.fineness(MatRef::from_row_major_slice(&coarse, 3, 6)).unwrap();
    assert_eq!(fineness.rank(), 2);
    assert_close(fineness.values(), &oracle_list("fineness"), 1e-6, "fineness");

    let transfer = Matching::new().cosine(&source, &target).unwrap().forward().scores();
    let correlation = fineness.correlation(&transfer).unwrap();
    assert_close(&[correlation], &oracle_list("fineness_correlation"), 1e-5, "correlation");
    let bins = fineness.bins(&transfer, 5).unwrap();
    let medians: Vec<f64> = bins.iter().map(|bin| bin.median_transfer).collect();
    assert_close(&medians, &oracle_list("bin_medians"), 1e-6, "medians");
    assert_eq!(
        fineness.bins(&transfer, 7).unwrap().iter().map(|bin| bin.features).sum::<usize>(),
        150
    );

    assert_error_contains(fineness.correlation(&[0.1; 150]), "no variation in transfer");
    assert_error_contains(fineness.correlation(&[0.1; 3]), "150 and 3");
    assert_error_contains(fineness.bins(&transfer, 151), "too few features");
    assert_error_contains(fineness.bins(&transfer, 0), "too few bins");
    assert_error_contains(source.fineness(Mat::identity(6, 6).as_ref()), "rank is 6");
    assert_error_contains(source.fineness(Mat::zeros(2, 6).as_ref()), "rank is 0");
    assert_error_contains(source.fineness(Mat::ones(2, 5).as_ref()), "6 and 5");
}

#[test]
fn coherence_equals_a_plain_loop() {
    for width in [9, 66] {
        let rows = draw_noise(2000, width, 3);
        let nearest = |(i, row): (usize, Vec<f64>)| {
            (0..row.len()).filter(|&j| j != i).map(|j| row[j].abs()).fold(0.0, f64::max)
        };
        let expected: Vec<f64> =
            plain_cosines(&rows, &rows).into_iter().enumerate().map(nearest).collect();
        assert_close(&dictionary(&rows).coherence().unwrap(), &expected, 1e-6, "coherence");
    }
    assert_error_contains(dictionary(&draw_noise(1, 4, 0)).coherence(), "too few features");
}

#[test]
fn random_directions_match_as_theory_says() {
    // In three dimensions a cosine is uniform, so the best of 9 has a mean of 1 - 2/10.
    let target = |seed| Dictionary::random(9, 3, seed).unwrap();
    let source = Dictionary::random(50, 3, 0).unwrap();
    let mean =
        |seed| Matching::new().cosine(&source, &target(seed)).unwrap().forward().scores().mean();
    assert_close(&[(1..=400).map(mean).sum::<f64>() / 400.0], &[0.8], 0.01, "mean");
}
