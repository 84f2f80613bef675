//! Running planned batches through the blocks.

use std::sync::Mutex;

use super::pass::ForwardPass;
use super::progress::ProgressCounter;
use super::settings::Run;
use super::sinks::{CALIBRATION_TEXT, compute_median};
use super::text::{IndexedText, count_tokens, index_texts};
use super::workers::run_jobs;
use crate::network::{Block, Linear};
use crate::{Protocol, Result};

/// Bounds the total size of the streams that are held between blocks in block-by-block mode.
const MAX_PENDING_VALUE_COUNT: usize = 1 << 26;

impl Run<'_> {
    /// Runs each batch through `depth` blocks, in no fixed order, and calls `visit` after the
    /// embeddings and after every block. `progress` counts tokens.
    pub(super) fn run_batches(
        &self,
        texts: &[IndexedText],
        batches: &[Vec<usize>],
        depth: usize,
        progress: &ProgressCounter<'_>,
        visit: &(dyn Fn(&ForwardPass<'_>) -> Result<()> + Sync),
    ) -> Result<()> {
        self.prepare_model(depth)?;
        let count_batch_tokens =
            |batch: &Vec<usize>| count_tokens(batch.iter().map(|&index| &texts[index]));
        let start_pass = |batch| {
            let pass = ForwardPass::start_prefill(self, texts, batch, 0)?;
            visit(&pass).map(|()| pass)
        };
        let advance_pass = |pass: &mut ForwardPass<'_>, block: &Block| {
            pass.run_block(block)?;
            visit(pass).map(|()| pass.release_sublayer_outputs())
        };
        if !self.model.block_by_block {
            return run_jobs(self.model, batches.len(), &|batch_index| {
                let mut pass = start_pass(&batches[batch_index])?;
                for block in &self.model.network.blocks[..depth] {
                    advance_pass(&mut pass, block)?;
                }
                progress.add_completed(count_batch_tokens(&batches[batch_index]));
                Ok(())
            });
        }
        let max_token_count = batches.iter().map(count_batch_tokens).max().unwrap_or(1);
        let group_size = (MAX_PENDING_VALUE_COUNT / self.model.width() / max_token_count).max(1);
        for group in batches.chunks(group_size) {
            let passes = group.iter().map(|batch| start_pass(batch).map(Mutex::new));
            let passes = passes.collect::<Result<Vec<_>>>()?;
            let token_count: usize = group.iter().map(count_batch_tokens).sum();
            let get_completed = |block_count| token_count * block_count / depth;
            for block_index in 0..depth {
                let block = self.model.get_block(block_index);
                self.load_linears(&block.list_linears())?;
                run_jobs(self.model, passes.len(), &|pass_index| {
                    let mut pass = passes[pass_index].lock().expect("one job locks each pass");
                    advance_pass(&mut pass, &block)
                })?;
                progress.add_completed(get_completed(block_index + 1) - get_completed(block_index));
            }
        }
        Ok(())
    }

    /// Validates the hooks, measures the baseline norms that they need, and loads the weights of
    /// the first `depth` blocks unless the model runs block by block.
    pub(super) fn prepare_model(&self, depth: usize) -> Result<()> {
        self.hooks.iter().try_for_each(|hook| hook.check_site(self.model))?;
        let hook_depths = self.hooks.iter().map(|hook| hook.site.get_depth());
        if let Some(max_hook_depth) = hook_depths.filter(|&hook_depth| hook_depth <= depth).max() {
            self.measure_baseline_norms(max_hook_depth)?;
        }
        if self.model.block_by_block {
            return Ok(());
        }
        let blocks = &self.model.network.blocks[..depth];
        self.load_linears(&blocks.iter().flat_map(Block::list_linears).collect::<Vec<_>>())
    }

    /// Measures the sink rule's baseline norms up to `depth`, once for each model.
    pub(super) fn measure_baseline_norms(&self, depth: usize) -> Result<()> {
        let (baseline_norms, tokenizer) = (&self.model.baseline_norms, &self.model.tokenizer);
        if self.protocol == Protocol::Paper || baseline_norms[depth].get().is_some() {
            return Ok(());
        }
        let framed = tokenizer.frame_input(0, &CALIBRATION_TEXT.into(), Protocol::Default)?;
        let mut encoded = tokenizer.complete_encoding(&framed, None)?;
        encoded.ids.truncate(self.model.context());
        self.model.check_token_ids(&encoded.ids)?;
        let (span, texts) = (encoded.content.clone(), index_texts([encoded]));
        self.model.run().run_batches(
            &texts,
            &[vec![0]],
            depth,
            &ProgressCounter::default(),
            &|pass| {
                let norms = pass.compute_norms().into_iter().take(span.end).skip(span.start);
                // Without a positive median there is no reference, so no token is a sink.
                let median = compute_median(norms.collect()).filter(|&median| median > 0.0);
                baseline_norms[pass.depth].get_or_init(|| median.unwrap_or(f32::INFINITY));
                Ok(())
            },
        )
    }

    /// Loads in parallel. With lazy loading, every batch would block on the same layer.
    fn load_linears(&self, linears: &[&Linear]) -> Result<()> {
        let unloaded: Vec<_> = linears.iter().filter(|linear| !linear.is_loaded()).collect();
        run_jobs(self.model, unloaded.len(), &|index| {
            unloaded[index].load_weights(self.model.kernels.as_ref());
            Ok(())
        })
    }
}
