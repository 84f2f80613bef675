//! Section 7b: does the geometry survive when two models share no symbol at all?
//!
//! ```sh
//! cargo run --release --example sec07b_disjoint
//! ```

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use conceptology::cli::experiment::ExperimentArgs;
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::paper::disjoint::{self, DisjointResult, ModelRole, TrainingConfig};
use conceptology::pipeline::progress::start_stage;
use conceptology::report::paper::disjoint::{TITLE, render};
use strum::VariantArray;

const NAME: &str = "sec07b_disjoint";
const MODEL_FILE_NAMES: [&str; 3] = ["config.json", "model.safetensors", "tokenizer.json"];

/// Train small transformers from scratch on one world in two symbol sets, and compare their geometries.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// The width of each model, a multiple of 16
    #[arg(long, default_value_t = 64)]
    width: usize,
    /// The number of blocks in each model
    #[arg(long, default_value_t = 2)]
    depth: usize,
    /// The number of training steps, of 64 sentences each
    #[arg(long, default_value_t = 1200)]
    steps: usize,
    #[command(flatten)]
    common: ExperimentArgs,
}

fn main() -> ExitCode {
    conceptology::cli::run_experiment(|| run(&Args::parse()))
}

/// Runs the experiment and writes its report.
pub fn run(args: &Args) -> Result<WrittenReport> {
    let (common, context) = (&args.common, args.common.build_context()?);
    let model_files = ModelRole::VARIANTS
        .iter()
        .flat_map(|role| MODEL_FILE_NAMES.map(|file| format!("{role}/{file}")));
    let (mut report, mut output) =
        common.start_report(Job::new(NAME, args), TITLE, &Vec::from_iter(model_files))?;
    common.tables.columns.check_all_matched()?;
    let config = TrainingConfig {
        depth: args.depth,
        width: args.width,
        step_count: context.select_size(args.steps, args.steps.min(300)),
        device: common.model.device,
    };

    start_stage("Checking that the corpora share no symbol");
    let audit = disjoint::audit_corpora(context.seed)?;

    start_stage("Training the models");
    let models = disjoint::train_models(config, &context, |role, trained| {
        let directory = output.stage(&role.to_string())?;
        trained.save(&directory)?;
        let name = directory
            .to_str()
            .with_context(|| format!("path {} is not UTF-8", directory.display()))?;
        common.model.load_model(name)
    })?;

    start_stage("Comparing their geometries");
    let names = disjoint::compare_geometries(&models.name_rows, &context)?;
    let sentences = disjoint::compare_geometries(&models.sentence_rows, &context)?;

    render(&DisjointResult { config, audit, losses: models.losses, names, sentences }, &mut report);
    output.commit(report)
}
