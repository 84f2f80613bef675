//! RSA, CKA and neighbour overlap with the dependence between rows taken out.
//!
//! Each measure is a sum over pairs of one side's score times the other's. The units are divided
//! into independent blocks, and only pairs from different blocks count. Between unrelated sides,
//! each block's terms are then as likely to have either sign, whatever the block's size.

use faer::Mat;

use super::design::Design;
use super::serial::{choose_order, compute_inverse_norms, compute_trace, whiten_series};
use super::{Dependence, UnitStructure};
use crate::linalg::dot;
use crate::ranks::{Rounding, ranks};
use crate::similarity::representation::{Representation, iterate_pairs};
use crate::similarity::{Similarity, Triangle};
use crate::split::group_indices_by_label;
use crate::{Result, check};

const MAX_PROJECTION_STEPS: usize = 30;
/// Relative to a sum of squares before a step, less than this is rounding error.
const NEGLIGIBLE_SHARE: f64 = 1e-20;

/// RSA, CKA and mutual kNN, in that order, as correlations over the pairs of independent units.
/// From [`Dependence::adjust_measures`].
///
/// Their null is a wild bootstrap, which gives each block of units a random sign. The
/// `conceptology-nulls` crate draws those as `SignFlips`.
#[derive(Clone, Debug)]
pub struct AdjustedMeasures {
    /// For each measure, the sum of its terms for each pair of blocks.
    block_products: [Triangle; 3],
    /// Makes up for the degrees of freedom that centring removes from the draws.
    draw_scale: f64,
}

impl AdjustedMeasures {
    /// The number of signs in a draw.
    pub fn count_blocks(&self) -> usize {
        self.block_products[0].items
    }

    /// The measures, from -1 to 1.
    pub fn compute_values(&self) -> [f64; 3] {
        self.block_products.each_ref().map(|products| products.values.iter().sum())
    }

    /// One draw of the null, with each block's sign, 1 or -1, from `signs`.
    ///
    /// # Errors
    /// If there is not one sign for each block.
    pub fn flip_signs(&self, signs: &[f64]) -> Result<[f64; 3]> {
        check::same("the numbers of blocks and signs", self.count_blocks(), signs.len())?;
        if signs.iter().all(|&sign| sign == signs[0]) {
            return Ok(self.compute_values());
        }
        Ok(self.block_products.each_ref().map(|products| {
            let sum_row =
                |(block, row): (usize, &[f64])| signs[block] * dot(row, &signs[block + 1..]);
            self.draw_scale * products.rows().enumerate().map(sum_row).sum::<f64>()
        }))
    }
}

impl Dependence {
    /// Regresses the covariates out of both sides, whitens a series, and prepares the measures
    /// over the pairs of independent units. Mutual kNN takes up to `neighbour_count` neighbours.
    ///
    /// # Errors
    /// [`Error::TooFew`](crate::Error::TooFew) if the covariates leave too few degrees of freedom.
    /// Also if a side has another number of rows, or `neighbour_count` is 0.
    pub fn adjust_measures(
        &self,
        first: &Representation,
        second: &Representation,
        neighbour_count: usize,
    ) -> Result<AdjustedMeasures> {
        for side in [first, second] {
            check::same("the numbers of paired rows", self.row_count, side.count_items())?;
        }
        check::at_least("neighbours", neighbour_count, 1)?;
        let is_serial = self.structure == UnitStructure::Serial;
        let order = if is_serial { choose_order(self.units.len()) } else { 0 };
        let sample_size = self.count_independent() - order;
        let effect_count = self.design.count_columns();
        check::at_least("independent rows for these covariates", sample_size, effect_count + 6)?;

        let mask = self.build_mask(self.units.len() - order);
        let score_side = |side| {
            let mut kernel = self.compute_residual_kernel(side);
            let mut design = self.design.clone();
            if is_serial {
                (kernel, design) = whiten_series(kernel, &design, order);
            }
            mask.score_pairs(kernel, &design, neighbour_count)
        };
        let (first, second) = (score_side(first), score_side(second));
        let block_products =
            [0, 1, 2].map(|measure| mask.sum_products(&first[measure], &second[measure]));

        let residual_size = (sample_size - effect_count) as f64;
        let constraint_count = (sample_size * if is_serial { 2 } else { 1 }) as f64;
        let free_count = (residual_size * (residual_size + 1.0) / 2.0 - constraint_count).max(1.0);
        let pair_count = (sample_size * (sample_size - 1) / 2) as f64;
        Ok(AdjustedMeasures { block_products, draw_scale: (pair_count / free_count).sqrt() })
    }

    fn build_mask(&self, size: usize) -> PairMask {
        let mut blocks = Vec::from_iter(0..size);
        match (self.structure, &self.unit_groups) {
            (UnitStructure::Serial, _) => {
                let block_count = ((1.3 * (size as f64).sqrt()) as usize).clamp(10, 32).min(size);
                blocks.iter_mut().for_each(|unit| *unit = *unit * block_count / size);
            }
            (UnitStructure::Grouped { .. }, Some(groups)) => {
                for (block, units) in group_indices_by_label(groups).into_iter().enumerate() {
                    units.into_iter().for_each(|unit| blocks[unit] = block);
                }
            }
            _ => {}
        }
        PairMask { blocks, is_serial: self.structure == UnitStructure::Serial }
    }
}

