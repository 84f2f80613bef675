//! Each null keeps what it says that it keeps.

use conceptology_nulls::faer::{Mat, mat};
use conceptology_nulls::strategies::{gaussian_cloud, order, rotation};
use conceptology_nulls::*;
use proptest::prelude::*;

use crate::{build_proptest_config, gaussian, rng};

/// The column means in the first row, and the covariance below.
fn moments(rows: &Mat<f64>) -> Mat<f64> {
    let count = rows.nrows() as f64;
    let mean = Mat::from_fn(1, rows.ncols(), |_, column| rows.col(column).sum() / count);
    let centred = Mat::from_fn(rows.nrows(), rows.ncols(), |i, j| rows[(i, j)] - mean[(0, j)]);
    faer::concat![[mean], [centred.transpose() * &centred / (count - 1.0)]]
}

fn relative_error(found: &Mat<f64>, expected: &Mat<f64>) -> f64 {
    (found - expected).norm_max() / expected.norm_max().max(f64::MIN_POSITIVE)
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn an_anisotropy_draw_has_the_same_mean_and_covariance(rows in gaussian_cloud(3..=90, 1..=90), power in -10..=10) {
        let rows = rows * 10_f64.powi(power);
        let draw = Anisotropy::new(rows.as_ref())?.draw(&mut rng(0));
        prop_assert!(relative_error(&moments(&draw), &moments(&rows)) < 1e-10);
        prop_assert!(relative_error(&draw, &rows) > 1e-3);
    }

    #[test]
    fn a_column_shuffle_keeps_each_columns_values(rows in gaussian_cloud(12..=30, 1..=5)) {
        let draw = ColumnShuffle::new(rows.as_ref())?.draw(&mut rng(0));
        prop_assert_ne!(&draw, &rows);
        prop_assert!((0..rows.ncols()).all(|j| sorted(draw.col_as_slice(j)) == sorted(rows.col_as_slice(j))));
    }

    #[test]
    fn rotation_nulls_give_rotations(fitted in rotation(2..=70)) {
        let narrow = fitted.subrows(0, 2);
        let draws = [
            RowShuffle::new(fitted.as_ref())?.draw(&mut rng(0)),
            RandomRotation::new(fitted.as_ref())?.draw(&mut rng(0)),
            RandomRotation::new(narrow)?.draw(&mut rng(0)),
            RandomRotation::new(narrow.transpose())?.draw(&mut rng(0)).transpose().to_owned(),
        ];
        for draw in draws {
            prop_assert_eq!(draw.ncols(), fitted.ncols());
            prop_assert!(relative_error(&(&draw * draw.transpose()), &Mat::identity(draw.nrows(), draw.nrows())) < 1e-12);
        }
    }

    #[test]
    fn items_stay_near_their_own_value(ranks in order(12..=200), size in 2..12usize) {
        let values: Vec<f64> = ranks.iter().map(|&rank| rank as f64).collect();
        let draw = Permutation::within_nearest(&values, size)?.draw(&mut rng(0));
        let drawn: Vec<f64> = draw.iter().map(|&item| values[item]).collect();
        prop_assert!(drawn.iter().zip(&values).all(|(a, b)| (a - b).abs() < size as f64));
        prop_assert_eq!(sorted(&drawn), sorted(&values));
    }
}

#[test]
fn gaussian_draws_have_the_same_mean_and_covariance_on_average() -> Result<()> {
    for (count, width) in [(30, 4), (5, 12)] {
        let rows = gaussian(count, width, &mut rng(1)) * gaussian(width, width, &mut rng(2))
            + Mat::from_fn(count, width, |_, _| 9.0);
        let (null, rng) = (MatchedGaussian::new(rows.as_ref())?, &mut rng(3));
        let sum =
            (0..5000).fold(Mat::zeros(width + 1, width), |sum, _| sum + moments(&null.draw(rng)));
        assert!(relative_error(&(sum / 5000.0), &moments(&rows)) < 0.04);
    }
    Ok(())
}

