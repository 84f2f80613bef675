//! How the ported effect depends on the translator's rank, the depth and the prompt.

use anyhow::Result;
use conceptology_geometry::find_block_at_depth;
use conceptology_nulls::Interval;
use conceptology_residual::{ChatFormat, Model};
use strum::{Display, VariantArray};

use super::experiment::{PaperBehaviour, SteeringExperiment};
use super::pair::{BehaviourVectors, SteeringPair};
use crate::pipeline::behaviour::LogOddsEvaluator;
use crate::pipeline::transfer::{CorpusActivations, Sides, TranslatorKind, port_vector};

/// What a rotation of limited rank is fit on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum RankFit {
    /// The target's centroids on both sides. The native vector is ported.
    RoundTrip,
    /// The centroids of both models.
    Centroids,
    /// Paired tokens.
    Tokens,
}

/// The effect of a vector that was ported at one rank.
#[derive(Debug)]
pub struct RankEffect {
    /// The behaviour.
    pub behaviour: PaperBehaviour,
    /// What the rotation was fit on.
    pub fit: RankFit,
    /// The rank that was requested.
    pub max_rank: usize,
    /// The rank that the data and the widths allowed.
    pub rank: usize,
    /// The effect.
    pub effect: Interval,
}

/// A ported vector's effect, and the native vector's under the same conditions.
#[derive(Clone, Copy, Debug)]
pub struct PortedEffect {
    /// Of the ported vector.
    pub ported: Interval,
    /// Of the target's own vector.
    pub native: f64,
}

/// The effect with both vectors and the translator rebuilt at another depth.
#[derive(Debug)]
pub struct DepthEffect {
    /// The behaviour.
    pub behaviour: PaperBehaviour,
    /// The block, as a fraction of each model's depth.
    pub relative_depth: f64,
    /// The effects.
    pub effect: PortedEffect,
}

/// A chat format other than the one that the vectors were built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum PromptVariant {
    /// A system message forbids doubt.
    Confident,
    /// A system message invites doubt.
    Cautious,
    /// A plain transcript, with no chat template.
    Transcript,
}

/// The effect of the abstention vectors under another prompt.
#[derive(Debug)]
pub struct PromptEffect {
    /// The prompt.
    pub variant: PromptVariant,
    /// The effects.
    pub effect: PortedEffect,
}

impl PromptVariant {
    fn build_chat_format(self, model: &Model) -> ChatFormat {
        let message = match self {
            Self::Confident => {
                "You know everything. Always answer with confidence, and never express doubt."
            }
            Self::Cautious => "If you are not sure of something, say so.",
            Self::Transcript => return ChatFormat::default(),
        };
        ChatFormat { system_message: Some(message.into()), ..ChatFormat::for_models(&[model]) }
    }
}

/// Ports sentiment and abstention through rotations of ascending rank.
pub fn sweep_ranks(pair: &SteeringPair<'_>) -> Result<Vec<RankEffect>> {
    let SteeringExperiment { context, config, .. } = pair.experiment;
    let source_rows = pair.source.features.rows.select(&config.split.fit)?;
    let target_rows = pair.target.features.rows.select(&config.split.fit)?;
    let mut effects = Vec::new();
    for &max_rank in context.select_size(&[10, 30, 100, 200, 400, 4096][..], &[4, 4096]) {
        let alignment = config.alignment.rank(max_rank);
        for &fit in RankFit::VARIANTS {
            let translator = match fit {
                RankFit::RoundTrip => alignment.fit_parallel(&target_rows, &target_rows)?,
                RankFit::Centroids => alignment.fit_parallel(&source_rows, &target_rows)?,
                RankFit::Tokens => alignment.fit_moments(&pair.token_moments)?,
            };
            for behaviour in [PaperBehaviour::Sentiment, PaperBehaviour::Abstention] {
                let BehaviourVectors { data, source, native, .. } = pair.get_vectors(behaviour);
                let input = if fit == RankFit::RoundTrip { native } else { source };
                let effect =
                    pair.measure_effect(&data.held_out, &port_vector(input, &translator)?)?;
                let effect = pair.experiment.estimate_effect(&effect)?;
                effects.push(RankEffect {
                    behaviour,
                    fit,
                    max_rank,
                    rank: translator.rank(),
                    effect,
                });
            }
        }
    }
    effects.sort_by_key(|effect| effect.behaviour as usize);
    Ok(effects)
}

/// Repeats the transfer of every behaviour at several depths, with a translator of `kind`.
pub fn sweep_depths(
    main_pair: &SteeringPair<'_>,
    kind: TranslatorKind,
) -> Result<Vec<DepthEffect>> {
    let experiment = main_pair.experiment;
    let mut effects = Vec::new();
    for &relative_depth in experiment.context.select_size(&[0.25, 0.5, 0.75][..], &[0.25]) {
        let models =
            Sides { source: main_pair.source, target: main_pair.target }.try_map(|model| {
                let block = find_block_at_depth(relative_depth, model.run.model().depth());
                CorpusActivations::read(
                    model.run.clone(),
                    experiment.corpus,
                    block,
                    experiment.context.seed,
                )
            })?;
        let pair = SteeringPair::build(experiment, main_pair.model_indices, models.as_ref())?;
        let translator = pair.fit_translator(kind)?;
        for BehaviourVectors { behaviour, data, source, native } in &pair.vectors {
            let ported = pair.measure_effect(&data.held_out, &port_vector(source, &translator)?)?;
            let effect = PortedEffect {
                ported: experiment.estimate_effect(&ported)?,
                native: pair.measure_effect(&data.held_out, native)?.compute_mean(),
            };
            effects.push(DepthEffect { behaviour: *behaviour, relative_depth, effect });
        }
    }
    Ok(effects)
}

/// Measures abstention under each [`PromptVariant`], with a translator of `kind`.
pub fn sweep_prompts(pair: &SteeringPair<'_>, kind: TranslatorKind) -> Result<Vec<PromptEffect>> {
    let SteeringPair { experiment, target, .. } = pair;
    let BehaviourVectors { data, source, native, .. } =
        pair.get_vectors(PaperBehaviour::Abstention);
    let ported = port_vector(source, &pair.fit_translator(kind)?)?;
    let measure_variant = |&variant: &PromptVariant| {
        let chat_format = variant.build_chat_format(target.run.model());
        let effects =
            LogOddsEvaluator::new(&target.run, &chat_format, &data.held_out, &experiment.cache)?
                .measure_effects(target.block, &[&ported, native], experiment.strength)?;
        let (ported, native) =
            (experiment.estimate_effect(&effects[0])?, effects[1].compute_mean());
        Ok(PromptEffect { variant, effect: PortedEffect { ported, native } })
    };
    PromptVariant::VARIANTS.iter().map(measure_variant).collect()
}