/// Which pairs of units are independent.
struct PairMask {
    /// Each unit's block index.
    blocks: Vec<usize>,
    /// In a series, adjacent blocks depend on each other too.
    is_serial: bool,
}

impl PairMask {
    fn includes_pair(&self, (i, j): (usize, usize)) -> bool {
        self.blocks[i].abs_diff(self.blocks[j]) > usize::from(self.is_serial)
    }

    /// Each pair's centred cosine rank, inner product and neighbour indicator, at unit norm.
    fn score_pairs(
        &self,
        kernel: Mat<f64>,
        design: &Design,
        neighbour_count: usize,
    ) -> [Triangle; 3] {
        let size = kernel.nrows();
        let scales = compute_inverse_norms(&kernel);
        let mean_square = compute_trace(&kernel) / size as f64;
        let products = self.project_scores(kernel, design);
        let compute_distance = |i: usize, j: usize| match self.includes_pair((i, j)) {
            true => -products.get(i, j) * scales[i] * scales[j] * mean_square,
            false => f64::MAX,
        };
        let distances = Similarity {
            pairs: Triangle::from_fn(size, compute_distance),
            rounding: Rounding::Absolute(1e-12),
        };

        let mut indicators = Mat::zeros(size, size);
        let neighbourhoods = distances.neighbourhoods(neighbour_count.min(size / 4).max(1));
        for (unit, neighbourhood) in neighbourhoods.into_iter().enumerate() {
            for (neighbour, weight) in neighbourhood {
                indicators[(unit, neighbour)] += weight;
                indicators[(neighbour, unit)] += weight;
            }
        }
        let neighbours = self.project_scores(indicators, design);

        let values = ranks(&distances.pairs.values, distances.rounding);
        drop(distances);
        let rank_matrix = Triangle { items: size, values }.to_square();
        [self.project_scores(rank_matrix, design), products, neighbours]
    }

    /// Projects `scores` onto the matrices that are zero at excluded pairs, are orthogonal to the
    /// design and, in a series, have mean zero at each lag. Under those constraints the sides'
    /// scores are uncorrelated in expectation. With only a mean to remove, this is U-centring.
    fn project_scores(&self, mut scores: Mat<f64>, design: &Design) -> Triangle {
        let size = scores.nrows();
        self.zero_excluded_pairs(&mut scores);
        let original_squares = scores.squared_norm_l2();
        // Alternating projections converge to the projection on the constraints' intersection.
        for _ in 0..MAX_PROJECTION_STEPS {
            self.subtract_means(&mut scores);
            scores = design.residualise(scores);
            if self.zero_excluded_pairs(&mut scores) <= 1e-8 * scores.squared_norm_l2() {
                break;
            }
        }
        let squares = scores.squared_norm_l2();
        let scale = if squares > NEGLIGIBLE_SHARE * original_squares {
            (2.0 / squares).sqrt()
        } else {
            0.0
        };
        Triangle::from_fn(size, |i, j| scale * scores[(j, i)])
    }

    /// Returns the sum of squares that was removed.
    fn zero_excluded_pairs(&self, scores: &mut Mat<f64>) -> f64 {
        let mut removed = 0.0;
        for column in 0..scores.ncols() {
            for (row, score) in scores.col_as_slice_mut(column).iter_mut().enumerate() {
                if !self.includes_pair((row, column)) {
                    removed += *score * *score;
                    *score = 0.0;
                }
            }
        }
        removed
    }

    /// Subtracts the mean of the included pairs: at each lag in a series, and otherwise overall.
    fn subtract_means(&self, scores: &mut Mat<f64>) {
        let size = scores.nrows();
        let get_stratum = |i: usize, j: usize| if self.is_serial { i.abs_diff(j) } else { 0 };
        let (mut means, mut counts) = (vec![0.0; size], vec![0.0; size]);
        for (i, j) in iterate_pairs(size).filter(|&pair| self.includes_pair(pair)) {
            means[get_stratum(i, j)] += scores[(i, j)];
            counts[get_stratum(i, j)] += 1.0;
        }
        means.iter_mut().zip(counts).for_each(|(mean, count)| *mean /= f64::max(count, 1.0));
        for column in 0..size {
            for (row, score) in scores.col_as_slice_mut(column).iter_mut().enumerate() {
                if self.includes_pair((row, column)) {
                    *score -= means[get_stratum(row, column)];
                }
            }
        }
    }

    fn sum_products(&self, first: &Triangle, second: &Triangle) -> Triangle {
        let block_count = self.blocks.iter().max().map_or(0, |last| last + 1);
        let mut sums = Triangle::from_fn(block_count, |_, _| 0.0);
        let mut rows = sums.rows_mut();
        let products = first.values.iter().zip(&second.values).map(|(a, b)| a * b);
        for ((i, j), product) in iterate_pairs(self.blocks.len()).zip(products) {
            let (lower, upper) =
                (self.blocks[i].min(self.blocks[j]), self.blocks[i].max(self.blocks[j]));
            if lower < upper {
                rows[lower][upper - lower - 1] += product;
            }
        }
        sums
    }
}
