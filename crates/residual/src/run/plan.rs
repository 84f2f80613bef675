//! Dividing texts into batches. The plan depends only on the texts and the settings, so results
//! are independent of the thread count, and each shard can run a subset of the batches.

use std::cmp::Reverse;

use super::settings::Run;
use super::text::IndexedText;

/// The text indices of each batch, in descending order of token count.
pub(super) type BatchPlan = Vec<Vec<usize>>;

#[derive(Clone, Copy)]
pub(super) struct BatchLimits {
    /// The default token budget of a batch, which [`Run::batch_tokens`] overrides.
    pub token_budget: usize,
    pub max_text_count: usize,
    /// The batch count is rounded up to a multiple of this, so that workers finish together.
    pub batch_count_multiple: usize,
}

#[derive(Clone, Copy, Debug)]
struct TextCost {
    token_count: usize,
    /// The length of the prefix that is shared with the preceding text.
    shared_count: usize,
}

struct BatchSize {
    text_count: usize,
    /// Shared tokens are counted once.
    token_count: usize,
}

impl Run<'_> {
    /// The plan for a single pass over `texts`.
    pub(super) fn plan_batches(&self, texts: &[IndexedText]) -> BatchPlan {
        // On a CPU, a batch's intermediate results should fit in cache.
        let token_budget = if self.model.device.is_cpu() { 512 } else { 16_384 };
        let limits =
            BatchLimits { token_budget, max_text_count: usize::MAX, batch_count_multiple: 2 };
        self.plan_batches_within(texts, limits)
    }

    pub(super) fn plan_batches_within(
        &self,
        texts: &[IndexedText],
        limits: BatchLimits,
    ) -> BatchPlan {
        let mut order: Vec<usize> = (0..texts.len()).collect();
        order.sort_by_key(|&index| {
            let IndexedText { text_index, encoded } = &texts[index];
            (
                &encoded.ids[..encoded.prompt_length.min(encoded.ids.len())],
                *text_index,
                &encoded.ids,
            )
        });
        let compute_cost = |(rank, &index): (usize, &usize)| {
            let previous = rank.checked_sub(1).map(|previous_rank| &texts[order[previous_rank]]);
            let shared_count =
                previous.map_or(0, |previous| self.count_shared_tokens(previous, &texts[index]));
            TextCost { token_count: texts[index].encoded.ids.len(), shared_count }
        };
        let costs: Vec<TextCost> = order.iter().enumerate().map(compute_cost).collect();
        // Every batch recomputes the prefix common to all texts, so the budget must far exceed it.
        let prefix_length = costs.iter().skip(1).map(|cost| cost.shared_count).min().unwrap_or(0);
        let min_budget = prefix_length + (48 * prefix_length).min(4096);
        let token_budget = self.batch_tokens.unwrap_or(limits.token_budget.max(min_budget));
        let mut indices = order.into_iter();
        let mut batches: Vec<_> = pack_batches(&costs, BatchLimits { token_budget, ..limits })
            .into_iter()
            .map(|size| (indices.by_ref().take(size.text_count).collect(), size.token_count))
            .collect();
        batches.sort_by_key(|&(_, token_count)| Reverse(token_count));
        batches.into_iter().map(|(batch, _)| batch).collect()
    }

    fn count_shared_tokens(&self, a: &IndexedText, b: &IndexedText) -> usize {
        let id_pairs = a.encoded.ids.iter().zip(&b.encoded.ids);
        let prefix_length = id_pairs.take_while(|(a, b)| a == b).count();
        if a.text_index == b.text_index {
            return prefix_length;
        }
        let is_hooked = !self.hooks.is_empty();
        let limits = [a, b].map(|text| self.get_shareable_length(&text.encoded, is_hooked));
        limits.into_iter().fold(prefix_length, usize::min)
    }
}

/// Packs consecutive texts into batches of similar size.
fn pack_batches(costs: &[TextCost], limits: BatchLimits) -> Vec<BatchSize> {
    // With fewer rows, a matmul is limited by memory bandwidth.
    const MIN_TARGET_TOKEN_COUNT: usize = 64;
    let BatchLimits { token_budget, max_text_count, batch_count_multiple } = limits;
    let total_count: usize = costs.iter().map(|cost| cost.token_count - cost.shared_count).sum();
    let batch_count =
        total_count.div_ceil(token_budget.max(1)).next_multiple_of(batch_count_multiple);
    let target_count = total_count.div_ceil(batch_count.max(1)).max(MIN_TARGET_TOKEN_COUNT);
    let max_text_count = costs.len().div_ceil(costs.len().div_ceil(max_text_count).max(1));

    let mut batches = Vec::<BatchSize>::new();
    for &TextCost { token_count, shared_count } in costs {
        let added_count = token_count - shared_count;
        // A batch that has reached the target still accepts a text that is mostly shared with it.
        let accepts_text = |batch: &BatchSize| {
            batch.text_count < max_text_count
                && (added_count == 0
                    || batch.token_count + added_count <= token_budget
                        && (batch.token_count < target_count || 4 * added_count < shared_count))
        };
        match batches.last_mut() {
            Some(batch) if accepts_text(batch) => {
                batch.text_count += 1;
                batch.token_count += added_count;
            }
            _ => batches.push(BatchSize { text_count: 1, token_count }),
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{BatchLimits, TextCost, pack_batches};

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_text_runs_once_within_the_limits(
            lengths in prop::collection::vec((1..100usize, 0..100usize), 0..60),
            token_budget in 0..600usize,
            max_text_count in 1..80usize,
        ) {
            let costs = Vec::from_iter(lengths.iter().map(|&(unique_count, shared_count)| {
                TextCost { token_count: unique_count + shared_count, shared_count }
            }));
            let limits = BatchLimits { token_budget, max_text_count, batch_count_multiple: 2 };
            let batches = pack_batches(&costs, limits);
            for batch in &batches {
                prop_assert!(batch.text_count <= max_text_count);
                prop_assert!(batch.text_count == 1 || batch.token_count <= token_budget);
            }
            let text_count: usize = batches.iter().map(|batch| batch.text_count).sum();
            prop_assert_eq!(text_count, costs.len());
        }
    }
}
