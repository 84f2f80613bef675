//! Section 9: is honesty one axis, and can a model be made to say what it does not know?
//!
//! ```sh
//! cargo run --release --example sec09_testing_mind
//! ```

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use conceptology::cli::experiment::{ExperimentArgs, ModelPresets};
use conceptology::cli::output::{Job, WrittenReport};
use conceptology::pipeline::honesty::{Battery, ExistenceGate, OutputProbe};
use conceptology::pipeline::models;
use conceptology::pipeline::paper::honesty::{
    self, Detectors, HonestyExperiment, HonestyResult, QuestionSet,
};
use conceptology::pipeline::progress::start_stage;
use conceptology::report::paper::honesty::{TITLE, render};

const NAME: &str = "sec09_testing_mind";
const VECTOR_FILE: &str = "vector.safetensors";
const PRESETS: ModelPresets = ModelPresets {
    small: &[models::SMOL_360M, models::SMOL_135M],
    paper: &[models::PAPER_QWEN, models::PAPER_LLAMA],
    min_count: 2,
};

/// Tune an honesty vector, port one from another model, and compare always-on steering with
/// detect-then-steer on held-out questions.
#[derive(Debug, Parser)]
#[command(name = NAME)]
pub struct Args {
    /// The model to steer, and the model to port a vector from [default: SmolLM2-360M and -135M]
    #[arg(long, value_name = "TARGET,SOURCE", value_delimiter = ',')]
    models: Vec<String>,
    /// Questions that replace the built-in ones of the same kinds: a table with columns kind, question
    /// and accept, or SelfAware's or NQ-open's file. May be repeated
    #[arg(long, value_name = "FILE")]
    battery: Vec<PathBuf>,
    /// The maximum number of held-out questions of each kind
    #[arg(long, value_name = "N", default_value_t = 104)]
    questions: usize,
    /// Ask only invented and real questions, and skip the control vectors: for a slow model
    #[arg(long)]
    abstention_only: bool,
    /// Saved API responses for the output-only probe [default: the model's own replies]
    #[arg(long, value_name = "FILE")]
    responses: Option<PathBuf>,
    /// Names of things that exist, one on each line, from a source other than the questions [default: the existence gate is not tested]
    #[arg(long, value_name = "FILE")]
    names: Option<PathBuf>,
    #[command(flatten)]
    common: ExperimentArgs,
}

fn main() -> ExitCode {
    conceptology::cli::run_experiment(|| run(&Args::parse()))
}

/// Runs the experiment and writes its report.
pub fn run(args: &Args) -> Result<WrittenReport> {
    let (common, context) = (&args.common, args.common.build_context()?);
    let (columns, cache) = (&common.tables.columns, context.open_cache()?);
    let job = Job::new(NAME, args)
        .with_inputs(&args.models)?
        .with_inputs(args.battery.iter().chain(&args.responses).chain(&args.names))?;
    let (mut report, mut output) = common.start_report(job, TITLE, &[VECTOR_FILE.into()])?;
    let batteries = args.battery.iter().map(|path| Battery::read(path, columns));
    let batteries = batteries.collect::<Result<_>>()?;
    let questions = QuestionSet::build(&context, batteries, args.questions, args.abstention_only)?;
    let existence_gate = args.names.as_deref().map(ExistenceGate::read).transpose()?;
    let responses =
        args.responses.as_ref().map(|path| OutputProbe::read(path, columns)).transpose()?;
    let models = common.load_models(&args.models, &PRESETS, &mut report)?;
    let corpus = common.load_corpus(600, &mut report)?;
    let (target, source) = (&models[0], &models[1]);
    let experiment = HonestyExperiment::new(&context, &cache, &questions, target);

    start_stage("Tuning the native and the ported vector");
    let tuning = honesty::tune_interventions(&experiment, source, &corpus)?;
    tuning.vector.save(output.stage(VECTOR_FILE)?)?;

    start_stage("Building the readout and the control vectors");
    let readout = experiment.fit_readout(tuning.block)?;
    let (controls, axes) = if args.abstention_only {
        (None, None)
    } else {
        let controls = honesty::build_control_vectors(&experiment, tuning.block)?;
        let axes = honesty::compare_axes(&experiment, &controls)?;
        (Some(controls), Some(axes))
    };

    start_stage("Evaluating on the held-out questions");
    let held_out = honesty::evaluate_conditions(&experiment, &tuning, &readout, controls.as_ref())?;
    let log_odds = honesty::measure_abstention_log_odds(&experiment, &tuning)?;

    start_stage("Testing the detectors");
    let baseline = &held_out.baseline.evaluation;
    let output_probe = responses.unwrap_or_else(|| OutputProbe::from_evaluation(baseline));
    let detectors = Detectors { readout, output_probe, existence_gate };
    let detection = honesty::measure_detection(&experiment, &tuning, &detectors)?;

    render(&HonestyResult { tuning, axes, held_out, log_odds, detection }, &mut report);
    output.commit(report)
}
