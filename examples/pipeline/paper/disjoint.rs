//! Section 7b: the geometry of models that are trained from scratch on disjoint alphabets.

use anyhow::{Result, ensure};
use conceptology_geometry::{Correlation, find_block_at_depth};
use conceptology_nulls::{Anisotropy, Outcome, Permutation, Trials};
use conceptology_residual::{Device, Model, Trained, Training};
use faer::Mat;
use strum::{Display, VariantArray};

use super::clusters::AnisotropyVerdict;
use super::synthetic_world::{Language, World, find_shared_symbols};
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::progress;
use crate::pipeline::transfer::compute_similarity;

const TRAINING_SENTENCES_PER_CREATURE: usize = 400;
const POOLED_SENTENCES_PER_CREATURE: usize = 12;
const BATCH_SIZE: usize = 64;

/// The size and training of every model.
#[derive(Clone, Copy, Debug)]
pub struct TrainingConfig {
    /// The number of blocks.
    pub depth: usize,
    /// The width of the residual stream.
    pub width: usize,
    /// The number of optimiser steps.
    pub step_count: usize,
    /// Where to train.
    pub device: Device,
}

/// One of the models. It displays as the model's directory name, and its index offsets the seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
pub enum ModelRole {
    /// Trained on the Latin corpus.
    Latin,
    /// Trained on the Greek corpus.
    Greek,
    /// A second seed on the Latin corpus.
    #[strum(to_string = "Latin-again")]
    LatinAgain,
    /// A second seed on the Greek corpus.
    #[strum(to_string = "Greek-again")]
    GreekAgain,
    /// Trained on a Greek corpus about an unrelated world.
    #[strum(to_string = "other-world")]
    OtherWorld,
    /// Initialised with the Latin vocabulary.
    #[strum(to_string = "Latin-untrained")]
    LatinUntrained,
    /// Initialised with the Greek vocabulary.
    #[strum(to_string = "Greek-untrained")]
    GreekUntrained,
}

impl ModelRole {
    fn get_language(self) -> Language {
        match self {
            Self::Latin | Self::LatinAgain | Self::LatinUntrained => Language::Latin,
            Self::Greek | Self::GreekAgain | Self::GreekUntrained | Self::OtherWorld => {
                Language::Greek
            }
        }
    }

    fn is_trained(self) -> bool {
        !matches!(self, Self::LatinUntrained | Self::GreekUntrained)
    }
}

/// The two training corpora of the world.
#[derive(Debug)]
pub struct CorpusAudit {
    /// The Latin sentences.
    pub latin: Vec<String>,
    /// The Greek sentences.
    pub greek: Vec<String>,
    /// The number of characters other than the space that occur in both.
    pub shared_symbol_count: usize,
}

/// One row for each creature from each model.
#[derive(Debug, Default)]
pub struct CreatureRows(Vec<Mat<f64>>);

/// What is kept of the models after training.
#[derive(Debug, Default)]
pub struct TrainedModels {
    /// The loss at each step, for the models that are trained.
    pub losses: Vec<(ModelRole, Vec<f64>)>,
    /// From each creature's name alone.
    pub name_rows: CreatureRows,
    /// The mean over new sentences about each creature.
    pub sentence_rows: CreatureRows,
}

/// The RSA of two models, against two nulls.
#[derive(Debug)]
pub struct RsaTest {
    /// Spearman's correlation of the cosines between creatures.
    pub rsa: f64,
    /// Against samples with the second model's covariance.
    pub anisotropy: Outcome,
    /// Against permuted creatures.
    pub shuffle: Outcome,
}

/// The RSA across alphabets, with its replication, ceilings and controls.
#[derive(Debug)]
pub struct GeometryComparison {
    /// Latin against Greek.
    pub disjoint: RsaTest,
    /// The same, from second seeds.
    pub fresh_seeds: RsaTest,
    /// Two seeds on the Latin corpus.
    pub latin_ceiling: RsaTest,
    /// Two seeds on the Greek corpus.
    pub greek_ceiling: RsaTest,
    /// Latin against Greek, before training.
    pub untrained: RsaTest,
    /// Latin against the Greek of an unrelated world.
    pub other_world: RsaTest,
}

/// Whether the geometry is shared across alphabets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DisjointVerdict {
    /// Both pairs of seeds exceed the anisotropy null, untrained models and the unrelated world.
    Shared,
    /// At least one pair does not.
    NotAboveControls,
}

impl GeometryComparison {
    /// The geometric mean of the two same-corpus RSAs.
    pub fn compute_ceiling(&self) -> f64 {
        (self.latin_ceiling.rsa * self.greek_ceiling.rsa).max(0.0).sqrt()
    }

    /// The RSA across alphabets, as a fraction of the ceiling.
    pub fn compute_ceiling_fraction(&self) -> f64 {
        self.disjoint.rsa / self.compute_ceiling()
    }

    /// Whether the RSA across alphabets exceeds its null and controls.
    pub fn judge(&self) -> DisjointVerdict {
        let exceeds_controls = |test: &RsaTest| {
            AnisotropyVerdict::from_outcome(&test.anisotropy) == AnisotropyVerdict::ExceedsNull
                && test.rsa > self.untrained.rsa.max(self.other_world.rsa)
        };
        match exceeds_controls(&self.disjoint) && exceeds_controls(&self.fresh_seeds) {
            true => DisjointVerdict::Shared,
            false => DisjointVerdict::NotAboveControls,
        }
    }
}

