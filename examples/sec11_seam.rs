//! Section 11: one instrument and one null, for a model's own modes and for what two models share.
//!
//! ```sh
//! cargo run --release --example sec11_seam
//! ```

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::context::ExperimentContext;
use conceptology::pipeline::corpus::Corpus;
use conceptology::pipeline::models::{GPT2, PAPER_LLAMA, PAPER_QWEN, SMOL_135M};
use conceptology::pipeline::paper::model_pair::ModelPair;
use conceptology::pipeline::paper::seam::{self, SeamResult};
use conceptology::pipeline::progress::start_stage;
use conceptology::pipeline::transfer::{Sides, SimilarityAnalysis};
use conceptology::report::paper::seam::{TITLE, render};
use conceptology_residual::Model;

const NAME: &str = "sec11_seam";
const MODELS: ModelPresets =
    ModelPresets { small: &[SMOL_135M, GPT2], paper: &[PAPER_LLAMA, PAPER_QWEN], min_count: 2 };

/// Test within-model clusters and cross-model RSA on the same rows, against the same null.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// Two models [default: SmolLM2-135M and GPT-2]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
    /// The number of k-means clusters
    #[arg(long, value_name = "K", default_value_t = 5, value_parser = clap::value_parser!(u8).range(2..))]
    clusters: u8,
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
    render(&measure_seam(models, &corpus, args.clusters.into(), &context)?, &mut report);
    output.commit(report)
}

/// The steps of the experiment, under each protocol.
pub fn measure_seam(
    models: Sides<&Model>,
    corpus: &Corpus,
    cluster_count: usize,
    context: &ExperimentContext,
) -> Result<Vec<SeamResult>> {
    let mut results = Vec::new();
    for protocol in context.list_protocols() {
        start_stage(&format!("Reading the corpus under the {protocol} protocol"));
        let pair = ModelPair::read(models, corpus, protocol, context)?;
        start_stage("Testing for clusters within the source");
        let clusters = seam::test_source_clusters(&pair, cluster_count)?;
        start_stage("Measuring RSA between the models");
        let similarity = SimilarityAnalysis::measure(&pair.fit_alignment()?)?;
        results.push(SeamResult { protocol, source_name: pair.source.name, clusters, similarity });
    }
    Ok(results)
}
