//! The sparse autoencoders of section 6: loading, training and evaluating them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use conceptology_residual::Input;
use conceptology_sae::{Evaluation, Sae, Training};
use faer::{Mat, MatRef};
use strum::{Display, VariantArray};

use super::model_pair::ModelPair;
use crate::pipeline::cache::RunKey;
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::progress;
use crate::pipeline::transfer::{CorpusActivations, Sides};

/// Which SAE of a [`SaeSet`]. It displays as the SAE's directory name and figure prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SaeRole {
    /// Trained on the source model.
    Source,
    /// Trained on the target model.
    Target,
    /// Trained on the source model from another seed.
    SecondSeed,
}

/// The size of each trained SAE and of its data.
#[derive(Clone, Copy, Debug)]
pub struct SaeTrainingConfig {
    /// The dictionary size.
    pub feature_count: usize,
    /// The number of active features per token.
    pub top_k: usize,
    /// The maximum number of distinct tokens, which are held in memory.
    pub max_token_count: usize,
    /// The number of tokens over all epochs.
    pub training_token_count: usize,
}

/// An SAE for each model, and perhaps a second one for the source.
#[derive(Debug)]
pub struct SaeSet {
    pub(super) saes: Sides<Sae>,
    pub(super) second_seed: Option<Sae>,
    /// The block whose output each model's SAE encodes.
    pub blocks: Sides<usize>,
}

/// The quality of one SAE.
#[derive(Debug)]
pub struct SaeEvaluation {
    /// Which SAE.
    pub role: SaeRole,
    /// On held-out texts.
    pub evaluation: Evaluation,
    /// Absent if the SAE's file does not record it.
    pub training_token_count: Option<u64>,
}

/// The texts of `corpus` for training, and the last twentieth for evaluation.
pub fn split_texts(corpus: &Corpus) -> (Vec<Input>, Vec<Input>) {
    let mut training = corpus.format_inputs(&corpus.list_concepts());
    let held_out = training.split_off(training.len() * 19 / 20);
    (training, held_out)
}

impl SaeSet {
    /// Each SAE of `paths` must record its block.
    pub fn load(paths: Sides<&PathBuf>, second_seed_path: Option<&PathBuf>) -> Result<Self> {
        let saes = paths.try_map(Sae::load)?;
        let get_block = |sae: &Sae, path: &Path| {
            sae.origin().block().with_context(|| {
                format!("SAE {} does not record which block's output it encodes", path.display())
            })
        };
        let blocks = Sides {
            source: get_block(&saes.source, paths.source)?,
            target: get_block(&saes.target, paths.target)?,
        };
        Ok(Self { saes, second_seed: second_seed_path.map(Sae::load).transpose()?, blocks })
    }

    /// Trains all three on `texts`, at the blocks of `pair`. Each is cached, so a stopped run resumes.
    pub fn train(
        pair: &ModelPair<'_>,
        texts: &[Input],
        config: SaeTrainingConfig,
        context: &ExperimentContext,
    ) -> Result<Self> {
        let quick_config = SaeTrainingConfig {
            feature_count: config.feature_count.min(128),
            training_token_count: config.training_token_count.min(30_000),
            ..config
        };
        let config = context.select_size(config, quick_config);
        let mut trainer = SaeTrainer { model: &pair.source, texts, config, context, rows: None };
        let source = trainer.load_or_train(context.seed)?;
        let second_seed = Some(trainer.load_or_train(!context.seed)?);
        trainer = SaeTrainer { model: &pair.target, rows: None, ..trainer };
        let target = trainer.load_or_train(context.seed)?;
        let blocks = pair.get_sides().map(|side| side.block);
        Ok(Self { saes: Sides { source, target }, second_seed, blocks })
    }

