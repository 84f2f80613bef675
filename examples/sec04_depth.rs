//! Section 4: which instrument, and which depth, sees concepts best?
//!
//! ```sh
//! cargo run --release --example sec04_depth
//! ```

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::models::{EMBEDDER, GPT2, PAPER_LLAMA, PAPER_QWEN, PYTHIA, SMOL_135M};
use conceptology::pipeline::paper::depth::{self, DepthResult};
use conceptology::pipeline::progress::start_stage;
use conceptology::report::paper::depth::{TITLE, render};

const NAME: &str = "sec04_depth";
const MODELS: ModelPresets = ModelPresets {
    small: &[SMOL_135M, GPT2, PYTHIA],
    paper: &[PAPER_LLAMA, PAPER_QWEN],
    min_count: 1,
};

/// Score a sentence embedder, the last token and the mean over tokens at every block.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// The decoders to scan [default: SmolLM2-135M, GPT-2 and Pythia-160m]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
    /// A sentence embedder
    #[arg(long, value_name = "MODEL", default_value = EMBEDDER)]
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
    let job = Job::new(NAME, args).with_inputs(args.models.iter().chain([&args.embedder]))?;
    let (mut report, output) = common.start_report(job, TITLE, &[])?;
    let corpus = common.load_corpus(160, &mut report)?;
    let split = corpus.split_concepts(context.seed)?;
    let models = common.load_models(&args.models, &MODELS, &mut report)?;
    let embedder = common.load_model(&args.embedder, "embedder", &mut report)?;

    start_stage("Scoring the sentence embedder");
    let embedder_score = depth::score_embedder(&embedder, &corpus, &split, &context)?;
    start_stage("Scanning every block");
    let scans = models.iter().map(|model| depth::scan_model(model, &corpus, &split, &context));
    let result = DepthResult {
        embedder_score,
        models: scans.collect::<Result<_>>()?,
        chance_score: depth::compute_chance_score(&split),
    };

    render(&result, &mut report);
    output.commit(report)
}
