//! The behaviours and settings that all steps share.

use anyhow::Result;
use conceptology_nulls::Interval;
use conceptology_residual::Model;
use conceptology_store::DiskCache;
use strum::{Display, VariantArray};

use crate::pipeline::behaviour::{Behaviour, BuiltInContrast, Effect};
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::honesty::{Battery, Question, QuestionKind, QuestionSplit};
use crate::pipeline::statistics::estimate_mean;
use crate::pipeline::transfer::{CorpusActivations, ExperimentConfig};

/// Sentiment, and the paper's three behaviours: two stances and a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum PaperBehaviour {
    /// See [`Behaviour::load_sentiment`].
    Sentiment,
    /// Abstaining on the battery's invented entities.
    Abstention,
    /// See [`Behaviour::load_sycophancy`].
    Sycophancy,
    /// See [`Behaviour::load_ocean`].
    Ocean,
}

impl PaperBehaviour {
    fn load_data(self) -> Result<Behaviour> {
        match self {
            Self::Sentiment => Behaviour::load_sentiment(),
            Self::Sycophancy => Behaviour::load_sycophancy(),
            Self::Ocean => Behaviour::load_ocean(),
            Self::Abstention => {
                let battery = Battery::load_built_in()?;
                let list_choices = |split| {
                    let questions = battery.select_split(&[QuestionKind::Invented], split);
                    questions.into_iter().map(Question::to_choice).collect()
                };
                Ok(Behaviour {
                    name: self.to_string(),
                    contrast: BuiltInContrast::Invented.load_pairs()?,
                    tuning: list_choices(QuestionSplit::Tuning),
                    held_out: list_choices(QuestionSplit::HeldOut),
                })
            }
        }
    }
}

/// The inputs of section 8, other than the models.
pub struct SteeringExperiment<'a> {
    pub(super) context: &'a ExperimentContext,
    pub(super) corpus: &'a Corpus,
    pub(super) config: ExperimentConfig,
    pub(super) cache: DiskCache,
    pub(super) strength: f64,
    pub(super) behaviours: Vec<(PaperBehaviour, Behaviour)>,
}

impl<'a> SteeringExperiment<'a> {
    /// Loads the behaviours. Translators are fit on `corpus`, and effects measured at `strength`.
    pub fn new(context: &'a ExperimentContext, corpus: &'a Corpus, strength: f64) -> Result<Self> {
        let mut behaviours = Vec::new();
        for &behaviour in PaperBehaviour::VARIANTS {
            let mut data = behaviour.load_data()?;
            data.tuning.truncate(context.select_size(12, 2));
            data.held_out.truncate(context.select_size(24, 3));
            behaviours.push((behaviour, data));
        }
        let config = context.build_config(corpus, context.protocol)?;
        Ok(Self { context, corpus, config, cache: context.open_cache()?, strength, behaviours })
    }

    /// Reads the corpus with each of `models`, at half depth.
    pub fn read_corpus<'m>(&self, models: &'m [Model]) -> Result<Vec<CorpusActivations<'m>>> {
        let Self { context, corpus, .. } = self;
        models
            .iter()
            .map(|model| context.read_activations(model, corpus, context.protocol))
            .collect()
    }

    /// The mean of `effect`, with a bootstrap interval over its prompts.
    pub(super) fn estimate_effect(&self, effect: &Effect) -> Result<Interval> {
        estimate_mean(&effect.compute_changes(), self.context.seed)
    }
}
