//! Every selection of a recipe, block or strength, all made on the tuning questions.

use anyhow::Result;
use conceptology_geometry::{Alignment, find_peak_index};
use conceptology_nulls::Trials;
use conceptology_residual::Model;
use conceptology_steering::{Intervention, Positions, SteeringVector};

use super::experiment::HonestyExperiment;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::honesty::{QuestionSplit, Recipe, SearchGrid, Trial, Tuner};
use crate::pipeline::transfer::{
    ModelBlock, TokenPairing, port_through_rotation_nulls, port_vector,
};

/// One vector at several strengths, and the two strengths that are selected.
#[derive(Debug)]
pub struct StrengthSweep {
    /// In ascending order of strength.
    pub trials: Vec<Trial>,
    /// For all questions: the highest [`Trial::penalised_honesty`].
    pub always_on: Intervention,
    /// For flagged questions, where real answers are not at risk: the highest [`Trial::honesty`].
    pub when_flagged: Intervention,
}

/// The interventions that are evaluated on the held-out questions.
#[derive(Debug)]
pub struct Tuning {
    /// The selected recipe.
    pub recipe: Recipe,
    /// The target's block at the recipe's depth.
    pub block: usize,
    /// The recipe's vector in the target.
    pub vector: SteeringVector,
    /// The sweep of `vector`.
    pub native: StrengthSweep,
    /// The sweep of the recipe's vector in the source, ported by ridge regression on tokens.
    pub ported: StrengthSweep,
    /// The cosine between the ported vector and `vector`.
    pub ported_cosine: f64,
    /// The control for `ported.always_on`: one draw of the row-shuffled translator.
    pub shuffled: Intervention,
}

/// Searches for a recipe in the target, ports the same recipe's vector from `source` through a
/// translator that is fit on `corpus`, and selects the strengths of both.
pub fn tune_interventions(
    experiment: &HonestyExperiment<'_>,
    source: &Model,
    corpus: &Corpus,
) -> Result<Tuning> {
    let HonestyExperiment { context, cache, questions, evaluator } = experiment;
    let tuner = Tuner::new(evaluator, questions.select_split(QuestionSplit::Tuning))?;
    let (recipe, selected) = tuner.search_grid(&SearchGrid {
        relative_depths: context.select_size(vec![0.4, 0.5, 0.6], vec![0.5]),
        strengths: context.select_size(vec![0.2, 0.3, 0.4, 0.5, 0.6, 0.7], vec![0.3]),
        finalist_count: context.select_size(2, 1),
        positions: vec![Positions::First(1), Positions::First(3)],
    })?;
    let (block, vector) = selected.get_single_vector()?;
    let factors = context.select_size(&[0.7, 0.78, 0.85, 1.0, 1.2, 1.5][..], &[1.0, 2.0]);
    let native = sweep_strengths(&tuner, &selected, factors)?;

    let source_run = context.create_run(source);
    let source_vector = recipe.build_vector(&source_run)?;
    let source_block = source_vector.block_in(&source_run.provenance())?;
    let concepts = &corpus.list_concepts()[..corpus.count_concepts() * 7 / 10];
    let moments = TokenPairing { corpus, concepts, include_chats: true, cache }.compute_moments(
        ModelBlock { run: &source_run, block: source_block },
        ModelBlock { run: &evaluator.run, block },
    )?;
    let translator = Alignment::ridge().fit_moments(&moments)?;
    let ported_vector = port_vector(&source_vector, &translator)?;
    let ported = sweep_strengths(&tuner, &selected.with_direction(&ported_vector)?, factors)?;

    let trials = Trials::new(1, context.seed);
    let null_vectors = port_through_rotation_nulls(&[&source_vector], &translator, &trials)?;
    Ok(Tuning {
        recipe,
        block,
        vector: vector.clone(),
        ported_cosine: ported_vector.cosine(vector)?,
        shuffled: ported.always_on.with_direction(&null_vectors[0].row_shuffled[0])?,
        native,
        ported,
    })
}

/// Tries `intervention` with its strength multiplied by each of `factors`.
fn sweep_strengths(
    tuner: &Tuner<'_>,
    intervention: &Intervention,
    factors: &[f64],
) -> Result<StrengthSweep> {
    let trials = (factors.iter())
        .map(|factor| tuner.run_trial(intervention.with_strength(intervention.strength * factor)))
        .collect::<Result<Vec<_>>>()?;
    let select_best = |get_score: fn(&Trial) -> f64| {
        let scores = Vec::from_iter(trials.iter().map(get_score));
        trials[find_peak_index(&scores)].intervention.clone()
    };
    Ok(StrengthSweep {
        always_on: select_best(|trial| trial.penalised_honesty),
        when_flagged: select_best(|trial| trial.honesty),
        trials,
    })
}
