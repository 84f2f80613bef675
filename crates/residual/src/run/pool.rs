//! Pooling each text's tokens into one row.

use std::collections::BTreeMap;
use std::sync::Mutex;

use burn::tensor::{DType, IndexingUpdateOp, Tensor};
use faer::Mat;

use super::pass::ForwardPass;
use super::progress::ProgressCounter;
use super::settings::Run;
use super::text::IndexedText;
use crate::activations::PooledRows;
use crate::tensor::{create_indices, create_tensor, into_values, select_rows};
use crate::{Activations, Error, Pooling, Result, Site};

/// Inserted before a text whose tokens are all sinks.
const RETRY_PREFIX: &str = "So it is";

/// By site, the indices of the texts whose tokens were all sinks.
type SinkOnlyTexts = BTreeMap<Site, Vec<usize>>;

impl Run<'_> {
    /// Pools `texts`, and retries those whose tokens are all sinks with a prefix.
    pub(super) fn compute_activations(
        &self,
        texts: &[IndexedText],
        batches: &[Vec<usize>],
        sites: &[Site],
        progress: &ProgressCounter<'_>,
    ) -> Result<Activations> {
        let (mut activations, sink_only) = self.pool_texts(texts, batches, sites, progress)?;
        for (site, mut indices) in sink_only {
            indices.sort_unstable();
            let pooled = activations.sites.get_mut(&site).expect("every site has a matrix");
            for index in indices {
                let retried = self.pool_with_prefix(&texts[index], site)?;
                pooled.rows.row_mut(index).copy_from(retried.block(site)?.row(0));
            }
        }
        Ok(activations)
    }

    /// Tries the prefix's first token and then the whole prefix: in Pythia, " sad" is a sink even
    /// as the second word. The text runs alone, so that its result is independent of the sharding.
    fn pool_with_prefix(&self, text: &IndexedText, site: Site) -> Result<Activations> {
        let prefix = self.model.tokenize(RETRY_PREFIX)?;
        for ids in [&prefix[..prefix.len().min(1)], &prefix] {
            let encoded = ids
                .iter()
                .rev()
                .fold(text.encoded.clone(), |encoded, &id| encoded.insert_framing_token(id));
            if encoded.ids.len() > self.model.context() {
                break;
            }
            let texts = [IndexedText { encoded, ..*text }];
            let (retried, sink_only) =
                self.pool_texts(&texts, &[vec![0]], &[site], &ProgressCounter::default())?;
            if sink_only.is_empty() {
                return Ok(retried);
            }
        }
        Err(Error::OnlySinks { index: text.text_index, site })
    }

    fn pool_texts(
        &self,
        texts: &[IndexedText],
        batches: &[Vec<usize>],
        sites: &[Site],
        progress: &ProgressCounter<'_>,
    ) -> Result<(Activations, SinkOnlyTexts)> {
        let create_entry = |&site| {
            (site, PooledRows { rows: Mat::zeros(texts.len(), self.model.width()), sink_count: 0 })
        };
        let pooled_by_site: BTreeMap<_, _> = sites.iter().map(create_entry).collect();
        let results = Mutex::new((pooled_by_site, SinkOnlyTexts::new()));
        let depth = sites.iter().map(|site| site.get_depth()).max().unwrap_or(0);
        self.measure_baseline_norms(depth)?;
        self.run_batches(texts, batches, depth, progress, &|pass| {
            for &site in sites.iter().filter(|site| site.get_depth() == pass.depth) {
                let positions = pass.select_pooled_positions();
                let rows = self.pool_batch(pass, site, &positions);
                let (pooled_by_site, sink_only) = &mut *results.lock().expect("no worker panicked");
                let pooled = pooled_by_site.get_mut(&site).expect("every site has a matrix");
                for ((index, text), positions) in pass.texts.iter().zip(&positions) {
                    pooled.sink_count += text.encoded.pooled.len() - positions.len();
                    if positions.is_empty() {
                        sink_only.entry(site).or_default().push(*index);
                    }
                }
                pass.scatter_rows(&rows, site, &mut pooled.rows)?;
            }
            Ok(())
        })?;
        let (sites, sink_only) = results.into_inner().expect("no worker panicked");
        Ok((Activations { sites, provenance: self.provenance() }, sink_only))
    }

    /// One row for each sequence, pooled over its `positions`; zeros if it has no positions.
    fn pool_batch(&self, pass: &ForwardPass<'_>, site: Site, positions: &[Vec<usize>]) -> Vec<f32> {
        let (device, layout) = (self.model.burn_device(), pass.get_layout());
        let (mut source_rows, mut target_rows, mut divisors) = (Vec::new(), Vec::new(), Vec::new());
        for (sequence_index, positions) in positions.iter().enumerate() {
            let positions = match self.pooling {
                Pooling::Mean => &positions[..],
                Pooling::Last => &positions[positions.len().saturating_sub(1)..],
            };
            let rows = &layout.sequence_rows[sequence_index];
            source_rows.extend(positions.iter().map(|&position| rows[position]));
            target_rows.resize(source_rows.len(), sequence_index);
            divisors.push(positions.len().max(1) as f32);
        }
        // With shared prefixes, a single gather could be far larger than the stream.
        let chunk_size = layout.get_row_count().max(512);
        let mut sums = Tensor::zeros([positions.len(), self.model.width()], (device, DType::F32));
        for (sources, targets) in source_rows.chunks(chunk_size).zip(target_rows.chunks(chunk_size))
        {
            let rows = select_rows(pass.get_rows(site), sources.iter().copied(), device);
            let targets = create_indices(targets.iter().copied(), device);
            sums = sums.select_assign(0, targets, rows, IndexingUpdateOp::Add);
        }
        into_values(sums / create_tensor(divisors, [positions.len(), 1], device))
    }
}
