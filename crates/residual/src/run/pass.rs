//! The forward pass of one batch, one block at a time, with its hooks.

use std::collections::BTreeMap;

use burn::tensor::Tensor;
use faer::Mat;

use super::hook::TokenPosition;
use super::settings::Run;
use super::sinks::{SinkFilter, compute_sink_threshold};
use super::text::IndexedText;
use crate::kernels::{BatchLayout, Sequence};
use crate::network::{BatchState, Block, BlockOutput};
use crate::tensor::{create_tensor, select_rows};
use crate::{Encoded, Error, Protocol, Result, Site};

pub(super) struct ForwardPass<'a> {
    run: &'a Run<'a>,
    /// The text of each sequence of the layout, with its index among the texts of all batches.
    pub texts: Vec<(usize, &'a IndexedText)>,
    state: BatchState<'a>,
    pub stream: Tensor<2>,
    /// The number of blocks that have run in the current step.
    pub depth: usize,
    /// The attention and MLP outputs of the last block that ran.
    sublayer_outputs: Option<[Tensor<2>; 2]>,
    /// Whether texts still share rows that a hook could rewrite differently for each.
    shares_hooked_rows: bool,
    /// The factor by which hooks have increased the norm of each row; empty before the first hook.
    hook_gains: Vec<f32>,
    /// The prompts' sink thresholds at each hooked depth, which decode steps reuse.
    sink_thresholds: BTreeMap<usize, Vec<f32>>,
}

impl<'a> ForwardPass<'a> {
    /// Embeds the `texts` whose indices are in `batch`. At most `max_new_tokens` calls of
    /// [`Self::start_decode_step`] may follow.
    pub fn start_prefill(
        run: &'a Run<'a>,
        texts: &'a [IndexedText],
        batch: &[usize],
        max_new_tokens: usize,
    ) -> Result<Self> {
        let texts: Vec<_> = batch.iter().map(|&index| (index, &texts[index])).collect();
        let layout = build_layout(run, &texts, false);
        let state = BatchState::new(run.model.kernels.as_ref(), layout, max_new_tokens);
        let embeddings = &run.model.network.embeddings;
        let stream = embeddings.forward(&state);
        // Otherwise the mapped pages of every token in a long job would stay resident.
        embeddings.tokens.release_pages();
        let mut pass = Self {
            run,
            texts,
            state,
            stream,
            depth: 0,
            sublayer_outputs: None,
            shares_hooked_rows: true,
            hook_gains: Vec::new(),
            sink_thresholds: BTreeMap::new(),
        };
        pass.apply_hooks()?;
        Ok(pass)
    }

    /// Embeds one new token for each `(sequence_index, id)` of `tokens`.
    pub fn start_decode_step(&mut self, tokens: &[(usize, u32)]) -> Result<()> {
        self.state.append_tokens(tokens);
        self.stream = self.run.model.network.embeddings.forward(&self.state);
        self.depth = 0;
        self.hook_gains.clear();
        self.apply_hooks()
    }

    /// Runs `block`, which must be the block at index `self.depth`, and then its hooks.
    pub fn run_block(&mut self, block: &Block) -> Result<()> {
        let model = self.run.model;
        // The stream is moved out, so that the block owns its buffer and can add in place.
        let placeholder = create_tensor(vec![0.0], [1, 1], model.burn_device());
        let input = std::mem::replace(&mut self.stream, placeholder);
        let BlockOutput { stream, attention, mlp } =
            model.network.forward_block(self.depth, block, input, &mut self.state);
        self.stream = stream;
        self.sublayer_outputs = Some([attention, mlp]);
        self.depth += 1;
        self.apply_hooks()
    }

    pub fn release_sublayer_outputs(&mut self) {
        self.sublayer_outputs = None;
    }

    pub fn get_layout(&self) -> &BatchLayout {
        self.state.get_layout()
    }

    /// The rows at `site`, whose depth must be `self.depth`.
    pub fn get_rows(&self, site: Site) -> &Tensor<2> {
        match (site, &self.sublayer_outputs) {
            (Site::Attention(_), Some([attention, _])) => attention,
            (Site::Mlp(_), Some([_, mlp])) => mlp,
            _ => &self.stream,
        }
    }

    pub fn compute_norms(&self) -> Vec<f32> {
        self.run.model.kernels.compute_row_norms(self.stream.clone())
    }

    /// For each sequence, its pooled positions that are not sinks at this depth.
    pub fn select_pooled_positions(&self) -> Vec<Vec<usize>> {
        let filter = self.build_sink_filter(self.compute_norms(), None);
        let spans = self.texts.iter().map(|(_, text)| text.encoded.pooled()).enumerate();
        spans.map(|(index, span)| filter.exclude_sinks(self.get_layout(), index, span)).collect()
    }

    /// Copies `rows`, which has one row for each sequence, to those texts' rows of `output`.
    pub fn scatter_rows(&self, rows: &[f32], site: Site, output: &mut Mat<f64>) -> Result<()> {
        let width = output.ncols();
        let text_rows = self.texts.iter().zip(rows.chunks_exact(width));
        text_rows
            .clone()
            .try_for_each(|((_, text), row)| check_finite(row, text.text_index, site))?;
        for column_index in 0..width {
            let column = output.col_as_slice_mut(column_index);
            text_rows
                .clone()
                .for_each(|((index, _), row)| column[*index] = row[column_index].into());
        }
        Ok(())
    }

