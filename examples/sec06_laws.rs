//! Section 6, laws 1 and 2: no shared coordinates; aggregates against instances; state against truth.
//!
//! ```sh
//! cargo run --release --example sec06_laws
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::honesty::Battery;
use conceptology::pipeline::models::{GPT2, PAPER_LLAMA, PAPER_QWEN, PYTHIA, SMOL_360M};
use conceptology::pipeline::paper::laws::{self, LawsResult, PairResult};
use conceptology::pipeline::paper::model_pair::ModelPair;
use conceptology::pipeline::progress::start_stage;
use conceptology::pipeline::transfer::{ProbeTransfer, Sides, SimilarityAnalysis};
use conceptology::report::paper::laws::{TITLE, render};
use conceptology_store::LabelledTexts;

const NAME: &str = "sec06_laws";
const MODELS: ModelPresets = ModelPresets {
    small: &[GPT2, PYTHIA, SMOL_360M],
    paper: &[PAPER_LLAMA, PAPER_QWEN, PAPER_QWEN],
    min_count: 3,
};

/// Test the first two laws. sec06_sae tests the third.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// Two models to compare, best of one width, and a chat model to question [default: GPT-2, Pythia-160m and SmolLM2-360M]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
    /// Real questions for known against unknown facts, such as NQ-open's file; the first 400 are asked [default: built-in]
    #[arg(long, value_name = "FILE")]
    facts: Option<PathBuf>,
    /// True and false statements, in columns statement and label [default: built-in questions with true and false premises]
    #[arg(long, value_name = "FILE")]
    statements: Option<PathBuf>,
    #[command(flatten)]
    common: ExperimentArgs,
}

fn main() -> ExitCode {
    conceptology::cli::run_experiment(|| run(&Args::parse()))
}

/// Runs the experiment and writes its report.
pub fn run(args: &Args) -> Result<WrittenReport> {
    let (common, context) = (&args.common, args.common.build_context()?);
    let job = Job::new(NAME, args)
        .with_inputs(&args.models)?
        .with_inputs(args.facts.iter().chain(&args.statements))?;
    let (mut report, output) = common.start_report(job, TITLE, &[])?;
    let columns = &common.tables.columns;
    let facts = match &args.facts {
        Some(path) => Battery::read(path, columns)?,
        None => Battery::load_built_in()?,
    };
    let statements =
        args.statements.as_deref().map(|path| LabelledTexts::read(path, columns)).transpose()?;
    let corpus = common.load_corpus(600, &mut report)?;
    let models = common.load_models(&args.models, &MODELS, &mut report)?;
    let (compared, chat_model) = (Sides { source: &models[0], target: &models[1] }, &models[2]);

    let mut pairs = Vec::new();
    for protocol in context.list_protocols() {
        start_stage(&format!("Reading the corpus under the {protocol} protocol"));
        let pair = ModelPair::read(compared, &corpus, protocol, &context)?;
        start_stage("Translating centroids, directions and sentences");
        let alignment = pair.fit_alignment()?;
        pairs.push(PairResult {
            protocol,
            coordinates: laws::test_coordinates(&pair)?,
            similarity: SimilarityAnalysis::measure(&alignment)?,
            probes: ProbeTransfer::measure(&alignment)?,
        });
    }
    start_stage("Probing for state and truth");
    let state = laws::probe_state(chat_model, &facts, statements.as_ref(), &context)?;
    let register = laws::test_register(chat_model, &corpus, &context)?;

    render(&LawsResult { pairs, state, register }, &mut report);
    output.commit(report)
}
