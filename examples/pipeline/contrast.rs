//! Splitting a contrast, so that no test pair repeats a training text of a vector or a translator.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use conceptology_geometry::Split;
use conceptology_steering::{TextPair, group_pairs, hash_pairs};
use conceptology_store::TrainingTexts;

const HELD_OUT_FRACTION: f64 = 0.3;
const MAX_HELD_OUT_COUNT: usize = 32;
const MIN_PAIR_COUNT: usize = 4;

/// Training pairs and test pairs with no side in common.
#[derive(Debug)]
pub struct ContrastSplit {
    /// The pairs to build a vector from.
    pub training: Vec<TextPair>,
    /// The pairs to evaluate the vector on.
    pub test: Vec<TextPair>,
    /// The number of pairs that were dropped to keep the two parts disjoint.
    pub excluded_count: usize,
}

impl ContrastSplit {
    /// Holds out whole groups of pairs that share a side, and no pair that overlaps `training_texts`.
    pub fn hold_out_pairs(
        pairs: Vec<TextPair>,
        training_texts: &TrainingTexts,
        seed: u64,
    ) -> Result<Self> {
        let pair_count = pairs.len();
        ensure!(
            pair_count >= MIN_PAIR_COUNT,
            "a contrast needs {MIN_PAIR_COUNT} pairs for a test split, but has {pair_count}; add \
             pairs, or pass --eval"
        );
        let groups = group_pairs(&pairs);
        let candidates =
            Vec::from_iter((0..pair_count).filter(|&index| !pairs[index].overlaps(training_texts)));
        let candidate_groups = Vec::from_iter(candidates.iter().map(|&index| groups[index]));
        let fraction = (MAX_HELD_OUT_COUNT as f64 / candidates.len() as f64).min(HELD_OUT_FRACTION);
        let split = Split::by_group(&candidate_groups, fraction, seed).ok().context(
            "no pair of the contrast can be held out: the pairs share their sides with one \
             another, or with the texts that the translator or --vector was built from; pass \
             --eval with other pairs",
        )?;

        let test_indices = Vec::from_iter(split.held_out.iter().map(|&index| candidates[index]));
        let test_groups = BTreeSet::from_iter(test_indices.iter().map(|&index| groups[index]));
        let test = Vec::from_iter(test_indices.iter().map(|&index| pairs[index].clone()));
        let grouped_pairs = pairs.into_iter().zip(groups);
        let training = Vec::from_iter(
            grouped_pairs.filter(|(_, group)| !test_groups.contains(group)).map(|(pair, _)| pair),
        );
        Ok(Self { excluded_count: pair_count - training.len() - test.len(), training, test })
    }

    /// Drops the `test` pairs that overlap `training_texts`, and then the `training` pairs that
    /// overlap the remaining test pairs.
    pub fn remove_overlap(
        mut training: Vec<TextPair>,
        mut test: Vec<TextPair>,
        training_texts: &TrainingTexts,
    ) -> Result<Self> {
        let description = "a text that --vector or the translator was built from";
        let mut excluded_count = drop_overlapping(&mut test, training_texts, description)?;
        excluded_count += drop_overlapping(&mut training, &hash_pairs(&test), "a test pair")?;
        Ok(Self { training, test, excluded_count })
    }
}

/// Whether both lists have the same pairs in the same order, up to what counts as a repeat.
pub fn have_same_sides(first: &[TextPair], second: &[TextPair]) -> bool {
    first.chunks(1).map(hash_pairs).eq(second.chunks(1).map(hash_pairs))
}

/// Returns the number of pairs dropped. A majority is an error, as it indicates a wrong file.
fn drop_overlapping(
    pairs: &mut Vec<TextPair>,
    texts: &TrainingTexts,
    description: &str,
) -> Result<usize> {
    let dropped = Vec::from_iter(pairs.extract_if(.., |pair| pair.overlaps(texts)));
    ensure!(
        dropped.len() <= pairs.len(),
        "the test pairs overlap the training pairs: {} of {} pairs repeat {description}, starting \
         at {}; give --eval other pairs",
        dropped.len(),
        dropped.len() + pairs.len(),
        dropped[0].location
    );
    Ok(dropped.len())
}
