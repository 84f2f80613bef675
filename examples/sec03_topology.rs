//! Section 3: do a model's outputs fall into basins, or does the instrument supply them?
//!
//! ```sh
//! cargo run --release --example sec03_topology
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::context::ExperimentContext;
use conceptology::pipeline::models::{EMBEDDER, PAPER_QWEN, SMOL_135M};
use conceptology::pipeline::paper::topology::{self, EmbeddedTexts, TextSource, TopologyResult};
use conceptology::pipeline::progress::start_stage;
use conceptology::report::paper::topology::{TITLE, render};
use conceptology_residual::Model;
use conceptology_store::Texts;

const NAME: &str = "sec03_topology";
const MODELS: ModelPresets =
    ModelPresets { small: &[SMOL_135M], paper: &[PAPER_QWEN], min_count: 1 };

/// Generate short texts, filter and embed them, and test their clusters against the nulls.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// The model that generates the texts [default: SmolLM2-135M]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
    /// A sentence embedder
    #[arg(long, value_name = "MODEL", default_value = EMBEDDER)]
    embedder: String,
    /// The prompt of every sample
    #[arg(long, default_value = "Write one short sentence about anything you like.")]
    prompt: String,
    /// The number of texts to sample
    #[arg(long, value_name = "N", default_value_t = 400)]
    samples: usize,
    /// A file of texts to cluster instead of generated ones
    #[arg(long, value_name = "FILE")]
    texts: Option<PathBuf>,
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
    let job = Job::new(NAME, args)
        .with_inputs(args.models.iter().chain([&args.embedder]))?
        .with_inputs(&args.texts)?;
    let (mut report, output) = common.start_report(job, TITLE, &[])?;
    let columns = &common.tables.columns;
    let text_file = args.texts.as_deref().map(|path| Texts::read(path, columns)).transpose()?;
    columns.check_all_matched()?;
    let embedder = common.load_model(&args.embedder, "embedder", &mut report)?;

    let source = match text_file {
        Some(texts) => TextSource::File(texts),
        None => {
            let model = &common.load_models(&args.models, &MODELS, &mut report)?[0];
            start_stage("Generating texts");
            TextSource::Generated(topology::generate_texts(
                model,
                &args.prompt,
                args.samples,
                &context,
            )?)
        }
    };
    render(&measure_clusters(source, &embedder, args.clusters.into(), &context)?, &mut report);
    output.commit(report)
}

/// The steps of the experiment.
pub fn measure_clusters(
    source: TextSource,
    embedder: &Model,
    cluster_count: usize,
    context: &ExperimentContext,
) -> Result<TopologyResult> {
    start_stage("Embedding the texts");
    let EmbeddedTexts { texts, embeddings } =
        topology::embed_texts(source, embedder, cluster_count, context)?;
    start_stage("Testing for clusters");
    let clusters = topology::test_clusters(&embeddings, cluster_count, context)?;
    start_stage("Testing planted clusters");
    let power_curve = topology::measure_power(&embeddings, cluster_count, context)?;
    Ok(TopologyResult { texts, cluster_count, clusters, power_curve })
}