    /// Each SAE that is present, with its role.
    pub fn list_saes(&self) -> Vec<(SaeRole, &Sae)> {
        let mut saes =
            vec![(SaeRole::Source, &self.saes.source), (SaeRole::Target, &self.saes.target)];
        saes.extend(self.second_seed.as_ref().map(|sae| (SaeRole::SecondSeed, sae)));
        saes
    }

    /// Evaluates each SAE on every token of `texts`.
    pub fn evaluate(&self, pair: &ModelPair<'_>, texts: &[Input]) -> Result<Vec<SaeEvaluation>> {
        let rows = pair.get_sides().try_map(|model| read_token_rows(model, texts, usize::MAX))?;
        let evaluate_sae = |(role, sae): (SaeRole, &Sae)| {
            let (rows, name) = match role {
                SaeRole::Source | SaeRole::SecondSeed => (&rows.source, &pair.source.name),
                SaeRole::Target => (&rows.target, &pair.target.name),
            };
            let evaluation = sae
                .evaluate(rows.as_ref())
                .with_context(|| format!("SAE `{role}` cannot encode the activations of {name}"))?;
            Ok(SaeEvaluation {
                role,
                evaluation,
                training_token_count: sae.origin().training_tokens,
            })
        };
        self.list_saes().into_iter().map(evaluate_sae).collect()
    }
}

/// Trains SAEs on one model.
struct SaeTrainer<'a> {
    model: &'a CorpusActivations<'a>,
    texts: &'a [Input],
    config: SaeTrainingConfig,
    context: &'a ExperimentContext,
    /// Read on the first cache miss, and shared between seeds.
    rows: Option<Mat<f32>>,
}

impl SaeTrainer<'_> {
    fn load_or_train(&mut self, seed: u64) -> Result<Sae> {
        let SaeTrainingConfig { feature_count, top_k, max_token_count, training_token_count } =
            self.config;
        let key = RunKey::new("sae")
            .with(&(self.model.block, feature_count, top_k, max_token_count, training_token_count))
            .with_run(&self.model.run, self.texts)?
            .with(&seed);
        let cache = self.context.open_cache()?;
        key.get_or_compute_files(
            &cache,
            |path| Sae::load(path),
            |sae, path| sae.save(path),
            || self.train_sae(seed),
        )
    }

    fn train_sae(&mut self, seed: u64) -> Result<Sae> {
        let Self { model, texts, config, .. } = *self;
        let rows = match &mut self.rows {
            Some(rows) => rows,
            unread => unread.insert(read_token_rows(model, texts, config.max_token_count)?),
        };
        let token_count = rows.nrows();
        let epoch_count = config.training_token_count.div_ceil(token_count);
        let update_progress =
            progress::track_task(format!("Training on {token_count} tokens of {}", model.name));
        let training = Training::top_k(config.feature_count, config.top_k).seed(seed);
        let sae = training.fit_with_progress(Mat::as_ref(rows), epoch_count, |state| {
            update_progress(state.tokens as usize, epoch_count * token_count)
        })?;
        Ok(sae.trained_on(model.run.model().name(), model.block))
    }
}

/// One row for each token, from the shortest prefix of `texts` that has `max_token_count` tokens.
fn read_token_rows(
    model: &CorpusActivations<'_>,
    texts: &[Input],
    max_token_count: usize,
) -> Result<Mat<f32>> {
    let (mut encoded, mut token_count) = (model.run.encode(texts)?, 0);
    encoded.retain(|text| {
        let is_needed = token_count < max_token_count.max(1);
        token_count += text.pooled().len();
        is_needed
    });
    let task = progress::track_task(format!("Reading tokens with {}", model.name));
    let mut values = Vec::new();
    model.run.clone().progress(task).read_tokens(&encoded, &[model.block], |tokens| {
        values.extend(tokens.rows().row_iter().flat_map(|row| row.iter().copied()));
        anyhow::Ok(())
    })?;
    let width = model.run.model().width();
    Ok(MatRef::from_row_major_slice(&values, values.len() / width, width).to_owned())
}
