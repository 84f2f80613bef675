//! Section 10: are the paper's hypotheses D, E, F and G rejected here too?
//!
//! ```sh
//! cargo run --release --example sec10_killed
//! ```

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::honesty::Battery;
use conceptology::pipeline::models;
use conceptology::pipeline::paper::hypotheses::{self, HypothesesResult};
use conceptology::pipeline::progress::start_stage;
use conceptology::pipeline::transfer::CorpusActivations;
use conceptology::report::paper::hypotheses::{TITLE, render};
use conceptology_residual::Protocol;

const NAME: &str = "sec10_killed";
const PRESETS: ModelPresets = ModelPresets {
    small: &[models::SMOL_360M, models::SMOL_135M],
    paper: &["Qwen/Qwen3-32B", "Qwen/Qwen3-0.6B"],
    min_count: 2,
};

/// Rerun the four controls that no other section covers.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// A larger and a smaller chat model [default: SmolLM2-360M and -135M]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
    /// A sentence embedder
    #[arg(long, value_name = "MODEL", default_value = models::EMBEDDER)]
    embedder: String,
    #[command(flatten)]
    common: ExperimentArgs,
}

fn main() -> ExitCode {
    conceptology::cli::run_experiment(|| run(&Args::parse()))
}

/// Runs the experiment and writes its report.
pub fn run(args: &Args) -> Result<WrittenReport> {
    let (common, context) = (&args.common, args.common.build_context()?);
    let job = Job::new(NAME, args).with_inputs(&args.models)?.with_inputs([&args.embedder])?;
    let (mut report, output) = common.start_report(job, TITLE, &[])?;
    let corpus = common.load_corpus(600, &mut report)?;
    let config = context.build_config(&corpus, context.protocol)?;
    let models = common.load_models(&args.models, &PRESETS, &mut report)?;
    let embedder = common.load_model(&args.embedder, "embedder", &mut report)?;
    let battery = Battery::load_built_in()?;

    start_stage("Reading the corpus");
    let larger = context.read_activations(&models[0], &corpus, context.protocol)?;
    let smaller = context.read_activations(&models[1], &corpus, context.protocol)?;
    // The paper's protocol pools every token, as a sentence embedder does.
    let embedder_run = context.create_run(&embedder).protocol(Protocol::Paper);
    let last_block = embedder.depth() - 1;
    let embeddings = CorpusActivations::read(embedder_run, &corpus, last_block, context.seed)?;

    start_stage("D: porting probes in both directions");
    let uplift = hypotheses::measure_uplift(&larger, &smaller, &config)?;

    start_stage("E: correcting scores for anisotropy");
    let correction = hypotheses::measure_score_correction(&larger, &battery, &config)?;

    start_stage("F: retrieving across languages");
    let retrieval = hypotheses::compare_retrieval(&larger, &embeddings, &config)?;

    start_stage("G: comparing steering strengths");
    let strengths = hypotheses::compare_strengths(&context, smaller.get_model_block(), battery)?;

    render(&HypothesesResult { uplift, correction, retrieval, strengths }, &mut report);
    output.commit(report)
}