    fn apply_hooks(&mut self) -> Result<()> {
        let (run, site) = (self.run, Site::from_depth(self.depth));
        let mut hooks = run.hooks.iter().filter(|hook| hook.site == site).peekable();
        if hooks.peek().is_none() {
            return Ok(());
        }
        if std::mem::take(&mut self.shares_hooked_rows) {
            self.unshare_hooked_rows();
        }
        let input_norms = self.compute_norms();
        let thresholds = self.sink_thresholds.remove(&self.depth);
        let filter = self.build_sink_filter(input_norms.clone(), thresholds);
        let (rows, tokens) = self.select_hooked_rows(&filter);
        self.sink_thresholds.insert(self.depth, filter.thresholds);
        for hook in hooks {
            self.stream =
                hook.rewrite_rows(&self.stream, &rows, &tokens, run.model.burn_device())?;
        }

        let output_norms = self.compute_norms();
        self.hook_gains.resize(output_norms.len(), 1.0);
        for (row, token) in rows.into_iter().zip(tokens) {
            // The next normalisation would divide such a row by infinity, and give uniform logits.
            if output_norms[row].is_infinite() {
                let text = token.text;
                let cause = format!("the norm of text {text} overflows f32; lower the strength");
                return Err(Error::Hook { site, cause: cause.into() });
            }
            self.hook_gains[row] *= (output_norms[row] / input_norms[row]).max(1.0);
        }
        Ok(())
    }

    /// Gives each text its own copy of the rows that hooks will receive.
    fn unshare_hooked_rows(&mut self) {
        let source_rows = self.state.replace_layout(build_layout(self.run, &self.texts, true));
        let sublayer_outputs = self.sublayer_outputs.iter_mut().flatten();
        for rows in std::iter::once(&mut self.stream).chain(sublayer_outputs) {
            *rows = select_rows(rows, source_rows.iter().copied(), self.run.model.burn_device());
        }
    }

    /// The rows of the stream that hooks receive, in ascending order, and their tokens.
    fn select_hooked_rows(&self, filter: &SinkFilter) -> (Vec<usize>, Vec<TokenPosition>) {
        let (layout, mut tokens_by_row) = (self.get_layout(), BTreeMap::new());
        for (sequence_index, (_, text)) in self.texts.iter().enumerate() {
            let (encoded, length) = (&text.encoded, layout.sequence_rows[sequence_index].len());
            let span = match layout.is_prefill() {
                true => {
                    self.run.get_first_hooked_position(encoded)..encoded.content.end.min(length)
                }
                false => length - 1..length,
            };
            for position in filter.exclude_sinks(layout, sequence_index, span) {
                if let Some(row) = layout.find_stream_row(sequence_index, position) {
                    let step = (position + 1) as isize - encoded.prompt_length as isize;
                    tokens_by_row
                        .insert(row, TokenPosition { text: text.text_index, position, step });
                }
            }
        }
        tokens_by_row.into_iter().unzip()
    }

    /// A decode step passes the `thresholds` of its prefill; otherwise they come from `norms`.
    fn build_sink_filter(&self, mut norms: Vec<f32>, thresholds: Option<Vec<f32>>) -> SinkFilter {
        norms.iter_mut().zip(&self.hook_gains).for_each(|(norm, gain)| *norm /= gain);
        let thresholds = thresholds.unwrap_or_else(|| self.compute_sink_thresholds(&norms));
        SinkFilter { norms, thresholds }
    }

    fn compute_sink_thresholds(&self, norms: &[f32]) -> Vec<f32> {
        if self.run.protocol == Protocol::Paper {
            return vec![f32::INFINITY; self.texts.len()];
        }
        let baseline_norm = self.run.model.baseline_norms[self.depth].get();
        let baseline_norm = *baseline_norm.expect("baseline norms are measured before a pass");
        let sequences = self.texts.iter().zip(&self.get_layout().sequence_rows);
        sequences
            .map(|((_, text), rows)| {
                let Encoded { content, prompt_length, .. } = &text.encoded;
                let prompt_rows = rows.iter().take(*prompt_length).skip(content.start);
                compute_sink_threshold(prompt_rows.map(|&row| norms[row]).collect(), baseline_norm)
            })
            .collect()
    }
}

fn build_layout(run: &Run<'_>, texts: &[(usize, &IndexedText)], is_hooked: bool) -> BatchLayout {
    BatchLayout::new(texts.iter().map(|(_, text)| Sequence {
        ids: &text.encoded.ids,
        shareable_length: run.get_shareable_length(&text.encoded, is_hooked),
        text_index: text.text_index,
    }))
}

pub(super) fn check_finite(values: &[f32], text_index: usize, site: Site) -> Result<()> {
    // Without an early exit, the loop vectorises.
    match values.iter().fold(true, |is_finite, value| is_finite & value.is_finite()) {
        true => Ok(()),
        false => Err(Error::NotFinite { index: text_index, site }),
    }
}
