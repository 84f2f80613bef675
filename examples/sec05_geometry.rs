//! Section 5: the shared geometry, its translator, and the probes that cross it.
//!
//! ```sh
//! cargo run --release --example sec05_geometry
//! ```

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::context::ExperimentContext;
use conceptology::pipeline::corpus::Corpus;
use conceptology::pipeline::models::{GPT2, PAPER_LLAMA, PAPER_QWEN, SMOL_135M};
use conceptology::pipeline::paper::geometry::{self, GeometryResult};
use conceptology::pipeline::paper::matched_labels::MatchedLabels;
use conceptology::pipeline::paper::model_pair::ModelPair;
use conceptology::pipeline::progress::start_stage;
use conceptology::pipeline::transfer::{Certificate, ProbeTransfer, Sides, SimilarityAnalysis};
use conceptology::report::paper::geometry::{TITLE, render};
use conceptology_residual::Model;

const NAME: &str = "sec05_geometry";
const MODELS: ModelPresets =
    ModelPresets { small: &[SMOL_135M, GPT2], paper: &[PAPER_LLAMA, PAPER_QWEN], min_count: 2 };

/// Measure RSA, held-out translation and probe transfer between two models, under both protocols.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// The source and the target [default: SmolLM2-135M and GPT-2]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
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
    let models = common.load_models(&args.models, &MODELS, &mut report)?;
    let models = Sides { source: &models[0], target: &models[1] };
    render(&measure_geometry(models, &corpus, &context)?, &mut report);
    output.commit(report)
}

/// The steps of the experiment, under each protocol.
pub fn measure_geometry(
    models: Sides<&Model>,
    corpus: &Corpus,
    context: &ExperimentContext,
) -> Result<Vec<GeometryResult>> {
    let matched = MatchedLabels::match_familiarity(models.target, context.seed)?;
    let mut results = Vec::new();
    for protocol in context.list_protocols() {
        start_stage(&format!("Reading the corpus under the {protocol} protocol"));
        let pair = ModelPair::read(models, corpus, protocol, context)?;

        start_stage("Measuring RSA and retrieval");
        let alignment = pair.fit_alignment()?;
        let similarity = SimilarityAnalysis::measure(&alignment)?;
        let rank_sweep = geometry::sweep_rank(&pair)?;
        let pair_count_sweep = geometry::sweep_pair_count(&pair)?;

        start_stage("Porting probes");
        let probes = ProbeTransfer::measure(&alignment)?;
        let familiarity = Certificate::measure(
            &matched.labels,
            pair.source.get_model_block(),
            pair.target.get_model_block(),
            &alignment.translator,
            &pair.config,
        )?;
        results.push(GeometryResult {
            protocol,
            similarity,
            rank_sweep,
            pair_count_sweep,
            probes,
            familiarity,
            familiarity_covariate_auroc: matched.covariate_auroc,
        });
    }
    Ok(results)
}
