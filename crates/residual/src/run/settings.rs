//! The settings of a run, and the validation of its inputs.

use std::path::PathBuf;
use std::sync::Arc;

use burn::tensor::Tensor;
use conceptology_store::Provenance;

use super::hook::{Hook, HookOutput, TokenPosition};
use super::progress::{ProgressCallback, ProgressCounter};
use super::text::{IndexedText, index_texts};
use crate::text::FramedPrompt;
use crate::{Encoded, Error, Input, Model, Pooling, Protocol, Result, Site};

/// The settings of a pass over texts, from [`Model::run`]. Hooks belong to the run, so there is
/// nothing to remove from the model afterwards.
///
/// Block `i` means the output of transformer block `i`, indexed from 0, before any final norm.
/// Texts with a common prefix are batched together, and that prefix is computed once per batch.
/// A run uses as many threads as the current rayon pool has.
#[derive(Clone)]
#[must_use]
pub struct Run<'a> {
    pub(super) model: &'a Model,
    pub(super) protocol: Protocol,
    pub(super) pooling: Pooling,
    pub(super) batch_tokens: Option<usize>,
    pub(super) hooks: Vec<Hook<'a>>,
    pub(super) cache_directory: Option<PathBuf>,
    hooks_skip_prompt: bool,
    progress: Option<ProgressCallback<'a>>,
}

impl Model {
    /// Starts a [`Run`] with the default settings.
    pub fn run(&self) -> Run<'_> {
        Run {
            model: self,
            protocol: Protocol::default(),
            pooling: Pooling::default(),
            batch_tokens: None,
            hooks: Vec::new(),
            cache_directory: None,
            hooks_skip_prompt: false,
            progress: None,
        }
    }
}

