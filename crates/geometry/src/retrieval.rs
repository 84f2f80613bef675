//! Finding each item's counterpart among many.

use std::fmt;

use faer::{Col, Mat, MatRef, unzip, zip};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::linalg::{BLOCK, compute_inverse_row_norms, matmul, matmul_into, normalise_rows};
use crate::{Result, check, select_rows};

/// Where each query's true counterpart ranks among all the candidates.
///
/// ```
/// use conceptology_geometry::{Retrieval, faer::mat};
///
/// let queries = mat![[1.0, 0.1], [1.0, 0.2]];
/// let candidates = mat![[1.0, 0.0], [0.0, 1.0]];
/// let retrieval = Retrieval::cosine(queries.as_ref(), candidates.as_ref())?;
/// assert_eq!(retrieval.ranks, [1, 2]);
/// assert_eq!((retrieval.top(1), retrieval.mean_reciprocal_rank()), (0.5, 0.75));
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retrieval {
    /// For each query, the rank of its counterpart, from 1. A tie counts against the query.
    pub ranks: Vec<usize>,
    /// The number of candidates.
    pub candidates: usize,
}

impl Retrieval {
    /// Ranks by cosine. Query `i` belongs with candidate `i`; further candidates are distractors.
    /// Memory grows with the number of rows, not its square.
    ///
    /// # Errors
    /// If there are no queries or too few candidates, the widths differ, or a row is zero or not finite.
    pub fn cosine(queries: MatRef<'_, f64>, candidates: MatRef<'_, f64>) -> Result<Self> {
        check::matrix(queries, 1)?;
        check::at_least("candidates", candidates.nrows(), queries.nrows())?;
        check::of_width(candidates, queries.ncols())?;
        let (queries, candidates) = (normalise_rows(queries)?, normalise_rows(candidates)?);
        let rank_block = |(block, queries): (usize, MatRef<'_, f64>)| {
            let mut cosines = Mat::zeros(candidates.nrows(), queries.nrows());
            matmul_into(cosines.as_mut(), candidates.as_ref(), queries.transpose());
            (0..queries.nrows()).map(move |query| {
                let cosines = cosines.col_as_slice(query);
                let bar = cosines[block * BLOCK + query] - 1e-13;
                cosines.iter().filter(|&&cosine| cosine >= bar).count()
            })
        };
        let ranks = queries.par_row_chunks(BLOCK).enumerate().flat_map_iter(rank_block).collect();
        Ok(Self { ranks, candidates: candidates.nrows() })
    }

    /// For each query, whether its counterpart is among the best `k`.
    pub fn hits(&self, k: usize) -> Vec<bool> {
        self.ranks.iter().map(|&rank| rank <= k).collect()
    }

    /// The share of queries whose counterpart is among the best `k`.
    pub fn top(&self, k: usize) -> f64 {
        self.ranks.iter().filter(|&&rank| rank <= k).count() as f64 / self.ranks.len() as f64
    }

    /// The mean of `1 / rank`.
    pub fn mean_reciprocal_rank(&self) -> f64 {
        self.ranks.iter().map(|&rank| 1.0 / rank as f64).sum::<f64>() / self.ranks.len() as f64
    }

    /// The top-1 rate of guessing.
    pub fn chance(&self) -> f64 {
        1.0 / self.candidates as f64
    }
}

/// [`Retrieval::top`] for candidates of unit length; `None` if it hangs on two cosines within
/// `margin` of each other, or a query is zero. A query is dropped as soon as `k` others beat its
/// counterpart, which under a null takes only a few candidates.
pub(crate) fn compute_top_share_if_certain(
    queries: MatRef<'_, f64>,
    candidates: MatRef<'_, f64>,
    k: usize,
    margin: f64,
) -> Option<f64> {
    #[derive(Default)]
    struct Running {
        query: usize,
        clear_rivals: usize,
        /// These include the clear ones, and the counterpart itself.
        possible_rivals: usize,
    }
    let (count, scales) = (queries.nrows(), compute_inverse_row_norms(queries).ok()?);
    let mut own = Col::<f64>::zeros(count);
    for (queries, candidates) in queries.col_iter().zip(candidates.subrows(0, count).col_iter()) {
        zip!(&mut own, queries, candidates).for_each(|unzip!(sum, a, b)| *sum += a * b);
    }
    let mut running =
        Vec::from_iter((0..count).map(|query| Running { query, ..Running::default() }));
    let (mut seen, mut remaining) = (0, None::<Mat<f64>>);
    while seen < candidates.nrows() && !running.is_empty() {
        let step = (3 * seen).clamp(12, 4 * BLOCK).min(candidates.nrows() - seen);
        let rows = remaining.as_ref().map_or(queries, Mat::as_ref);
        let products = matmul(candidates.subrows(seen, step), rows.transpose());
        for (column, entry) in running.iter_mut().enumerate() {
            let (own, margin) = (own[entry.query], margin / scales[entry.query]);
            let above = |bar| {
                products.col_as_slice(column).iter().filter(|&&product| product > bar).count()
            };
            entry.clear_rivals += above(own + margin);
            entry.possible_rivals += above(own - margin);
        }
        running.retain(|entry| entry.clear_rivals < k);
        remaining = Some(
            select_rows(queries, &Vec::from_iter(running.iter().map(|entry| entry.query))).ok()?,
        );
        seen += step;
    }
    running
        .iter()
        .all(|entry| entry.possible_rivals <= k)
        .then(|| running.len() as f64 / count as f64)
}

impl fmt::Display for Retrieval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (top, reciprocal) = (self.top(1), self.mean_reciprocal_rank());
        write!(f, "top-1 {top:.3} among {}, mean reciprocal rank {reciprocal:.3}", self.candidates)
    }
}
