//! The full specification of one transfer.

use anyhow::Result;
use conceptology_residual::{ChatFormat, Protocol, Run};
use conceptology_store::DiskCache;

use super::experiment_config::ExperimentConfig;
use super::inputs::TransferInputs;
use super::sides::Sides;
use super::token_pairs::TokenPairing;
use super::translator_kind::TranslatorKind;
use crate::pipeline::behaviour::LogOddsEvaluator;
use crate::pipeline::corpus::Corpus;

/// What [`run_transfer`](super::run_transfer) takes.
pub struct TransferConfig<'a> {
    /// The two models.
    pub runs: Sides<Run<'a>>,
    /// The protocol of both `runs`.
    pub protocol: Protocol,
    /// The blocks to read. The default is each model's concept peak, or the block of a given vector.
    pub blocks: Sides<Option<usize>>,
    /// What the translators are fit on.
    pub corpus: Corpus,
    /// What is ported.
    pub inputs: TransferInputs,
    /// The split of `corpus`, the alignment and the nulls.
    pub experiment: ExperimentConfig,
    /// How the translator for the steering vector is fit.
    pub steering_translator: TranslatorKind,
    /// The steering strength, as a fraction of each token's norm.
    pub alpha: f64,
    /// Where the results of slow steps are kept.
    pub cache: DiskCache,
}

impl TransferConfig<'_> {
    /// Finds a block that is out of range or a text that is too long, without running a model.
    pub fn validate(&self) -> Result<()> {
        let Sides { source, target } = &self.runs;
        for (run, block) in [(source, self.get_source_block()), (target, self.blocks.target)] {
            block.into_iter().try_for_each(|block| run.model().check_block(block))?;
            self.corpus.encode_sentences(run)?;
        }
        [source, target].into_iter().try_for_each(|run| self.inputs.check_lengths(run))?;
        self.build_evaluator().map(drop)
    }

    /// Whether the target predicts tokens.
    pub(super) fn can_steer_target(&self) -> bool {
        self.runs.target.model().check_head().is_ok()
    }

    pub(super) fn get_source_block(&self) -> Option<usize> {
        self.inputs.vector.as_ref().map_or(self.blocks.source, |vector| vector.block())
    }

    /// `None` if the target cannot be steered, or there are no test prompts.
    pub(super) fn build_evaluator(&self) -> Result<Option<LogOddsEvaluator<'_>>> {
        let (run, choices) = (&self.runs.target, &self.inputs.behaviour.held_out);
        let chat_format = ChatFormat::for_models(&[run.model()]);
        (self.can_steer_target() && !choices.is_empty())
            .then(|| LogOddsEvaluator::new(run, &chat_format, choices, &self.cache))
            .transpose()
    }

    pub(super) fn build_token_pairing(&self) -> TokenPairing<'_> {
        TokenPairing {
            corpus: &self.corpus,
            concepts: &self.experiment.split.fit,
            include_chats: self.inputs.uses_chats(),
            cache: &self.cache,
        }
    }
}
