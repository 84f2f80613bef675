//! proptest strategies, for testing measures and maps of your own.
//!
//! ```
//! use conceptology_geometry::{procrustes_distance, strategies::planted_rotation};
//! use proptest::prelude::*;
//!
//! proptest!(|(planted in planted_rotation(10..=20, 2..=5))| {
//!     prop_assert!(procrustes_distance(planted.source.as_ref(), planted.target.as_ref())? < 1e-6);
//! });
//! ```

use std::ops::RangeInclusive;

use faer::{Mat, MatRef};
use proptest::prelude::{Strategy, any};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::Standardiser;
use crate::linalg::{Svd, centre_columns, create_rng, draw_gaussian, map_entries, matmul};

/// Two clouds with a known map between them: `target = source * map + shift`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Planted {
    /// The first cloud.
    pub source: Mat<f64>,
    /// The second cloud.
    pub target: Mat<f64>,
    /// The linear part of the map, which takes source directions to target directions.
    pub map: Mat<f64>,
}

/// Gaussian rows, with a random mean and scale for each column.
pub fn cloud(
    rows: RangeInclusive<usize>,
    width: RangeInclusive<usize>,
) -> impl Strategy<Value = Mat<f64>> {
    sized(rows, width, draw_cloud)
}

/// A cloud, and a copy that is rotated and moved.
pub fn planted_rotation(
    rows: RangeInclusive<usize>,
    width: RangeInclusive<usize>,
) -> impl Strategy<Value = Planted> {
    sized(rows, width, |rows, width, rng| {
        plant(draw_cloud(rows, width, rng), draw_rotation(width, rng), rng)
    })
}

/// A cloud, and a copy whose columns are scaled, rotated, scaled again and moved. The rotation is
/// between the standardised clouds, so [`Alignment::default`](crate::Alignment::default) recovers
/// the map exactly. There are always more rows than columns.
pub fn planted_scaled_rotation(
    rows: RangeInclusive<usize>,
    width: RangeInclusive<usize>,
) -> impl Strategy<Value = Planted> {
    sized(rows, width, |rows, width, rng| {
        // Uncorrelated columns of one variance stay standardised under any rotation.
        let white =
            polar(centre_columns(draw_gaussian(rows.max(width + 1), width, rng).as_ref()).as_ref());
        let source = stretch(white.as_ref(), rng);
        let scales = Standardiser::fit_unchecked(source.as_ref(), true).scale;
        let (rotation, new_scales) = (draw_rotation(width, rng), draw_scales(width, rng));
        plant(
            source,
            map_entries(rotation.as_ref(), |i, j, value| value / scales[i] * new_scales[j]),
            rng,
        )
    })
}

fn sized<T: std::fmt::Debug>(
    rows: RangeInclusive<usize>,
    width: RangeInclusive<usize>,
    draw: fn(usize, usize, &mut ChaCha8Rng) -> T,
) -> impl Strategy<Value = T> {
    (rows, width, any::<u64>())
        .prop_map(move |(rows, width, seed)| draw(rows, width, &mut create_rng(seed)))
}

fn draw_cloud(rows: usize, width: usize, rng: &mut ChaCha8Rng) -> Mat<f64> {
    stretch(draw_gaussian(rows, width, rng).as_ref(), rng)
}

fn stretch(rows: MatRef<'_, f64>, rng: &mut ChaCha8Rng) -> Mat<f64> {
    let (scales, mean) = (draw_scales(rows.ncols(), rng), draw_gaussian(1, rows.ncols(), rng));
    map_entries(rows, |_, column, value| value * scales[column] + mean[(0, column)])
}

fn draw_scales(width: usize, rng: &mut ChaCha8Rng) -> Vec<f64> {
    (0..width).map(|_| rng.random_range(-1.5..1.5_f64).exp()).collect()
}

fn draw_rotation(width: usize, rng: &mut ChaCha8Rng) -> Mat<f64> {
    polar(draw_gaussian(width, width, rng).as_ref())
}

fn polar(matrix: MatRef<'_, f64>) -> Mat<f64> {
    Svd::of(matrix).expect("a Gaussian matrix has an SVD").rotation()
}

fn plant(source: Mat<f64>, linear: Mat<f64>, rng: &mut ChaCha8Rng) -> Planted {
    let shift = draw_gaussian(1, linear.ncols(), rng);
    let target = map_entries(matmul(source.as_ref(), linear.as_ref()).as_ref(), |_, j, value| {
        value + shift[(0, j)]
    });
    Planted { source, target, map: linear }
}
