//! False-positive rates and power of `compare`, on seeded simulations.

use super::simulation::{DEPENDENT_ROW_MODELS, RowModel, Sample, count_alike};

const CATEGORIES: [RowModel; 2] =
    [RowModel::Categories { is_sorted: true }, RowModel::Categories { is_sorted: false }];

#[test]
fn unrelated_sides_with_dependent_rows_are_rarely_alike() {
    let mut total = 0;
    for (row_model, first_seed) in DEPENDENT_ROW_MODELS.into_iter().zip((0..).step_by(20)) {
        let narrow_count = count_alike(row_model, (60, 6), 0.0, first_seed..first_seed + 10);
        let count =
            narrow_count + count_alike(row_model, (60, 80), 0.0, first_seed + 10..first_seed + 20);
        // At a rate of 0.05, more than 4 in 20 has a probability of 0.003.
        assert!(count <= 4, "{row_model:?}: {count} false positives in 20");
        total += count;
    }
    // And more than 21 in 280 has a probability of 0.025.
    assert!(total <= 21, "{total} false positives in 280");
}

#[test]
fn unrelated_series_with_negative_autocorrelation_are_rarely_alike() {
    let count = count_alike(RowModel::Autoregressive(-0.5), (120, 32), 0.0, 0..20);
    assert!(count <= 4, "{count} false positives in 20");
}

#[test]
fn a_real_relation_is_found_in_dependent_rows() {
    for row_model in DEPENDENT_ROW_MODELS {
        assert_eq!(count_alike(row_model, (80, 20), 1.0, 0..3), 3, "{row_model:?}");
    }
}

#[test]
fn shared_categories_are_a_real_relation() {
    for row_model in CATEGORIES {
        assert_eq!(count_alike(row_model, (80, 30), 0.0, 0..5), 5, "{row_model:?}");
    }
}

#[test]
fn independent_rows_keep_the_plain_permutation_test() {
    for (width, relation) in [(2, 0.0), (2, 1.0), (10, 3.0), (100, 0.3)] {
        let is_unchanged = |&seed: &u64| {
            let dependence = Sample::draw(RowModel::Independent, (50, width), relation, seed)
                .compare(seed)
                .dependence;
            dependence.is_exchangeable() && dependence.get_units().len() == 50
        };
        assert!((0..10).filter(is_unchanged).count() >= 9, "width {width}, relation {relation}");
    }
}

#[test]
fn distinct_items_are_not_merged_with_one_another_because_each_repeats() {
    for (deviation, width) in [(0.0, 4), (0.0, 8), (0.0, 64), (0.02, 8), (0.2, 64)] {
        let has_exact_units = |&seed: &u64| {
            let sample = Sample::draw(RowModel::AdjacentRepeats(deviation), (80, width), 0.0, seed);
            let expected = (0..20).map(|item| Vec::from_iter(4 * item..4 * item + 4));
            sample.compare(seed).dependence.get_units() == Vec::from_iter(expected)
        };
        let count = (0..10).filter(has_exact_units).count();
        assert!(count >= 9, "{count} of 10 at deviation {deviation} and width {width}");
    }
}

#[test]
fn neighbours_in_a_series_are_not_repeats() {
    for (coefficient, seed) in [(0.6, 0), (0.8, 1), (0.9, 2), (1.0, 3)] {
        let sample = Sample::draw(RowModel::Autoregressive(coefficient), (300, 32), 0.0, seed);
        assert_eq!(sample.compare(seed).dependence.get_units().len(), 300, "AR({coefficient})");
    }
}

/// Prints the manual's table: false positives, and then detections at a relation of 0.5.
#[test]
#[ignore = "takes minutes"]
fn measure_error_rates() {
    let others = [RowModel::Autoregressive(-0.5), RowModel::Independent];
    let scenarios = DEPENDENT_ROW_MODELS.into_iter().chain(others).chain(CATEGORIES);
    for (row_model, first_seed) in scenarios.zip((2_000_000..).step_by(1000)) {
        let count_runs = |shape, relation, run_count| {
            format!(
                "{}/{run_count}",
                count_alike(row_model, shape, relation, first_seed..first_seed + run_count)
            )
        };
        let false_positives = [((40, 8), 100), ((100, 3), 100), ((100, 128), 100), ((400, 32), 20)]
            .map(|(shape, run_count)| count_runs(shape, 0.0, run_count));
        println!(
            "{row_model:?} | {} | {}",
            false_positives.join(" | "),
            count_runs((100, 32), 0.5, 20)
        );
    }
}
