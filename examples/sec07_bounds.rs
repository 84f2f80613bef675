//! Section 7: how far does the shared geometry reach?
//!
//! ```sh
//! cargo run --release --example sec07_bounds
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::models::{
    BERT, EMBEDDER, GPT2, PAPER_LLAMA, PAPER_QWEN, PYTHIA, SMOL_1_7B, SMOL_135M, SMOL_135M_BASE,
    SMOL_360M, XLM_R,
};
use conceptology::pipeline::paper::bounds::{self, BoundsResult, TransferTest};
use conceptology::pipeline::paper::matched_labels::MatchedLabels;
use conceptology::pipeline::paper::word_ratings::{correlate_with_ratings, read_ratings};
use conceptology::pipeline::progress::start_stage;
use conceptology::report::paper::bounds::{TITLE, render};

const NAME: &str = "sec07_bounds";
const LADDER: ModelPresets = ModelPresets {
    small: &[SMOL_1_7B, SMOL_360M, SMOL_135M],
    paper: &["Qwen/Qwen3-32B", "Qwen/Qwen3-8B", "Qwen/Qwen3-1.7B", "Qwen/Qwen3-0.6B"],
    min_count: 2,
};
const QUICK_LADDER: ModelPresets = ModelPresets { small: &[SMOL_360M, SMOL_135M], ..LADDER };
const BASE: ModelPresets =
    ModelPresets { small: &[SMOL_135M_BASE], paper: &["Qwen/Qwen3-0.6B-Base"], min_count: 1 };
const OTHERS: ModelPresets = ModelPresets {
    small: &[GPT2, PYTHIA, EMBEDDER, XLM_R, BERT],
    paper: &[PAPER_LLAMA, PAPER_QWEN, "microsoft/phi-4"],
    min_count: 1,
};

/// Follow the geometry across scale, tuning, families and modality, to a model's outputs and to people's ratings.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// One family, from the largest to the smallest [default: SmolLM2-1.7B, -360M and -135M]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    ladder: Vec<String>,
    /// The base model of the ladder's smallest [default: SmolLM2-135M]
    #[arg(long, value_name = "MODEL")]
    base: Option<String>,
    /// Other models for the heat map [default: GPT-2, Pythia-160m, MiniLM, XLM-R and multilingual BERT]
    #[arg(long, value_name = "MODEL,...", value_delimiter = ',')]
    models: Vec<String>,
    /// A multimodal model, such as a Gemma, for the modality edge
    #[arg(long, value_name = "MODEL")]
    gemma: Option<String>,
    /// People's ratings: SimLex-999 as published, or as Concepticon's Hill-2015-999.tsv
    #[arg(long, value_name = "FILE")]
    simlex: Option<PathBuf>,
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
        .with_inputs(args.ladder.iter().chain(&args.base).chain(&args.models).chain(&args.gemma))?
        .with_inputs(&args.simlex)?;
    let (mut report, output) = common.start_report(job, TITLE, &[])?;
    let columns = &common.tables.columns;
    let ratings = args.simlex.as_deref().map(|path| read_ratings(path, columns)).transpose()?;
    let corpus = common.load_corpus(150, &mut report)?;
    let config = context.build_config(&corpus, context.protocol)?;
    let mut names =
        common.select_model_names(&args.ladder, context.select_size(&LADDER, &QUICK_LADDER))?;
    let ladder_size = names.len();
    names.extend(common.select_model_names(args.base.as_slice(), &BASE)?);
    names.extend(common.select_model_names(&args.models, &OTHERS)?);
    names.extend(args.gemma.clone());
    let models = common.load_models(&names, &OTHERS, &mut report)?;

    start_stage("Reading each model at its concept peak");
    let all = bounds::read_at_peaks(&models, args.gemma.as_deref(), &corpus, &config, &context)?;
    let (largest, smallest) = (&all[0], &all[ladder_size - 1]);
    let (base, other_family) = (&all[ladder_size], &all[ladder_size + 1]);
    let multimodal = args.gemma.as_ref().and(all.last());

    start_stage("Porting across scale, tuning and modality");
    let familiarity = MatchedLabels::match_familiarity(&models[0], context.seed)?.labels;
    let test = TransferTest { familiarity: &familiarity, config: &config };
    let scale = all[1..ladder_size].iter().map(|smaller| test.measure_pair(largest, smaller));
    let scale = scale.collect::<Result<_>>()?;
    let tuned = test.measure_source(smallest, other_family)?;
    let base = test.measure_source(base, other_family)?;
    let modality = multimodal.map(|target| test.measure_modality(largest, target)).transpose()?;

    start_stage("Comparing every pair of models");
    let all_pairs = bounds::compare_all_pairs(&all, &config)?;

    start_stage("Comparing with outputs and ratings");
    let outputs = bounds::compare_outputs(other_family, smallest, &corpus, &config)?;
    let ratings =
        ratings.map(|ratings| correlate_with_ratings(&all, &ratings, &config)).transpose()?;

    let blocks = all.iter().map(|model| (model.name.clone(), model.block)).collect();
    let result = BoundsResult { blocks, scale, tuned, base, all_pairs, modality, outputs, ratings };
    render(&result, &mut report);
    output.commit(report)
}
