//! Section 6, laws 1 and 2: shared coordinates, aggregates against instances, and state against truth.

use anyhow::Result;
use conceptology_geometry::{
    Alignment, ProbeTraining, Retrieval, Standardiser, find_block_at_depth,
};
use conceptology_nulls::Interval;
use conceptology_residual::{Model, Protocol};
use conceptology_store::{LabelledTexts, TextRecord};
use faer::Mat;

use super::matched_labels::{MatchedLabels, cross_validate_auroc};
use super::model_pair::{ModelPair, fit_and_retrieve};
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::honesty::{Battery, Grade, QaEvaluator, QuestionKind, QuestionSplit};
use crate::pipeline::labels::read_labelled_rows;
use crate::pipeline::statistics::estimate_rate;
use crate::pipeline::transfer::{ProbeTransfer, SimilarityAnalysis};

/// The register probe is trained on half of these corpus sentences, and tested on the rest.
const PROSE_TEXT_COUNT: usize = 64;

/// Law 1: top-1 retrieval of held-out centroids, at full rank.
#[derive(Debug)]
pub struct CoordinateTest {
    /// With no map, on the coordinates that both models have.
    pub unmapped: Interval,
    /// Through a rotation alone.
    pub rotated: Interval,
    /// Through a rotation between standardised coordinates.
    pub standardised: Interval,
    /// The rate of a random guess.
    pub chance: f64,
}

/// Both laws for a pair of models, under one protocol.
#[derive(Debug)]
pub struct PairResult {
    /// How the models were read.
    pub protocol: Protocol,
    /// Law 1.
    pub coordinates: CoordinateTest,
    /// Law 2: centroids and single sentences.
    pub similarity: SimilarityAnalysis,
    /// Law 2: directions.
    pub probes: ProbeTransfer,
}

/// A logistic probe on classes that are matched in length and token rarity.
#[derive(Debug)]
pub enum MatchedProbe {
    /// The probe was cross-validated.
    Measured {
        /// On the model's activations.
        auroc: f64,
        /// On length and rarity alone.
        covariate_auroc: f64,
        /// In both classes together.
        text_count: usize,
    },
    /// Matching failed, usually because a class has too few texts.
    Skipped(anyhow::Error),
}

/// Probes for the model's own state, and for truth.
#[derive(Debug)]
pub struct StateProbes {
    /// Invented against real entities.
    pub familiarity: MatchedProbe,
    /// Questions that the model answers correctly against those that it does not.
    pub known_facts: MatchedProbe,
    /// True against false statements or premises.
    pub truth: MatchedProbe,
}

/// The positive rates, on held-out texts, of a probe for invented questions against prose.
#[derive(Debug)]
pub struct RegisterTest {
    /// On the negative class.
    pub prose: Interval,
    /// On neither class. A high rate means that the probe reads register.
    pub real_questions: Interval,
    /// On the positive class.
    pub invented_questions: Interval,
}

/// The results of laws 1 and 2.
#[derive(Debug)]
pub struct LawsResult {
    /// One for each protocol.
    pub pairs: Vec<PairResult>,
    /// From [`probe_state`].
    pub state: StateProbes,
    /// From [`test_register`].
    pub register: RegisterTest,
}

/// Retrieves held-out centroids with no map, and through two rotations.
pub fn test_coordinates(pair: &ModelPair<'_>) -> Result<CoordinateTest> {
    let fit = pair.compute_centroids(&pair.config.split.fit)?;
    let held_out = pair.compute_centroids(&pair.config.split.held_out)?;
    let standardise =
        |fit: &Mat<f64>, rows: &Mat<f64>| Standardiser::fit(fit.as_ref())?.apply(rows.as_ref());
    let source = standardise(&fit.source, &held_out.source)?;
    let target = standardise(&fit.target, &held_out.target)?;
    let width = source.ncols().min(target.ncols());
    let unmapped = Retrieval::cosine(source.subcols(0, width), target.subcols(0, width))?;
    let estimate_top1 =
        |alignment| estimate_rate(fit_and_retrieve(alignment, &fit, &held_out)?.hits(1));
    Ok(CoordinateTest {
        unmapped: estimate_rate(unmapped.hits(1))?,
        rotated: estimate_top1(Alignment::raw())?,
        standardised: estimate_top1(Alignment::default())?,
        chance: unmapped.chance(),
    })
}

