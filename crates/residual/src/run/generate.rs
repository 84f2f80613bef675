//! Batched generation. A sequence leaves its batch as soon as it ends.

use std::collections::BTreeMap;
use std::sync::Mutex;

use rand_chacha::ChaCha8Rng;

use super::pass::ForwardPass;
use super::plan::BatchLimits;
use super::processors::LogitsProcessor;
use super::progress::ProgressCounter;
use super::sampling::Generation;
use super::settings::Run;
use super::text::IndexedText;
use super::workers::run_jobs;
use crate::config::List;
use crate::{Input, Model, Result};

/// The text that a model generated from one prompt.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Completion {
    /// Without the prompt or a stop token.
    pub text: String,
    /// The new ids, with any stop token.
    pub ids: Vec<u32>,
    /// The natural log of each id's probability, before any penalty, temperature or truncation.
    pub log_probs: Vec<f64>,
    /// Why generation ended.
    pub finish: Finish,
}

/// Why a [`Completion`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Finish {
    /// The model generated a stop token, one of its `stop_strings`, or a text given to
    /// [`Generation::stop_at`].
    Stopped,
    /// The completion reached `max_tokens`.
    Length,
    /// The model's context is full.
    Context,
}

/// One sequence during generation.
struct SequenceState<'a> {
    prompt: &'a IndexedText,
    completion: Completion,
    rng: ChaCha8Rng,
    is_finished: bool,
}

impl Run<'_> {
    /// Continues each prompt, with the hooks applied at every step.
    ///
    /// ```
    /// # let model = conceptology_residual::Model::load("tests/fixtures/llama")?;
    /// let baseline = model.run().generate(&["The sea is", "A"], 8)?;
    /// let steered = model.run().hook(1, |h| h * -1.0).generate(&["The sea is", "A"], 8)?;
    /// assert_ne!(baseline[0].text, steered[0].text);
    /// # Ok::<(), conceptology_residual::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Run::next_token_logits`], if a sampling setting is out of range, and if the model's
    /// `generation_config.json` asks for an unsupported method, such as beam search.
    pub fn generate<'g>(
        &self,
        prompts: &[impl Clone + Into<Input>],
        settings: impl Into<Generation<'g>>,
    ) -> Result<Vec<Completion>> {
        let mut settings = settings.into();
        settings.check_ranges()?;
        self.model.check_head()?;
        let processor = LogitsProcessor::new(self.model, &settings)?;
        let List::<String>(stop_strings) =
            self.model.generation_config.parse_setting("stop_strings")?;
        settings.stop_texts.extend(stop_strings.into_iter().filter(|text| !text.is_empty()));
        let prompts = self.encode_indexed(prompts)?;
        self.prepare_model(self.model.depth())?;
        // Every step reads all the weights, so batches are as large as KV cache memory allows.
        let (token_budget, max_text_count) =
            if self.model.device.is_cpu() { (8192, 64) } else { (32_768, 256) };
        let limits = BatchLimits { token_budget, max_text_count, batch_count_multiple: 1 };
        let batches = self.plan_batches_within(&prompts, limits);
        let progress = self.create_progress_counter(prompts.len());
        let completions = Mutex::new(BTreeMap::new());
        run_jobs(self.model, batches.len(), &|index| {
            let sequences =
                self.generate_batch(&prompts, &batches[index], &settings, &processor, &progress)?;
            let entries =
                sequences.into_iter().map(|state| (state.prompt.text_index, state.completion));
            completions.lock().expect("no worker panicked").extend(entries);
            Ok(())
        })?;
        Ok(completions.into_inner().expect("no worker panicked").into_values().collect())
    }

    fn generate_batch<'t>(
        &self,
        prompts: &'t [IndexedText],
        batch: &[usize],
        settings: &Generation<'_>,
        processor: &LogitsProcessor<'_>,
        progress: &ProgressCounter<'_>,
    ) -> Result<Vec<SequenceState<'t>>> {
        let mut sequences: Vec<_> =
            batch.iter().map(|&index| SequenceState::new(&prompts[index], settings)).collect();
        let mut cached_pass = None::<ForwardPass<'_>>;
        let mut active_indices: Vec<usize> =
            (0..sequences.len()).filter(|_| settings.max_tokens > 0).collect();
        while !active_indices.is_empty() {
            if !settings.uses_kv_cache {
                let texts: Vec<_> = sequences.iter().map(SequenceState::build_full_text).collect();
                let indices = Vec::from_iter(0..texts.len());
                let mut pass = ForwardPass::start_prefill(self, &texts, &indices, 0)?;
                self.run_step(&mut pass, &mut sequences, &active_indices, settings, processor)?;
            } else if let Some(pass) = &mut cached_pass {
                let get_last_token =
                    |&index: &usize| Some((index, *sequences[index].completion.ids.last()?));
                let tokens: Vec<_> = active_indices.iter().filter_map(get_last_token).collect();
                pass.start_decode_step(&tokens)?;
                self.run_step(pass, &mut sequences, &active_indices, settings, processor)?;
            } else {
                let pass = ForwardPass::start_prefill(self, prompts, batch, settings.max_tokens)?;
                let pass = cached_pass.insert(pass);
                self.run_step(pass, &mut sequences, &active_indices, settings, processor)?;
            }
            active_indices
                .extract_if(.., |index| sequences[*index].is_finished)
                .for_each(|_| progress.add_completed(1));
        }
        Ok(sequences)
    }

    /// Runs every block, and appends one token to each active sequence.
    fn run_step(
        &self,
        pass: &mut ForwardPass<'_>,
        sequences: &mut [SequenceState<'_>],
        active_indices: &[usize],
        settings: &Generation<'_>,
        processor: &LogitsProcessor<'_>,
    ) -> Result<()> {
        for block_index in 0..self.model.depth() {
            pass.run_block(&self.model.get_block(block_index))?;
        }
        let layout = pass.get_layout();
        let get_last_row = |&index: &usize| {
            let row = layout.find_stream_row(index, layout.sequence_rows[index].len() - 1);
            (row.expect("an active sequence is in the stream"), sequences[index].prompt.text_index)
        };
        let rows: Vec<_> = active_indices.iter().map(get_last_row).collect();
        self.visit_distributions(pass, &rows, |entry_index, logits, log_sum_exp| {
            let SequenceState { prompt, completion, rng, .. } =
                &mut sequences[active_indices[entry_index]];
            let scores = processor.process_logits(logits, &prompt.encoded.ids, &completion.ids)?;
            let id = settings.sample_token(&scores, rng);
            completion.ids.push(id);
            completion.log_probs.push(f64::from(logits[id as usize]) - log_sum_exp);
            Ok(())
        })?;
        active_indices
            .iter()
            .try_for_each(|&index| sequences[index].update_text(self.model, settings))
    }
}

