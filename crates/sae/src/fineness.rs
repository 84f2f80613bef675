//! How much of each feature lies outside a coarse span, and how that bears on its transfer.

use faer::{ColRef, MatRef, Row};
use rayon::prelude::*;

use crate::rows::{Rows, dot_products, split_into_blocks};
use crate::statistics::{mean, median};
use crate::{Dictionary, Error, Result, check, simd};

/// A row that keeps less than this of its length outside the span so far adds nothing to it.
const DEPENDENCE_TOLERANCE: f64 = 1e-6;

/// For each feature, the share of its squared length that lies outside a coarse span: 0 for a
/// feature within it, and 1 for a feature at right angles to it.
///
/// ```
/// use conceptology_sae::{Dictionary, faer::mat};
///
/// let dictionary = Dictionary::new(mat![[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]].as_ref())?;
/// let fineness = dictionary.fineness(mat![[5.0, 0.0]].as_ref())?;
/// assert!((fineness.values()[1] - 0.5).abs() < 1e-6);
///
/// let transfer = [0.9, 0.5, 0.1];
/// assert!(fineness.correlation(&transfer)? < -0.99);
/// assert_eq!(fineness.bins(&transfer, 3)?[0].median_transfer, 0.9);
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Fineness {
    values: Vec<f64>,
    rank: usize,
}

/// Features of similar fineness, from [`Fineness::bins`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bin {
    /// How many there are.
    pub features: usize,
    /// Their median fineness.
    pub median_fineness: f64,
    /// Their median score.
    pub median_transfer: f64,
}

impl Dictionary {
    /// Each feature's fineness against the span of the rows of `coarse`, such as the leading
    /// principal axes of concept centroids. The rows need not be orthogonal or independent.
    ///
    /// # Errors
    /// If the width differs, a value is not finite, or the rows span nothing or the whole space.
    pub fn fineness(&self, coarse: MatRef<'_, f64>) -> Result<Fineness> {
        check::of_width(coarse, self.width())?;
        let basis = orthonormal_basis(coarse);
        let rank = basis.len();
        let expected = "at least 1, and less than the width";
        check::in_range(
            "the span's rank",
            rank as f64,
            (1..self.width()).contains(&rank),
            expected,
        )?;
        let of_block = |range| {
            let mut inside = Vec::new();
            dot_products(&mut inside, self.rows.block(&range), basis.view());
            let outside = |parts: &[f32]| (1.0 - simd::norm(parts).powi(2)).max(0.0);
            inside.chunks_exact(rank).map(outside).collect::<Vec<_>>()
        };
        let values = split_into_blocks(self.features(), 512)
            .into_par_iter()
            .flat_map_iter(of_block)
            .collect();
        Ok(Fineness { values, rank })
    }
}

impl Fineness {
    /// One value for each feature.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The number of dimensions in the coarse span. A random direction's expected fineness is
    /// `1 - rank / width`.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Pearson's correlation with a score for each feature, such as
    /// [`Neighbours::scores`](crate::Neighbours::scores).
    ///
    /// # Errors
    /// If the lengths differ, a score is not finite, or either side is constant.
    pub fn correlation(&self, transfer: &[f64]) -> Result<f64> {
        self.check_scores(transfer)?;
        let standardised = |values: &[f64], what| {
            if values.iter().all(|&value| value == values[0]) {
                return Err(Error::NoVariance { what });
            }
            let centre = mean(values);
            let centred = Row::from_fn(values.len(), |index| values[index] - centre);
            Ok(&centred / centred.norm_l2())
        };
        let (x, y) = (standardised(&self.values, "fineness")?, standardised(transfer, "transfer")?);
        Ok(inner(&x, &y).clamp(-1.0, 1.0))
    }

    /// The features in `count` bins of equal size, from the coarsest to the finest.
    ///
    /// # Errors
    /// If the lengths differ, a score is not finite, or a bin would be empty.
    pub fn bins(&self, transfer: &[f64], count: usize) -> Result<Vec<Bin>> {
        self.check_scores(transfer)?;
        let features = self.values.len();
        check::at_least("bins", count, 1)?;
        check::at_least("features for the bins", features, count)?;
        let mut order: Vec<usize> = (0..features).collect();
        order.sort_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        let bin = |index: usize| {
            let members = &order[index * features / count..(index + 1) * features / count];
            let median_of =
                |all: &[f64]| median(&members.iter().map(|&at| all[at]).collect::<Vec<_>>());
            Bin {
                features: members.len(),
                median_fineness: median_of(&self.values),
                median_transfer: median_of(transfer),
            }
        };
        Ok((0..count).map(bin).collect())
    }

    fn check_scores(&self, transfer: &[f64]) -> Result<()> {
        check::same("the numbers of features and scores", self.values.len(), transfer.len())?;
        check::of_width(ColRef::from_slice(transfer).as_mat(), 1)
    }
}

/// Gram-Schmidt, done twice over so that nearly dependent rows still come out orthogonal.
fn orthonormal_basis(rows: MatRef<'_, f64>) -> Rows {
    let mut basis: Vec<Row<f64>> = Vec::new();
    for row in rows.row_iter() {
        let mut rest = row.to_owned();
        for axis in basis.iter().chain(&basis) {
            rest -= axis * inner(axis, &rest);
        }
        if rest.norm_l2() > DEPENDENCE_TOLERANCE * row.norm_l2() {
            basis.push(&rest / rest.norm_l2());
        }
    }
    let values = basis.iter().flat_map(Row::iter).map(|&value| value as f32).collect();
    Rows { values, width: rows.ncols() }
}

fn inner(a: &Row<f64>, b: &Row<f64>) -> f64 {
    a.iter().zip(b.iter()).map(|(a, b)| a * b).sum()
}
