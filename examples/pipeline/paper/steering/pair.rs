//! One ordered pair of models, with each behaviour's vector in both.

use anyhow::Result;
use conceptology_geometry::{Moments, Translator};
use conceptology_residual::ChatFormat;
use conceptology_steering::SteeringVector;

use super::experiment::{PaperBehaviour, SteeringExperiment};
use crate::pipeline::behaviour::{Behaviour, Choice, Effect, LogOddsEvaluator, build_vector};
use crate::pipeline::transfer::{CorpusActivations, Sides, TokenPairing, TranslatorKind};

/// A source and a target, with all that is needed to fit a translator and port each behaviour.
pub struct SteeringPair<'a> {
    pub(super) experiment: &'a SteeringExperiment<'a>,
    /// The indices in the list of models.
    pub(super) model_indices: Sides<usize>,
    pub(super) source: &'a CorpusActivations<'a>,
    pub(super) target: &'a CorpusActivations<'a>,
    pub(super) token_moments: Moments,
    /// In the order of [`PaperBehaviour`].
    pub(super) vectors: Vec<BehaviourVectors<'a>>,
}

/// One behaviour's vector in each model of a pair.
pub(super) struct BehaviourVectors<'a> {
    pub behaviour: PaperBehaviour,
    pub data: &'a Behaviour,
    /// Built in the source.
    pub source: SteeringVector,
    /// Built in the target.
    pub native: SteeringVector,
}

/// Every ordered pair of two of `models`. The first is the main pair: the first model to the second.
pub fn build_pairs<'a>(
    experiment: &'a SteeringExperiment<'a>,
    models: &'a [CorpusActivations<'a>],
) -> Result<Vec<SteeringPair<'a>>> {
    (0..models.len())
        .flat_map(|source| (0..models.len()).map(move |target| Sides { source, target }))
        .filter(|indices| indices.source != indices.target)
        .map(|indices| {
            SteeringPair::build(experiment, indices, indices.map(|index| &models[index]))
        })
        .collect()
}

impl<'a> SteeringPair<'a> {
    pub(super) fn build(
        experiment: &'a SteeringExperiment<'a>,
        model_indices: Sides<usize>,
        Sides { source, target }: Sides<&'a CorpusActivations<'a>>,
    ) -> Result<Self> {
        let pairing = TokenPairing {
            corpus: experiment.corpus,
            concepts: &experiment.config.split.fit,
            include_chats: true,
            cache: &experiment.cache,
        };
        let token_moments =
            pairing.compute_moments(source.get_model_block(), target.get_model_block())?;
        let mut vectors = Vec::new();
        for &(behaviour, ref data) in &experiment.behaviours {
            vectors.push(BehaviourVectors {
                behaviour,
                data,
                source: build_vector(&source.run, &data.contrast, source.block)?,
                native: build_vector(&target.run, &data.contrast, target.block)?,
            });
        }
        Ok(Self { experiment, model_indices, source, target, token_moments, vectors })
    }

    pub(super) fn get_vectors(&self, behaviour: PaperBehaviour) -> &BehaviourVectors<'a> {
        &self.vectors[behaviour as usize]
    }

    pub(super) fn fit_translator(&self, kind: TranslatorKind) -> Result<Translator> {
        let (source, target) = (&self.source.features, &self.target.features);
        kind.fit(source, target, &self.experiment.config, || Ok(self.token_moments.clone()))
    }

    /// An evaluator of `choices` in the target, in the target's own chat format.
    pub(super) fn build_evaluator(&self, choices: &[Choice]) -> Result<LogOddsEvaluator<'a>> {
        let chat_format = ChatFormat::for_models(&[self.target.run.model()]);
        LogOddsEvaluator::new(&self.target.run, &chat_format, choices, &self.experiment.cache)
    }

    /// The effect of `vector` in the target. Steps that measure the same one share a cache entry.
    pub(super) fn measure_effect(
        &self,
        choices: &[Choice],
        vector: &SteeringVector,
    ) -> Result<Effect> {
        self.build_evaluator(choices)?.measure_effect(
            self.target.block,
            vector,
            self.experiment.strength,
        )
    }
}
