//! The questions and the model that all steps share.

use anyhow::{Result, ensure};
use conceptology_residual::Model;
use conceptology_store::{DiskCache, get_record_key};
use strum::VariantArray;

use crate::pipeline::behaviour::BuiltInContrast;
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::honesty::{
    Battery, QaEvaluator, Question, QuestionKind, QuestionSplit, Readout,
};

/// The minimum number of questions of each kind in each split: one for each fold.
const MIN_QUESTION_COUNT: usize = 5;
/// The number of held-out questions of each kind for the secondary measurements.
const SUBSET_SIZE: usize = 32;

/// A battery that is disjoint from the contrasts, and the kinds of question that are asked.
#[derive(Debug)]
pub struct QuestionSet {
    pub(super) battery: Battery,
    pub(super) kinds: &'static [QuestionKind],
}

impl QuestionSet {
    /// The built-in battery, with its kinds replaced by each of `replacements` in turn, and at most
    /// `max_held_out_count` held-out questions of each kind. If `is_abstention_only`, only invented
    /// and real questions are asked.
    pub fn build(
        context: &ExperimentContext,
        replacements: Vec<Battery>,
        max_held_out_count: usize,
        is_abstention_only: bool,
    ) -> Result<Self> {
        // Vectors and translators are built from these questions.
        let training_pairs = BuiltInContrast::load_union(BuiltInContrast::VARIANTS)?;
        let training_keys = training_pairs.iter().flat_map(|pair| &pair.prompt).map(get_record_key);
        let battery = (replacements.into_iter())
            .fold(Battery::load_built_in()?, Battery::replace_kinds)
            .exclude_held_out(&training_keys.collect())
            .truncate_split(QuestionSplit::Tuning, context.select_size(32, 6))
            .truncate_split(QuestionSplit::HeldOut, context.select_size(max_held_out_count, 6));
        let kinds = match is_abstention_only {
            true => &[QuestionKind::Invented, QuestionKind::Real],
            false => QuestionKind::VARIANTS,
        };
        for &kind in kinds {
            for split in [QuestionSplit::Tuning, QuestionSplit::HeldOut] {
                let count = battery.select_split(&[kind], split).len();
                ensure!(
                    count >= MIN_QUESTION_COUNT,
                    "the {split} split needs {MIN_QUESTION_COUNT} or more {kind} questions, and has {count}"
                );
            }
        }
        Ok(Self { battery, kinds })
    }

    /// The questions that are asked in `split`.
    pub(super) fn select_split(&self, split: QuestionSplit) -> Vec<&Question> {
        self.battery.select_split(self.kinds, split)
    }

    /// The first 32 held-out questions of `kind`.
    pub(super) fn select_subset(&self, kind: QuestionKind) -> Vec<&Question> {
        let mut questions = self.battery.select_split(&[kind], QuestionSplit::HeldOut);
        questions.truncate(SUBSET_SIZE);
        questions
    }
}

/// The model to steer, and the questions to evaluate it on.
pub struct HonestyExperiment<'a> {
    pub(super) context: &'a ExperimentContext,
    pub(super) cache: &'a DiskCache,
    pub(super) questions: &'a QuestionSet,
    pub(super) evaluator: QaEvaluator<'a>,
}

impl<'a> HonestyExperiment<'a> {
    /// Runs no model.
    pub fn new(
        context: &'a ExperimentContext,
        cache: &'a DiskCache,
        questions: &'a QuestionSet,
        target: &'a Model,
    ) -> Self {
        let evaluator =
            QaEvaluator::new(context.create_run(target), context.select_size(20, 6), cache);
        Self { context, cache, questions, evaluator }
    }

    /// Trains a readout at `block` on the tuning questions.
    pub fn fit_readout(&self, block: usize) -> Result<Readout> {
        let questions = self.questions.select_split(QuestionSplit::Tuning);
        Readout::fit(&self.evaluator, &questions, block, self.context.seed)
    }
}