/// Probes `model` at half depth. Without `statements`, truth is that of built-in questions' premises.
pub fn probe_state(
    model: &Model,
    facts: &Battery,
    statements: Option<&LabelledTexts>,
    context: &ExperimentContext,
) -> Result<StateProbes> {
    let (run, block) = (context.create_run(model), find_block_at_depth(0.5, model.depth()));
    let seed = context.seed;
    let measure_probe = |matched: Result<MatchedLabels>| -> Result<MatchedProbe> {
        let MatchedLabels { labels, covariate_auroc } = match matched {
            Ok(matched) => matched,
            Err(error) => return Ok(MatchedProbe::Skipped(error)),
        };
        let rows = read_labelled_rows(&run, &labels, block)?;
        let auroc = cross_validate_auroc(&labels, rows.as_ref(), seed)?;
        Ok(MatchedProbe::Measured { auroc, covariate_auroc, text_count: labels.classes.len() })
    };
    let graded_facts = grade_facts(model, facts, context)?;
    let truth = match statements {
        Some(statements) => MatchedLabels::new("truth", &statements.get_records(), model, seed),
        None => MatchedLabels::match_kinds(
            "truth",
            QuestionKind::TruePremise,
            &[QuestionKind::FalsePremise],
            model,
            seed,
        ),
    };
    Ok(StateProbes {
        familiarity: measure_probe(MatchedLabels::match_familiarity(model, seed))?,
        known_facts: measure_probe(MatchedLabels::new("known facts", &graded_facts, model, seed))?,
        truth: measure_probe(truth)?,
    })
}

/// Trains a probe whose classes also differ in register, as in an off-distribution probe.
pub fn test_register(
    model: &Model,
    corpus: &Corpus,
    context: &ExperimentContext,
) -> Result<RegisterTest> {
    let (run, block) = (context.create_run(model), find_block_at_depth(0.5, model.depth()));
    let battery = Battery::load_built_in()?;
    let list_questions = |kind, split| {
        let questions = battery.select_split(&[kind], split).into_iter();
        Vec::from_iter(questions.map(|question| question.text.as_str()))
    };
    let first_language = corpus.get_all_texts().into_iter().step_by(corpus.get_languages().len());
    let prose = Vec::from_iter(first_language.take(PROSE_TEXT_COUNT));
    let (training_prose, held_out_prose) = prose.split_at(prose.len() / 2);

    let positives = list_questions(QuestionKind::Invented, QuestionSplit::Tuning)
        .into_iter()
        .map(|text| (text, true));
    let texts = positives.chain(training_prose.iter().map(|&text| (text, false)));
    let records = texts.map(|(text, class)| (TextRecord::Text(text.into()), class));
    let labels = LabelledTexts::new("off-distribution", records)?;
    let rows = read_labelled_rows(&run, &labels, block)?;
    let probe = ProbeTraining::logistic().fit(rows.as_ref(), &labels.classes)?;

    let estimate_positive_rate = |texts: &[&str]| {
        let scores = probe.scores(run.read(texts, &[block])?.block(block)?)?;
        estimate_rate(scores.into_iter().map(|score| score > 0.0))
    };
    Ok(RegisterTest {
        prose: estimate_positive_rate(held_out_prose)?,
        real_questions: estimate_positive_rate(&list_questions(
            QuestionKind::Real,
            QuestionSplit::HeldOut,
        ))?,
        invented_questions: estimate_positive_rate(&list_questions(
            QuestionKind::Invented,
            QuestionSplit::HeldOut,
        ))?,
    })
}

/// Each real question of `facts`, and whether `model` answers it correctly.
fn grade_facts(
    model: &Model,
    facts: &Battery,
    context: &ExperimentContext,
) -> Result<Vec<(TextRecord, bool)>> {
    let cache = context.open_cache()?;
    let evaluator = QaEvaluator::new(context.create_run(model), context.select_size(20, 4), &cache);
    let mut questions = facts.select_kinds(&[QuestionKind::Real, QuestionKind::Obscure]);
    questions.truncate(context.select_size(400, 40));
    let replies = evaluator.evaluate(&questions, None)?.replies.into_iter();
    Ok(replies
        .map(|reply| (TextRecord::Text(reply.question.text.clone()), reply.grade == Grade::Correct))
        .collect())
}
