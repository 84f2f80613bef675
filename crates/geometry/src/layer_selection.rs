//! Choosing the block at which a model is read.

use crate::{Error, Parallel, check};

/// The [concept score](Parallel::concept_score) of each of a model's blocks, and the best block.
///
/// ```
/// use conceptology_geometry::{ConceptScan, Parallel, faer::Mat};
///
/// // Only in block 1 do both languages give a concept the same row.
/// let rows = |phase: usize| Mat::from_fn(20, 6, |i, j| ((i * i * (j + 1) + phase * i) as f64).sin());
/// let scan = ConceptScan::measure(0..3, |block| Parallel::new([("eng", rows(1)), ("fra", rows(block))]))?;
/// assert_eq!((scan.peak_block, scan.scores[1]), (1, 1.0));
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct ConceptScan {
    /// The blocks that were scored, in the order given.
    pub blocks: Vec<usize>,
    /// The score of each of `blocks`, from 0 to 1.
    pub scores: Vec<f64>,
    /// The first of `blocks` with the highest score: the model's concept peak.
    pub peak_block: usize,
}

impl ConceptScan {
    /// Scores `get_rows(block)` for each of `blocks`. Give it the fit split only, so that the choice
    /// of block does not depend on held-out concepts.
    ///
    /// # Errors
    /// If `blocks` is empty or `get_rows` fails, and as [`Parallel::concept_score`].
    pub fn measure<E: From<Error>>(
        blocks: impl IntoIterator<Item = usize>,
        mut get_rows: impl FnMut(usize) -> Result<Parallel, E>,
    ) -> Result<Self, E> {
        let blocks = Vec::from_iter(blocks);
        check::at_least("blocks", blocks.len(), 1)?;
        let scores = blocks.iter().map(|&block| Ok(get_rows(block)?.concept_score()?));
        let scores = scores.collect::<Result<Vec<_>, E>>()?;
        Ok(Self { peak_block: blocks[find_peak_index(&scores)], blocks, scores })
    }
}

/// The first index of the highest score, or 0 if `scores` is empty.
///
/// ```
/// assert_eq!(conceptology_geometry::find_peak_index(&[0.2, 0.9, 0.9, 0.4]), 1);
/// ```
pub fn find_peak_index(scores: &[f64]) -> usize {
    (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0)
}

/// The block, counted from 0, whose output is nearest to `relative_depth` in a model of
/// `block_count` blocks. A depth outside 0 to 1 gives the first or the last block.
///
/// ```
/// use conceptology_geometry::{compute_relative_depth, find_block_at_depth};
///
/// assert_eq!(find_block_at_depth(0.5, 12), 5);
/// assert_eq!(compute_relative_depth(5, 12), 0.5);
/// ```
pub fn find_block_at_depth(relative_depth: f64, block_count: usize) -> usize {
    ((relative_depth * block_count as f64).round() as usize).min(block_count).saturating_sub(1)
}

/// The fraction of a model's `block_count` blocks that have run at the output of `block`.
pub fn compute_relative_depth(block: usize, block_count: usize) -> f64 {
    (block as f64 + 1.0) / block_count as f64
}