/// The results of section 7b.
#[derive(Debug)]
pub struct DisjointResult {
    /// How the models were trained.
    pub config: TrainingConfig,
    /// From [`audit_corpora`].
    pub audit: CorpusAudit,
    /// See [`TrainedModels::losses`].
    pub losses: Vec<(ModelRole, Vec<f64>)>,
    /// On [`TrainedModels::name_rows`].
    pub names: GeometryComparison,
    /// On [`TrainedModels::sentence_rows`].
    pub sentences: GeometryComparison,
}

/// Generates the training corpora of `seed`, and fails if they share a symbol.
pub fn audit_corpora(seed: u64) -> Result<CorpusAudit> {
    let world = World::new(seed);
    let [latin, greek] = [Language::Latin, Language::Greek]
        .map(|language| world.draw_sentences(language, TRAINING_SENTENCES_PER_CREATURE, seed));
    let shared = find_shared_symbols(&latin, &greek);
    ensure!(shared.is_empty(), "the Latin and Greek corpora share the symbols {shared:?}");
    Ok(CorpusAudit { latin, greek, shared_symbol_count: shared.len() })
}

/// Trains the model of every [`ModelRole`], and reads it at half depth. `save_and_load` makes a
/// runnable model of the weights.
pub fn train_models(
    config: TrainingConfig,
    context: &ExperimentContext,
    mut save_and_load: impl FnMut(ModelRole, &Trained) -> Result<Model>,
) -> Result<TrainedModels> {
    let (seed, mut models) = (context.seed, TrainedModels::default());
    for &role in ModelRole::VARIANTS {
        let world = if role == ModelRole::OtherWorld {
            World::new_unrelated(seed)
        } else {
            World::new(seed)
        };
        let language = role.get_language();
        let training = Training::new(config.depth, config.width)
            .steps(if role.is_trained() { config.step_count } else { 0 })
            .batch(BATCH_SIZE)
            .seed(seed.wrapping_mul(16).wrapping_add(role as u64))
            .device(config.device);
        let sentences = world.draw_sentences(language, TRAINING_SENTENCES_PER_CREATURE, seed);
        let trained = training
            .fit_with_progress(&sentences, progress::track_task(format!("Training {role}")))?;
        let model = save_and_load(role, &trained)?;
        models.losses.extend(role.is_trained().then_some((role, trained.losses)));

        // An uncached run, because every run of the experiment trains new models.
        let (run, block) =
            (model.run().protocol(context.protocol), find_block_at_depth(0.5, model.depth()));
        let read_rows =
            |texts: Vec<String>| anyhow::Ok(run.read(&texts, &[block])?.block(block)?.to_owned());
        models.name_rows.0.push(read_rows(world.list_names(language))?);
        let rows = read_rows(world.draw_sentences(language, POOLED_SENTENCES_PER_CREATURE, !seed))?;
        models.sentence_rows.0.push(average_row_groups(&rows, POOLED_SENTENCES_PER_CREATURE));
    }
    Ok(models)
}

/// Tests the RSA of each pair of models in [`GeometryComparison`].
pub fn compare_geometries(
    rows: &CreatureRows,
    context: &ExperimentContext,
) -> Result<GeometryComparison> {
    use ModelRole::{
        Greek, GreekAgain, GreekUntrained, Latin, LatinAgain, LatinUntrained, OtherWorld,
    };
    let trials = Trials::new(context.get_draw_count(), context.seed);
    let test_pair = |first: ModelRole, second: ModelRole| {
        test_rsa(&rows.0[first as usize], &rows.0[second as usize], &trials)
    };
    Ok(GeometryComparison {
        disjoint: test_pair(Latin, Greek)?,
        fresh_seeds: test_pair(LatinAgain, GreekAgain)?,
        latin_ceiling: test_pair(Latin, LatinAgain)?,
        greek_ceiling: test_pair(Greek, GreekAgain)?,
        untrained: test_pair(LatinUntrained, GreekUntrained)?,
        other_world: test_pair(Latin, OtherWorld)?,
    })
}

fn test_rsa(first: &Mat<f64>, second: &Mat<f64>, trials: &Trials<'_>) -> Result<RsaTest> {
    let rsa =
        compute_similarity(first)?.rsa(&compute_similarity(second)?, Correlation::Spearman)?;
    Ok(RsaTest {
        rsa: rsa.value(),
        anisotropy: trials.run(&Anisotropy::new(second.as_ref())?, |draw| {
            anyhow::Ok(rsa.against(&compute_similarity(draw)?)?)
        })?,
        shuffle: trials.run(&Permutation::all(second.nrows()), |order| rsa.reordered(order))?,
    })
}

/// The mean of each `group_size` consecutive rows.
fn average_row_groups(rows: &Mat<f64>, group_size: usize) -> Mat<f64> {
    Mat::from_fn(rows.nrows() / group_size, rows.ncols(), |group, column| {
        rows.col(column).subrows(group * group_size, group_size).sum() / group_size as f64
    })
}
