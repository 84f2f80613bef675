//! Agreement on each item's nearest neighbours.

use std::fmt;

use rayon::prelude::*;

use super::Similarity;
use crate::{Result, check};

/// The mean share of an item's `k` nearest neighbours that two geometries have in common.
///
/// With ties for `k`-th place, it is the average over all ways to break them on each side, so the
/// order of the rows never decides the result.
///
/// ```
/// use conceptology_geometry::Similarity;
///
/// let a = Similarity::from_covariate(&[0.0, 1.0, 10.0, 11.0])?;
/// let b = Similarity::from_covariate(&[5.0, 4.0, -3.0, -5.0])?;
/// let overlap = a.mutual_knn(&b, 1)?;
/// assert_eq!((overlap.value(), overlap.reordered(&[0, 2, 1, 3])?), (1.0, 0.0));
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MutualKnn {
    k: usize,
    first: Vec<Neighbourhood>,
    second: Vec<Neighbourhood>,
}

/// Items in ascending order, each with its chance of being among the nearest `k`.
type Neighbourhood = Vec<(usize, f64)>;

impl Similarity {
    /// Compares each item's `k` nearest neighbours here and in `other`.
    ///
    /// # Errors
    /// If the numbers of items differ, `k` is 0, or there are not more than `k` items.
    pub fn mutual_knn(&self, other: &Self, k: usize) -> Result<MutualKnn> {
        self.check_same_items(other)?;
        check::at_least("neighbours", k, 1)?;
        check::at_least("items for this many neighbours", self.items(), k.saturating_add(1))?;
        Ok(MutualKnn { k, first: self.neighbourhoods(k), second: other.neighbourhoods(k) })
    }

    pub(super) fn neighbourhoods(&self, k: usize) -> Vec<Neighbourhood> {
        let neighbourhood = |item| {
            let distance =
                |other| if other == item { f64::INFINITY } else { self.pairs.get(item, other) };
            let distances: Vec<f64> = (0..self.items()).map(distance).collect();
            let last = *distances.clone().select_nth_unstable_by(k - 1, f64::total_cmp).1;
            let (surely, reach) = (last - self.rounding.at(last), last + self.rounding.at(last));
            let near: Vec<usize> =
                (0..self.items()).filter(|&other| distances[other] <= reach).collect();
            let sure = near.iter().filter(|&&other| distances[other] < surely).count();
            let if_tied = (k - sure) as f64 / (near.len() - sure) as f64;
            near.into_iter()
                .map(|other| (other, if distances[other] < surely { 1.0 } else { if_tied }))
                .collect()
        };
        (0..self.items()).into_par_iter().map(neighbourhood).collect()
    }
}

impl MutualKnn {
    /// The overlap, from 0 to 1. Chance is `k / (items - 1)`.
    pub fn value(&self) -> f64 {
        self.overlap(|item| item)
    }

    /// The overlap with item `i` of the first geometry paired to item `order[i]` of the second.
    ///
    /// # Errors
    /// If `order` is not a permutation of the items.
    pub fn reordered(&self, order: &[usize]) -> Result<f64> {
        check::permutation(order, self.first.len())?;
        Ok(self.overlap(|item| order[item]))
    }

    fn overlap(&self, partner: impl Fn(usize) -> usize) -> f64 {
        let share = |(item, own): (usize, &Neighbourhood)| {
            let theirs = &self.second[partner(item)];
            let in_theirs = |other| {
                theirs
                    .binary_search_by_key(&partner(other), |entry| entry.0)
                    .map_or(0.0, |at| theirs[at].1)
            };
            own.iter().map(|&(other, chance)| chance * in_theirs(other)).sum::<f64>()
                / self.k as f64
        };
        self.first.iter().enumerate().map(share).sum::<f64>() / self.first.len() as f64
    }
}

impl fmt::Display for MutualKnn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} of the nearest {} neighbours shared", self.value(), self.k)
    }
}
