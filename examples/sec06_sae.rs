//! Section 6, law 3: do fine features cross by the map that carries coarse concepts?
//!
//! ```sh
//! cargo run --release --example sec06_sae
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::models::{GPT2, PYTHIA};
use conceptology::pipeline::paper::features::{self, FeaturesResult};
use conceptology::pipeline::paper::model_pair::ModelPair;
use conceptology::pipeline::paper::sae_set::{SaeRole, SaeSet, SaeTrainingConfig, split_texts};
use conceptology::pipeline::progress::start_stage;
use conceptology::pipeline::transfer::Sides;
use conceptology::report::paper::features::{TITLE, render};
use strum::VariantArray;

const NAME: &str = "sec06_sae";
const MODELS: ModelPresets = ModelPresets {
    small: &[GPT2, PYTHIA],
    paper: &["Qwen/Qwen3-1.7B-Base", "Qwen/Qwen3.5-2B-Base"],
    min_count: 2,
};
const SAE_FILE_NAMES: [&str; 2] = ["cfg.json", "sae_weights.safetensors"];

/// Match two models' SAE features through four maps, beside two seeds on one model.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// The source and the target [default: GPT-2 and Pythia-160m]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
    /// SAEs to load instead of training: the source's, the target's, and optionally a second seed of the source's
    #[arg(long, value_name = "PATH,...", value_delimiter = ',')]
    saes: Vec<PathBuf>,
    /// The number of features in each trained SAE
    #[arg(long, default_value_t = 1536)]
    features: usize,
    /// The number of active features per token
    #[arg(long, default_value_t = 16)]
    k: usize,
    /// The maximum number of tokens to train on, from the whole corpus; they are held in memory
    #[arg(long, default_value_t = 250_000)]
    tokens: usize,
    /// The number of training tokens over all epochs
    #[arg(long, default_value_t = 1_500_000)]
    training_tokens: usize,
    #[command(flatten)]
    common: ExperimentArgs,
}

fn main() -> ExitCode {
    conceptology::cli::run_experiment(|| run(&Args::parse()))
}

/// Runs the experiment and writes its report.
pub fn run(args: &Args) -> Result<WrittenReport> {
    let (common, context) = (&args.common, args.common.build_context()?);
    let job = Job::new(NAME, args).with_inputs(&args.models)?.with_inputs(&args.saes)?;
    let sae_files = SaeRole::VARIANTS
        .iter()
        .flat_map(|role| SAE_FILE_NAMES.map(|file| format!("{role}/{file}")));
    let (mut report, mut output) = common.start_report(job, TITLE, &Vec::from_iter(sae_files))?;
    let loaded_saes = match &args.saes[..] {
        [] => None,
        [source, target] | [source, target, _] => {
            Some(SaeSet::load(Sides { source, target }, args.saes.get(2))?)
        }
        paths => bail!("--saes takes two or three paths, not {}", paths.len()),
    };
    let corpus = common.load_corpus(600, &mut report)?;
    let models = common.load_models(&args.models, &MODELS, &mut report)?;
    let models = Sides { source: &models[0], target: &models[1] };
    let max_concept_count = context.select_size(usize::MAX, 120);
    let (training_texts, held_out_texts) =
        split_texts(&common.corpus.load_corpus(max_concept_count, &common.tables.columns)?);

    start_stage("Reading the corpus");
    let (pair, saes) = if let Some(saes) = loaded_saes {
        (ModelPair::read_at_blocks(models, saes.blocks, &corpus, &context)?, saes)
    } else {
        let pair = ModelPair::read(models, &corpus, context.protocol, &context)?;
        start_stage("Training SAEs");
        let config = SaeTrainingConfig {
            feature_count: args.features,
            top_k: args.k,
            max_token_count: args.tokens,
            training_token_count: args.training_tokens,
        };
        let saes = SaeSet::train(&pair, &training_texts, config, &context)?;
        for (role, sae) in saes.list_saes() {
            sae.save(output.stage(&role.to_string())?)?;
        }
        (pair, saes)
    };

    start_stage("Evaluating the SAEs");
    let evaluations = saes.evaluate(&pair, &held_out_texts)?;
    let seed_match = features::match_seeds(&saes, context.seed)?;

    start_stage("Matching features through each map");
    let translators = features::fit_maps(&pair, &corpus, &context)?;
    let coarse_rank = features::select_coarse_rank(&pair);
    let maps = features::match_through_maps(&pair, &saes, &translators, coarse_rank)?;

    render(&FeaturesResult { evaluations, seed_match, coarse_rank, maps }, &mut report);
    output.commit(report)
}