impl<'a> Run<'a> {
    /// The model that runs.
    pub fn model(&self) -> &'a Model {
        self.model
    }

    /// Sets how texts are framed, and which tokens are pooled and steered.
    pub fn protocol(self, protocol: Protocol) -> Self {
        Self { protocol, ..self }
    }

    /// Sets how [`Run::read`] reduces a text's tokens to one row.
    pub fn pooling(self, pooling: Pooling) -> Self {
        Self { pooling, ..self }
    }

    /// Sets the maximum number of tokens in a batch; a longer text runs alone. The default depends
    /// on the device.
    pub fn batch_tokens(self, token_count: usize) -> Self {
        Self { batch_tokens: Some(token_count), ..self }
    }

    /// Caches the results of [`Run::read`] in `directory`, keyed by a hash of the weights, config,
    /// token ids, sites, protocol, pooling, device and dtype. A run with hooks is never cached.
    pub fn cache(self, directory: impl Into<PathBuf>) -> Self {
        Self { cache_directory: Some(directory.into()), ..self }
    }

    /// Calls `callback` with the completed and the total work after each batch.
    pub fn progress(self, callback: impl Fn(usize, usize) + Send + Sync + 'a) -> Self {
        Self { progress: Some(Arc::new(callback)), ..self }
    }

    /// Rewrites the output of a block, or [`Site::Embeddings`].
    ///
    /// `rewrite` is called once per batch and once per decode step, possibly from several threads,
    /// with `[tokens, width]` in f32. It receives only the tokens that the [`Protocol`] selects, so
    /// by default the framing and attention sinks are unchanged. Hooks on one site apply in the
    /// order given, and [`Run::read`] returns the rewritten values.
    ///
    /// ```
    /// # use conceptology_residual::Model;
    /// # let model = Model::load("tests/fixtures/llama")?;
    /// let baseline = model.run().read(&["a cat"], &[1])?;
    /// let shifted = model.run().hook(1, |h| h + 2.0).read(&["a cat"], &[1])?;
    /// assert!((shifted.block(1)?[(0, 0)] - baseline.block(1)?[(0, 0)] - 2.0).abs() < 1e-5);
    /// # Ok::<(), conceptology_residual::Error>(())
    /// ```
    pub fn hook<O: HookOutput>(
        self,
        site: impl Into<Site>,
        rewrite: impl Fn(Tensor<2>) -> O + Send + Sync + 'a,
    ) -> Self {
        self.hook_with_positions(site, move |rows, _| rewrite(rows))
    }

    /// Like [`Run::hook`], and also passes `rewrite` the token of each row.
    ///
    /// To sweep a parameter, repeat the prompts and rewrite each copy differently. The blocks
    /// before the hook then run once for all the copies in a batch.
    pub fn hook_with_positions<O: HookOutput>(
        mut self,
        site: impl Into<Site>,
        rewrite: impl Fn(Tensor<2>, &[TokenPosition]) -> O + Send + Sync + 'a,
    ) -> Self {
        self.hooks.push(Hook {
            site: site.into(),
            rewrite: Arc::new(move |rows, tokens| rewrite(rows, tokens).into_result()),
        });
        self
    }

    /// Passes hooks only the rows that predict the answer, starting at the prompt's last token.
    /// Copies of a prompt then share its other rows in every block.
    pub fn hooks_skip_prompt(self, hooks_skip_prompt: bool) -> Self {
        Self { hooks_skip_prompt, ..self }
    }

    /// The model's provenance, with its family and this run's protocol and pooling.
    pub fn provenance(&self) -> Provenance {
        let model = self.model.provenance().with("family", self.model.family());
        model.with("protocol", self.protocol).with("pooling", self.pooling)
    }

    /// The token ids that this run would pass to the model.
    ///
    /// # Errors
    /// If an input has no tokens or exceeds the context length, or the chat template fails.
    pub fn encode(&self, inputs: &[impl Clone + Into<Input>]) -> Result<Vec<Encoded>> {
        let encode_input = |(index, input): (usize, Input)| {
            let framed = self.model.tokenizer.frame_input(index, &input, self.protocol)?;
            self.encode_framed(index, &input, &framed, input.answer.as_deref())
        };
        inputs.iter().cloned().map(Into::into).enumerate().map(encode_input).collect()
    }

    pub(super) fn encode_indexed(
        &self,
        inputs: &[impl Clone + Into<Input>],
    ) -> Result<Vec<IndexedText>> {
        self.encode(inputs).map(index_texts)
    }

    /// Encodes `framed` followed by `answer`, and validates the ids against the model.
    pub(super) fn encode_framed(
        &self,
        index: usize,
        input: &Input,
        framed: &FramedPrompt,
        answer: Option<&str>,
    ) -> Result<Encoded> {
        let encoded = self.model.tokenizer.complete_encoding(framed, answer)?;
        if encoded.pooled.is_empty() || encoded.prompt_length == 0 {
            let excerpt = answer
                .filter(|_| encoded.prompt_length > 0)
                .map_or_else(|| input.format_excerpt(), String::from);
            return Err(Error::EmptyText { index, excerpt });
        }
        if encoded.ids.len() > self.model.context() {
            return Err(Error::TextTooLong {
                model: self.model.name.clone(),
                index,
                excerpt: input.format_excerpt(),
                tokens: encoded.ids.len(),
                context: self.model.context(),
            });
        }
        self.model.check_token_ids(&encoded.ids)?;
        Ok(encoded)
    }

    /// Validates `sites`, and returns them sorted and deduplicated.
    pub(super) fn normalise_sites(&self, sites: &[impl Copy + Into<Site>]) -> Result<Vec<Site>> {
        let mut sites: Vec<Site> = sites.iter().map(|&site| site.into()).collect();
        sites.sort_unstable();
        sites.dedup();
        sites.iter().try_for_each(|&site| self.model.check_block(site))?;
        Ok(sites)
    }

    pub(super) fn create_progress_counter(&self, total: usize) -> ProgressCounter<'_> {
        ProgressCounter::new(self.progress.as_ref(), total)
    }

    pub(super) fn get_first_hooked_position(&self, text: &Encoded) -> usize {
        if self.hooks_skip_prompt {
            text.content.start.max(text.prompt_length - 1)
        } else {
            text.content.start
        }
    }

    /// The length of the prefix of `text` that may share rows with other texts. `is_hooked` is
    /// whether a hook has run, since a hook may rewrite each text differently.
    pub(super) fn get_shareable_length(&self, text: &Encoded, is_hooked: bool) -> usize {
        match (self.model.network.is_encoder, is_hooked) {
            (true, _) => 0,
            (false, true) => self.get_first_hooked_position(text),
            (false, false) => usize::MAX,
        }
    }
}
