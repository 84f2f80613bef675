//! proptest strategies, for testing statistics and nulls of your own.
//!
//! ```
//! use conceptology_nulls::strategies::rotation;
//! use proptest::prelude::*;
//!
//! proptest!(|(matrix in rotation(1..=8))| {
//!     prop_assert!((matrix.col(0).norm_l2() - 1.0).abs() < 1e-12);
//! });
//! ```

use std::ops::RangeInclusive;

use faer::Mat;
use faer::linalg::matmul::matmul;
use faer::{Accum, Par};
use proptest::prelude::{Strategy, any};
use rand::SeedableRng;

use crate::linalg::{draw_gaussian, draw_haar};
use crate::{Null, Permutation, Rng};

/// Independent Gaussian rows with a random mean and a lopsided covariance: a cloud with no
/// clusters, on which a sound test should find none.
pub fn gaussian_cloud(
    rows: RangeInclusive<usize>,
    width: RangeInclusive<usize>,
) -> impl Strategy<Value = Mat<f64>> {
    (rows, width, any::<u64>()).prop_map(|(rows, width, seed)| {
        let rng = &mut Rng::seed_from_u64(seed);
        let (mean, mixing) = (draw_gaussian(1, width, rng), draw_gaussian(width, width, rng));
        let mut cloud = Mat::from_fn(rows, width, |_, column| mean[(0, column)]);
        matmul(&mut cloud, Accum::Add, draw_gaussian(rows, width, rng), mixing, 1.0, Par::Seq);
        cloud
    })
}

/// A uniformly random orthogonal matrix.
pub fn rotation(width: RangeInclusive<usize>) -> impl Strategy<Value = Mat<f64>> {
    (width, any::<u64>())
        .prop_map(|(width, seed)| draw_haar(width, width, &mut Rng::seed_from_u64(seed)))
}

/// A uniformly random order of some items.
pub fn order(items: RangeInclusive<usize>) -> impl Strategy<Value = Vec<usize>> {
    (items, any::<u64>())
        .prop_map(|(items, seed)| Permutation::all(items).draw(&mut Rng::seed_from_u64(seed)))
}
