//! Section 8: steering across models, with the grid of controls that the paper leaves open.
//!
//! ```sh
//! cargo run --release --example sec08_steering
//! ```

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::models;
use conceptology::pipeline::paper::steering::{self, SteeringExperiment, SteeringResult};
use conceptology::pipeline::progress::start_stage;
use conceptology::report::paper::steering::{TITLE, render};

const NAME: &str = "sec08_steering";
const PRESETS: ModelPresets = ModelPresets {
    small: &[models::GPT2, models::SMOL_135M, models::SMOL_360M],
    paper: &[models::PAPER_LLAMA, models::PAPER_QWEN, "Qwen/Qwen2.5-1.5B-Instruct"],
    min_count: 2,
};

/// Port four behaviours between every pair of models, by log-probability. A stopped run resumes from the cache.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// The first two are the main source and target [default: GPT-2, SmolLM2-135M and -360M]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
    /// The steering strength, as a fraction of each token's norm
    #[arg(long, default_value_t = 0.3)]
    alpha: f64,
    #[command(flatten)]
    common: ExperimentArgs,
}

fn main() -> ExitCode {
    conceptology::cli::run_experiment(|| run(&Args::parse()))
}

/// Runs the experiment and writes its report.
pub fn run(args: &Args) -> Result<WrittenReport> {
    let (common, context) = (&args.common, args.common.build_context()?);
    let job = Job::new(NAME, args).with_inputs(&args.models)?;
    let (mut report, output) = common.start_report(job, TITLE, &[])?;
    let corpus = common.load_corpus(600, &mut report)?;
    let models = common.load_models(&args.models, &PRESETS, &mut report)?;
    let experiment = SteeringExperiment::new(&context, &corpus, args.alpha)?;

    start_stage("Reading the corpus and building the vectors");
    let activations = experiment.read_corpus(&models)?;
    let pairs = steering::build_pairs(&experiment, &activations)?;

    start_stage("Selecting a translator on the tuning prompts");
    let translators = steering::compare_translators(&experiment, &pairs)?;
    let translator_kind = translators.best.kind;

    start_stage("Porting between every pair");
    let transfers = steering::measure_transfers(&pairs, translator_kind)?;

    start_stage("Measuring the controls");
    let main_pair = &pairs[0];
    let controls = steering::measure_controls(main_pair, translator_kind)?;

    start_stage("Varying the rank, depth and prompt");
    let ranks = steering::sweep_ranks(main_pair)?;
    let depths = steering::sweep_depths(main_pair, translator_kind)?;
    let prompts = steering::sweep_prompts(main_pair, translator_kind)?;

    let strength = args.alpha;
    let result =
        SteeringResult { strength, translators, transfers, controls, ranks, depths, prompts };
    render(&result, &mut report);
    output.commit(report)
}
