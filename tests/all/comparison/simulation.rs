//! Simulated pairs of matrices whose rows depend on one another.

use conceptology::pipeline::comparison::{Comparison, ComparisonConfig, compare_representations};
use conceptology_geometry::{Representation, RowMetadata};
use conceptology_nulls::Rng;
use conceptology_nulls::rand::seq::SliceRandom;
use conceptology_nulls::rand::{RngExt, SeedableRng};
use faer::Mat;

use crate::draw_noise;

/// How the rows of each side depend on one another.
#[derive(Clone, Copy, Debug)]
pub enum RowModel {
    Independent,
    /// Adjacent clusters of 4 rows, with noise of this deviation.
    AdjacentRepeats(f64),
    /// Scattered clusters of unequal sizes, with noise of this deviation.
    ScatteredRepeats(f64),
    /// An AR(1) series with this coefficient; 1 is a random walk.
    Autoregressive(f64),
    /// A random walk under white noise.
    NoisyWalk,
    /// A moving average of 8 rows.
    Smoothed,
    /// A random walk, in which each row is duplicated.
    RepeatedWalk,
    /// Loose clusters of unequal sizes, given as groups.
    Grouped,
    /// Curved functions of a given covariate, which also sets the noise.
    Covariate,
    /// Four loose categories, which are a real relation even if their centres are unrelated.
    Categories {
        is_sorted: bool,
    },
}

pub struct Sample {
    pub a: Mat<f64>,
    pub b: Mat<f64>,
    pub groups: Option<Vec<usize>>,
    pub covariates: Option<Mat<f64>>,
}

impl Sample {
    /// Draws both sides independently, then adds `relation` times A to B.
    pub fn draw(
        row_model: RowModel,
        (row_count, width): (usize, usize),
        relation: f64,
        seed: u64,
    ) -> Self {
        let mut rng = Rng::seed_from_u64(seed);
        let clusters = draw_clusters(row_model, row_count, &mut rng);
        let lengths = draw_noise(row_count, 1, rng.random());
        let lengths = Mat::from_fn(row_count, 1, |row, _| (3.0 + 0.5 * lengths[(row, 0)]).exp());
        let mut draw_side = || {
            let (mut signal, errors) = (
                draw_noise(row_count + 8, width, rng.random()),
                draw_noise(row_count, width, rng.random()),
            );
            let coefficient = match row_model {
                RowModel::Autoregressive(coefficient) => coefficient,
                RowModel::NoisyWalk | RowModel::RepeatedWalk => 1.0,
                _ => 0.0,
            };
            for row in 1..signal.nrows() {
                (0..width).for_each(|column| {
                    signal[(row, column)] += coefficient * signal[(row - 1, column)]
                });
            }
            Mat::from_fn(row_count, width, |row, column| {
                let (centre, error, length) =
                    (signal[(clusters[row], column)], errors[(row, column)], lengths[(row, 0)]);
                match row_model {
                    RowModel::Independent | RowModel::Autoregressive(_) => {
                        signal[(row + 8, column)]
                    }
                    RowModel::AdjacentRepeats(deviation)
                    | RowModel::ScatteredRepeats(deviation) => centre + deviation * error,
                    RowModel::NoisyWalk => signal[(row, column)] + 2.0 * error,
                    RowModel::Smoothed => (row..row + 8).map(|row| signal[(row, column)]).sum(),
                    RowModel::RepeatedWalk => signal[(row / 2, column)],
                    RowModel::Grouped | RowModel::Categories { .. } => centre + error,
                    RowModel::Covariate => {
                        let effect = 3.0 * length.ln() * signal[(0, column)]
                            + length / 10.0 * signal[(1, column)];
                        effect + error * (20.0 / length).sqrt()
                    }
                }
            })
        };
        let (a, b) = (draw_side(), draw_side());
        Self {
            b: b + relation * &a,
            a,
            groups: matches!(row_model, RowModel::Grouped).then_some(clusters),
            covariates: matches!(row_model, RowModel::Covariate).then_some(lengths),
        }
    }

    pub fn compare(self, seed: u64) -> Comparison {
        let [a, b] = [self.a, self.b].map(|side| Representation::from_features(side).unwrap());
        let metadata = RowMetadata {
            groups: self.groups.as_deref(),
            covariates: self.covariates.as_ref().map(Mat::as_ref),
            alternative_order: None,
        };
        let config = ComparisonConfig { draw_count: 199, seed, available_bytes: None };
        compare_representations(&a, &b, metadata, &config).unwrap()
    }
}

fn draw_clusters(row_model: RowModel, row_count: usize, rng: &mut Rng) -> Vec<usize> {
    let draw_cluster = |row: usize| match row_model {
        RowModel::AdjacentRepeats(_) => row / 4,
        RowModel::Categories { .. } => 4 * row / row_count,
        _ => (rng.random::<f64>().powi(2) * (row_count / 3) as f64) as usize,
    };
    let mut clusters = Vec::from_iter((0..row_count).map(draw_cluster));
    if matches!(row_model, RowModel::Categories { is_sorted: false }) {
        clusters.shuffle(rng);
    }
    clusters
}

/// How many of `seeds` give the verdict that the sides are alike.
pub fn count_alike(
    row_model: RowModel,
    shape: (usize, usize),
    relation: f64,
    seeds: std::ops::Range<u64>,
) -> usize {
    seeds
        .filter(|&seed| {
            Sample::draw(row_model, shape, relation, seed).compare(seed).verdict.is_alike()
        })
        .count()
}

pub const DEPENDENT_ROW_MODELS: [RowModel; 14] = [
    RowModel::AdjacentRepeats(0.0),
    RowModel::AdjacentRepeats(0.3),
    RowModel::AdjacentRepeats(1.0),
    RowModel::ScatteredRepeats(0.0),
    RowModel::ScatteredRepeats(0.05),
    RowModel::ScatteredRepeats(0.3),
    RowModel::Autoregressive(0.3),
    RowModel::Autoregressive(0.8),
    RowModel::Autoregressive(1.0),
    RowModel::NoisyWalk,
    RowModel::Smoothed,
    RowModel::RepeatedWalk,
    RowModel::Grouped,
    RowModel::Covariate,
];