#[test]
fn groups_move_whole_and_only_to_groups_of_their_size() -> Result<()> {
    let null = Permutation::by_groups(&["a", "b", "a", "b", "c", "c", "c"])?;
    let mut seen: Vec<_> = (0..40).map(|seed| null.draw(&mut rng(seed))).collect();
    seen.sort();
    seen.dedup();
    assert_eq!(seen, [[0, 1, 2, 3, 4, 5, 6], [1, 0, 3, 2, 4, 5, 6]]);
    Ok(())
}

#[test]
fn random_embeddings_depend_on_the_token_and_the_seed_alone() -> Result<()> {
    let rows = RandomEmbeddings::new(2000, 1).pool(&[&[3], &[8], &[3, 8, 8, 3]])?;
    assert!(((rows.row(0) + rows.row(1)) / 2.0 - rows.row(2)).norm_max() < 1e-12);
    assert_eq!(RandomEmbeddings::new(2000, 1).pool(&[&[8]])?.row(0), rows.row(1));
    let other_seed = RandomEmbeddings::new(2000, 2).pool(&[&[3]])?;
    assert!((other_seed.row(0) * rows.row(0).transpose() / 2000.0).abs() < 0.1);
    Ok(())
}

#[test]
fn degenerate_clouds_keep_their_moments() -> Result<()> {
    let constant_column = Mat::from_fn(9, 3, |i, j| if j == 0 { 0.1 } else { (i * j) as f64 });
    let duplicates = Mat::from_fn(9, 3, |i, j| ((i % 2) * j) as f64);
    for rows in
        [constant_column, duplicates, Mat::zeros(9, 3), Mat::zeros(2, 5), mat![[1.0], [2.0]]]
    {
        let draw = Anisotropy::new(rows.as_ref())?.draw(&mut rng(0));
        assert!(
            draw.is_all_finite() && relative_error(&moments(&draw), &moments(&rows)) < 1e-12,
            "{rows:?}"
        );
        assert!(MatchedGaussian::new(rows.as_ref())?.draw(&mut rng(0)).is_all_finite());
    }
    Ok(())
}

#[test]
fn errors_name_their_cause() {
    let (nan, one_row) = (mat![[1.0, 2.0], [3.0, f64::NAN]], mat![[1.0, 2.0]]);
    let messages = [
        (Anisotropy::new(nan.as_ref()).err(), "row 1, column 1 is NaN"),
        (MatchedGaussian::new(one_row.as_ref()).err(), "too few rows"),
        (ColumnShuffle::new(one_row.as_ref()).err(), "too few rows"),
        (RowShuffle::new(nan.as_ref()).err(), "is NaN"),
        (RandomRotation::new(Mat::zeros(0, 0).as_ref()).err(), "too few rows"),
        (Permutation::within(&[1, 2, 3]).err(), "alone in their stratum"),
        (Permutation::by_groups(&[1, 2, 3, 3, 3]).err(), "share their size with no other"),
        (Permutation::within_nearest(&[1.0, f64::INFINITY], 2).err(), "is inf"),
        (Permutation::within_nearest(&[1.0, 2.0], 0).err(), "too few items"),
        (RandomEmbeddings::new(4, 0).pool(&[&[]]).err(), "too few tokens"),
        (wilcoxon(&[1.0], &[1.0, 2.0]).err(), "differ in number: 1 and 2"),
        (wilcoxon(&[f64::NAN], &[1.0]).err(), "is NaN"),
        (mcnemar(&[], &[]).err(), "too few pairs"),
        (Interval::wilson(3, 2, 0.95).err(), "successes is 3"),
        (Interval::clopper_pearson(1, 2, 95.0).err(), "level is 95"),
        (Bootstrap::new(1).interval(&Trials::new(9, 0), 0.95, |_| 0.0).err(), "too few items"),
        (holm(&[0.5, f64::NAN]).err(), "a p-value is NaN"),
    ];
    for (error, expected) in messages {
        let message = error.expect(expected).to_string();
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn equal_values_share_one_stratum() -> Result<()> {
    let values: Vec<f64> = (0..30).map(|item| f64::from(item / 15)).collect();
    let null = Permutation::within_nearest(&values, 10)?;
    let mut partners: Vec<usize> = (0..300).map(|seed| null.draw(&mut rng(seed))[14]).collect();
    partners.sort_unstable();
    partners.dedup();
    assert_eq!(partners, Vec::from_iter(0..15));
    Ok(())
}
