//! One pass over all pairs of rows, which keeps each row's best partners on both sides.
//!
//! Estimates only rule pairs out. Whatever could be in the top `k` is scored again by one plain dot
//! product, so the result does not depend on the estimates, the blocks or the threads.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;

use super::estimate::{ByteProducts, RoundedTarget, Tile};
use super::progress::{ProgressCallback, ProgressCounter};
use crate::rows::{Rows, split_into_blocks};
use crate::simd::{dot, find_indices_at_threshold, vectorised};
use crate::top_k::{Entry, TopKHeaps};

const SOURCE_BLOCK: usize = 512;
const TARGET_BLOCK: usize = 960;
/// Once more than one pair in this many is scored again, bytes cost more than they save.
const PAIRS_PER_RESCORE: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Objective<'a> {
    Cosine,
    /// The absolute cosine within one dictionary, for each pair of different rows once.
    Coherence,
    /// The cosine less a price for the source row and one for the target row.
    Surplus {
        source_prices: &'a [f32],
        target_prices: &'a [f32],
    },
}

pub(super) struct Scan<'a> {
    source: &'a Rows,
    target: &'a Rows,
    target_blocks: Vec<Range<usize>>,
    bytes: Option<(ByteProducts, Vec<RoundedTarget>)>,
}

impl<'a> Scan<'a> {
    pub fn new(source: &'a Rows, target: &'a Rows) -> Self {
        let target_blocks = split_into_blocks(target.len(), TARGET_BLOCK);
        let bytes = ByteProducts::new_if_faster(source.width).map(|products| {
            let targets = products.targets(target, &target_blocks);
            (products, targets)
        });
        Self { source, target, target_blocks, bytes }
    }

    /// The best `top` partners of each source row, and of each target row.
    pub fn run(
        &self,
        objective: Objective<'_>,
        top: usize,
        report: ProgressCallback<'_>,
    ) -> [Vec<Vec<Entry>>; 2] {
        let create_heaps = |rows: &Range<usize>, partners: &Rows| {
            TopKHeaps::new(rows.len(), top.min(partners.len()), f32::NEG_INFINITY)
        };
        let backward: Vec<_> = self
            .target_blocks
            .iter()
            .map(|block| Mutex::new(create_heaps(block, self.source)))
            .collect();
        let progress = ProgressCounter::new(self.source.len(), report);
        let scan_block = |rows: Range<usize>| {
            let mut forward = create_heaps(&rows, self.target);
            self.scan_block(objective, &rows, &mut forward, &backward);
            progress.advance(rows.len());
            forward.into_ranked()
        };
        let source_blocks = split_into_blocks(self.source.len(), SOURCE_BLOCK).into_par_iter();
        let forward = source_blocks.with_max_len(1).flat_map_iter(scan_block).collect();
        let backward = backward.into_iter().map(|shared| shared.into_inner().expect(UNPOISONED));
        [forward, backward.flat_map(TopKHeaps::into_ranked).collect()]
    }

    fn scan_block(
        &self,
        objective: Objective<'_>,
        rows: &Range<usize>,
        forward: &mut TopKHeaps,
        backward: &[Mutex<TopKHeaps>],
    ) {
        let mut bytes = (self.bytes.as_ref())
            .map(|(products, targets)| (products, products.source(self.source, rows), targets));
        let (mut tile, mut rescored, mut pairs) = (Tile::default(), 0, 0);
        let count = self.target_blocks.len();
        // Each block starts somewhere else, so that threads seldom want the same lock.
        for index in (0..count).map(|step| (step + rows.start / SOURCE_BLOCK) % count) {
            let columns = &self.target_blocks[index];
            if matches!(objective, Objective::Coherence) && columns.end <= rows.start {
                continue;
            }
            match &bytes {
                Some((products, source, targets)) => {
                    products.fill(&mut tile, source, &targets[index]);
                }
                None => tile.fill_from_floats((self.source, rows), (self.target, columns)),
            }
            let mut backward = backward[index].lock().expect(UNPOISONED);
            rescored += self.push_tile(objective, &tile, [rows, columns], [forward, &mut backward]);
            pairs += rows.len() * columns.len();
            // The first tile meets empty heaps, so its rescoring rate is not representative.
            if pairs > SOURCE_BLOCK * TARGET_BLOCK && rescored * PAIRS_PER_RESCORE > pairs {
                bytes = None;
            }
        }
    }

    /// Pushes the pairs that could be in the top `k`, and returns how many there were.
    fn push_tile(
        &self,
        objective: Objective<'_>,
        tile: &Tile,
        [rows, columns]: [&Range<usize>; 2],
        [forward, backward]: [&mut TopKHeaps; 2],
    ) -> usize {
        let (source_prices, target_prices) = objective.prices(rows, columns);
        let is_coherence = matches!(objective, Objective::Coherence);
        let size = |cosine: f32| if is_coherence { cosine.abs() } else { cosine };
        let target_slacks: Vec<f32> =
            tile.target_margins.iter().zip(&target_prices).map(|(m, price)| m - price).collect();
        let (mut bounds, mut thresholds) = (vec![0.0; columns.len()], vec![0.0; columns.len()]);
        let (mut candidates, mut rescored) = (Vec::new(), 0);

        for (row, cosines) in tile.cosines.chunks_exact(columns.len()).enumerate() {
            let (slack, threshold) =
                (tile.source_margins[row] - source_prices[row], forward.thresholds()[row]);
            vectorised(
                #[inline(always)]
                || {
                    for ((bound, &cosine), other) in
                        bounds.iter_mut().zip(cosines).zip(&target_slacks)
                    {
                        *bound = size(cosine) + slack + other;
                    }
                    for (lower, &other) in thresholds.iter_mut().zip(backward.thresholds()) {
                        *lower = if other < threshold { other } else { threshold };
                    }
                    find_indices_at_threshold(&bounds, &thresholds, &mut candidates);
                },
            );
            for column in candidates.drain(..) {
                let (i, j) = (rows.start + row, columns.start + column);
                // The row's threshold may have risen since its pairs were picked.
                let threshold = forward.thresholds()[row].min(backward.thresholds()[column]);
                if bounds[column] < threshold || (is_coherence && j <= i) {
                    continue;
                }
                let cosine = size(dot(&self.source[i], &self.target[j]));
                let score = cosine - source_prices[row] - target_prices[column];
                forward.push(row, Entry::new(j, score));
                backward.push(column, Entry::new(i, score));
                rescored += 1;
            }
        }
        rescored
    }
}

const UNPOISONED: &str = "no thread panics while it holds the lock";

impl Objective<'_> {
    fn prices(self, rows: &Range<usize>, columns: &Range<usize>) -> (Vec<f32>, Vec<f32>) {
        match self {
            Self::Surplus { source_prices, target_prices } => {
                (source_prices[rows.clone()].to_vec(), target_prices[columns.clone()].to_vec())
            }
            _ => (vec![0.0; rows.len()], vec![0.0; columns.len()]),
        }
    }
}
