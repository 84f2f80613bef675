//! The best one-to-one matching, without the full matrix.
//!
//! It is solved on a few candidate pairs for each row. That gives a price for every row, and the
//! matching is the best over all pairs if no cosine exceeds its two rows' prices. A scan finds the
//! pairs that do; they become candidates, and it is solved again.

use rayon::prelude::*;

use super::hungarian::Solution;
use super::matches::Pair;
use super::progress::ProgressCallback;
use super::scan::{Objective, Scan};
use crate::rows::Rows;
use crate::simd::dot;
use crate::top_k::Entry;

/// New candidates for each row of either side, in each pass.
const CANDIDATES: usize = 16;
/// A surplus this small is rounding.
const TOLERANCE: f64 = 1e-6;

/// `source` has no more rows than `target`.
pub(super) fn solve(source: &Rows, target: &Rows, report: ProgressCallback<'_>) -> Vec<Pair> {
    let scan = Scan::new(source, target);
    let edge = |i: usize, j: usize| Entry::new(j, dot(&source[i], &target[j]));
    // Pairing equal indices is always possible, so there is always a complete matching.
    let mut edges: Vec<Vec<Entry>> = (0..source.len()).map(|i| vec![edge(i, i)]).collect();
    let mut solution: Option<Solution> = None;
    loop {
        let prices = solution.as_ref().map(|solution| {
            [&solution.source_prices, &solution.target_prices]
                .map(|prices| prices.iter().map(|&price| price as f32).collect::<Vec<_>>())
        });
        let objective =
            prices.as_ref().map_or(Objective::Cosine, |[source_prices, target_prices]| {
                Objective::Surplus { source_prices, target_prices }
            });
        let partners = by_source(scan.run(objective, CANDIDATES, report));

        let extend = |(i, (edges, partners)): (usize, (&mut Vec<Entry>, Vec<usize>))| {
            let mut improvable = false;
            for j in partners {
                if let Err(at) = edges.binary_search_by_key(&j, |edge| edge.index()) {
                    edges.insert(at, edge(i, j));
                    let surplus = solution.as_ref().map(|known| known.surplus(i, edges[at]));
                    improvable |= surplus.is_some_and(|surplus| surplus > TOLERANCE);
                }
            }
            improvable
        };
        let rows = edges.par_iter_mut().zip(partners).enumerate();
        let improvable = rows.map(extend).reduce(|| false, |a, b| a | b);
        if let Some(best) = solution.filter(|_| !improvable) {
            let chosen = best.target_of.into_iter().enumerate();
            return chosen.map(|(i, j)| Pair::new(i, edge(i, j))).collect();
        }
        solution = Some(Solution::of(&edges, target.len()));
    }
}

/// For each source row, the target rows that it chose or that chose it.
fn by_source([forward, backward]: [Vec<Vec<Entry>>; 2]) -> Vec<Vec<usize>> {
    let indices = |entries: Vec<Entry>| entries.into_iter().map(Entry::index).collect();
    let mut partners: Vec<Vec<usize>> = forward.into_iter().map(indices).collect();
    for (j, entries) in backward.into_iter().enumerate() {
        entries.into_iter().for_each(|entry| partners[entry.index()].push(j));
    }
    partners
}
