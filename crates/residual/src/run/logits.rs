//! Next-token logits, and the log-probabilities of given continuations.

use std::collections::BTreeMap;
use std::sync::Mutex;

use faer::Mat;
use rayon::prelude::*;

use super::pass::{ForwardPass, check_finite};
use super::settings::Run;
use super::text::{IndexedText, count_tokens};
use crate::tensor::{into_values, select_rows};
use crate::{Error, Input, Result, Site, simd};

/// Bounds the rows in one call of the head, since each produces a vocabulary of logits.
const MAX_HEAD_ROW_COUNT: usize = 256;

/// The log-probabilities of one continuation, from [`Run::score`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The natural log of each token's probability, given the preceding tokens.
    pub log_probs: Vec<f64>,
}

impl Score {
    /// The log-probability of the whole continuation.
    pub fn total(&self) -> f64 {
        self.log_probs.iter().sum()
    }

    /// The mean log-probability per token.
    pub fn mean(&self) -> f64 {
        self.total() / self.log_probs.len() as f64
    }
}

impl Run<'_> {
    /// The logits of the token after each prompt: `[prompts, vocabulary]`.
    ///
    /// # Errors
    /// As [`Run::read`], and if the model cannot predict tokens.
    pub fn next_token_logits(&self, prompts: &[impl Clone + Into<Input>]) -> Result<Mat<f64>> {
        self.model.check_head()?;
        let prompts = self.encode_indexed(prompts)?;
        let results =
            Mutex::new(Mat::zeros(prompts.len(), self.model.network.get_vocabulary_size()));
        self.run_all_blocks(&prompts, &|pass| {
            let last_rows = pass.get_layout().sequence_rows.iter().filter_map(|rows| rows.last());
            let logits = self.compute_logits(pass, last_rows.copied())?;
            let mut results = results.lock().expect("no worker panicked");
            pass.scatter_rows(&logits, Site::from_depth(pass.depth), &mut results)
        })?;
        Ok(results.into_inner().expect("no worker panicked"))
    }

    /// Scores each prompt's continuations. The prompt is computed once for all of them.
    ///
    /// ```
    /// # let model = conceptology_residual::Model::load("tests/fixtures/llama")?;
    /// let scores = model.run().score(&[("The film was", [" good", " bad, I think"])])?;
    /// let (good, bad) = (&scores[0][0], &scores[0][1]);
    /// assert!(good.total() < 0.0 && bad.log_probs.len() > good.log_probs.len());
    /// # Ok::<(), conceptology_residual::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Run::next_token_logits`], and if a continuation has no tokens.
    pub fn score<S: AsRef<str>>(
        &self,
        prompts: &[(impl Clone + Into<Input>, impl AsRef<[S]>)],
    ) -> Result<Vec<Vec<Score>>> {
        self.model.check_head()?;
        let (mut texts, mut targets) = (Vec::new(), Vec::new());
        for (text_index, (prompt, continuations)) in prompts.iter().enumerate() {
            let input: Input = prompt.clone().into();
            let framed = self.model.tokenizer.frame_input(text_index, &input, self.protocol)?;
            // An answer that the input already has is a prefix, and is not scored.
            let prefix = input.answer.as_deref().unwrap_or("");
            let encoded_prefix = self.model.tokenizer.complete_encoding(&framed, Some(prefix))?;
            for continuation in continuations.as_ref().iter().map(AsRef::as_ref) {
                let answer = format!("{prefix}{continuation}");
                let mut encoded = self.encode_framed(text_index, &input, &framed, Some(&answer))?;
                let id_pairs = encoded.pooled_ids().iter().zip(encoded_prefix.pooled_ids());
                let prefix_length = id_pairs.take_while(|(a, b)| a == b).count();
                if prefix_length == encoded.pooled.len() {
                    return Err(Error::EmptyText {
                        index: text_index,
                        excerpt: continuation.into(),
                    });
                }
                targets.push(encoded.pooled_ids()[prefix_length..].to_vec());
                // The last token predicts no target.
                encoded.ids.truncate(encoded.pooled.end - 1);
                texts.push(IndexedText { text_index, encoded });
            }
        }
        let mut scores = self.score_targets(&texts, &targets)?.into_iter();
        let counts = prompts.iter().map(|(_, continuations)| continuations.as_ref().len());
        Ok(counts.map(|count| scores.by_ref().take(count).collect()).collect())
    }

    /// The last `targets[i].len()` positions of `texts[i]` predict `targets[i]`.
    fn score_targets(&self, texts: &[IndexedText], targets: &[Vec<u32>]) -> Result<Vec<Score>> {
        let scores = targets.iter().map(|ids| Score { log_probs: vec![0.0; ids.len()] });
        let scores = Mutex::new(scores.collect::<Vec<_>>());
        self.run_all_blocks(texts, &|pass| {
            // A shared row predicts a target of several texts; each is `targets[index][offset]`.
            let mut targets_by_row = BTreeMap::<usize, Vec<(usize, usize)>>::new();
            for (&(index, _), rows) in pass.texts.iter().zip(&pass.get_layout().sequence_rows) {
                for (offset, &row) in rows[rows.len() - targets[index].len()..].iter().enumerate() {
                    targets_by_row.entry(row).or_default().push((index, offset));
                }
            }
            let rows: Vec<_> = targets_by_row
                .iter()
                .map(|(&row, row_targets)| (row, texts[row_targets[0].0].text_index))
                .collect();
            self.visit_distributions(pass, &rows, |entry_index, logits, log_sum_exp| {
                let mut scores = scores.lock().expect("no worker panicked");
                for &(index, offset) in &targets_by_row[&rows[entry_index].0] {
                    scores[index].log_probs[offset] =
                        f64::from(logits[targets[index][offset] as usize]) - log_sum_exp;
                }
                Ok(())
            })
        })?;
        Ok(scores.into_inner().expect("no worker panicked"))
    }

    /// For each `(stream row, text index)` entry of `rows`, calls `visit` with the entry's index,
    /// the row's logits and their log-sum-exp.
    pub(super) fn visit_distributions(
        &self,
        pass: &ForwardPass<'_>,
        rows: &[(usize, usize)],
        mut visit: impl FnMut(usize, &[f32], f64) -> Result<()>,
    ) -> Result<()> {
        let (width, site) =
            (self.model.network.get_vocabulary_size(), Site::from_depth(pass.depth));
        for (start, rows) in (0..).step_by(MAX_HEAD_ROW_COUNT).zip(rows.chunks(MAX_HEAD_ROW_COUNT))
        {
            let logits = self.compute_logits(pass, rows.iter().map(|&(row, _)| row))?;
            let compute_normaliser = |(logits, &(_, text_index)): (&[f32], &(usize, usize))| {
                check_finite(logits, text_index, site).map(|()| simd::log_sum_exp(logits))
            };
            let normalisers: Vec<_> =
                logits.par_chunks_exact(width).zip(rows).map(compute_normaliser).collect();
            for ((entry_index, logits), normaliser) in
                (start..).zip(logits.chunks_exact(width)).zip(normalisers)
            {
                visit(entry_index, logits, normaliser?)?;
            }
        }
        Ok(())
    }

    /// The row-major logits of the stream's `rows`. This is where logits leave the device.
    fn compute_logits(
        &self,
        pass: &ForwardPass<'_>,
        rows: impl Iterator<Item = usize>,
    ) -> Result<Vec<f32>> {
        let (head, kernels) = (self.model.get_head()?, self.model.kernels.as_ref());
        let rows = select_rows(&pass.stream, rows, kernels.get_device());
        Ok(into_values(head.compute_logits(rows, kernels)))
    }

    /// Calls `visit` with each batch after the last block.
    fn run_all_blocks(
        &self,
        texts: &[IndexedText],
        visit: &(dyn Fn(&ForwardPass<'_>) -> Result<()> + Sync),
    ) -> Result<()> {
        let (depth, progress) =
            (self.model.depth(), self.create_progress_counter(count_tokens(texts)));
        self.run_batches(texts, &self.plan_batches(texts), depth, &progress, &|pass| {
            if pass.depth == depth { visit(pass) } else { Ok(()) }
        })
    }
}