impl<'a> SequenceState<'a> {
    fn new(prompt: &'a IndexedText, settings: &Generation<'_>) -> Self {
        let completion = Completion {
            text: String::new(),
            ids: Vec::new(),
            log_probs: Vec::new(),
            finish: Finish::Length,
        };
        Self { prompt, completion, rng: settings.create_rng(prompt.text_index), is_finished: false }
    }

    /// The prompt, followed by the generated ids unless the sequence is finished.
    fn build_full_text(&self) -> IndexedText {
        let generated_ids = if self.is_finished { &[][..] } else { &self.completion.ids };
        IndexedText {
            encoded: self.prompt.encoded.clone().append_ids(generated_ids),
            ..*self.prompt
        }
    }

    /// Decodes the generated ids, checks the stop conditions, and streams any new text.
    fn update_text(&mut self, model: &Model, settings: &Generation<'_>) -> Result<()> {
        let (prompt_ids, ids) = (&self.prompt.encoded.ids, &self.completion.ids);
        let has_stop_id = ids.last().is_some_and(|id| model.stop_ids.contains(id));
        let text_ids = &ids[..ids.len() - usize::from(has_stop_id)];
        let text = model.tokenizer.decode_continuation(prompt_ids, text_ids)?;
        let finish = if has_stop_id || settings.stop_texts.iter().any(|stop| text.contains(stop)) {
            Some(Finish::Stopped)
        } else if ids.len() >= settings.max_tokens {
            Some(Finish::Length)
        } else {
            (prompt_ids.len() + ids.len() > model.context()).then_some(Finish::Context)
        };
        if let Some(finish) = finish {
            (self.completion.finish, self.is_finished) = (finish, true);
        }
        // A character that spans several tokens is buffered until it is complete.
        if self.is_finished || !text.ends_with(char::REPLACEMENT_CHARACTER) {
            if let Some(callback) = &settings.on_text
                && let Some(new_text) = text.strip_prefix(self.completion.text.as_str())
                && !new_text.is_empty()
            {
                callback(self.prompt.text_index, new_text);
            }
            self.completion.text = text;
        }
        Ok(())
    }
}
