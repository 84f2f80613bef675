//! `conceptology transfer`: do two models share a concept geometry, and do a probe and a steering
//! vector transfer from one to the other?

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::{PossibleValue, PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use conceptology_residual::{ChatFormat, Model, Protocol};
use conceptology_store::{DiskCache, Texts};
use strum::{EnumMessage, VariantArray};

use crate::cli::flags::{CacheFlags, CorpusFlags, ModelFlags, TableFlags};
use crate::cli::output::{Job, OutputDirectory, OutputFlags, WrittenReport};
use crate::cli::terminal::warn_width_only;
use crate::pipeline::corpus::Corpus;
use crate::pipeline::transfer::{
    ExperimentConfig, Sides, TransferConfig, TransferInputPaths, TransferInputs, TransferResult,
    TranslatorKind, run_transfer,
};
use crate::{log, report};

const DEFAULT_CONCEPT_COUNT: usize = 600;
const DEFAULT_TEXT_COUNT: usize = 2400;
/// Every file that a run may save beside its report.
const FILE_NAMES: [&str; 6] = [
    "translator.safetensors",
    "steering-translator.safetensors",
    "source-vector.safetensors",
    "vector.safetensors",
    "source-probe.safetensors",
    "probe.safetensors",
];

/// Fit a translator between two language models, and carry probes and a steering vector across.
#[derive(Debug, Parser)]
#[command(name = "transfer")]
pub(super) struct Args {
    /// The model to carry from: a hub id or a directory
    #[arg(long, value_name = "MODEL", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    source: String,
    /// The model to carry to
    #[arg(long, value_name = "MODEL", default_value = "openai-community/gpt2")]
    target: String,
    /// The source's block, counted from 0 [default: its concept peak]
    #[arg(long, value_name = "BLOCK")]
    source_block: Option<usize>,
    /// The target's block [default: its concept peak]
    #[arg(long, value_name = "BLOCK")]
    target_block: Option<usize>,
    #[command(flatten)]
    corpus: CorpusFlags,
    /// Fit on these texts or chats, in one language, in place of a parallel corpus; up to 2400 unless --concepts says otherwise
    #[arg(long, value_name = "FILE", conflicts_with_all = ["corpus", "languages"])]
    texts: Option<PathBuf>,
    #[command(flatten)]
    inputs: TransferInputArgs,
    #[command(flatten)]
    tables: TableFlags,
    /// The translator that carries the vector [default: token-rotation, or centroid-rotation with --protocol paper]
    #[arg(long, value_parser = build_translator_kind_parser())]
    fit: Option<TranslatorKind>,
    #[command(flatten)]
    models: ModelFlags,
    /// The rank of a rotation [default: full, or 100 with --protocol paper]
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(2..))]
    rank: Option<usize>,
    /// The steering strength, as a share of each token's norm
    #[arg(long, default_value_t = 0.3)]
    alpha: f64,
    /// Draws for each null, at least 199; those that run a model take 50
    #[arg(long, default_value_t = 199, value_parser = RangedU64ValueParser::<usize>::new().range(199..=1_000_000))]
    draws: usize,
    /// The seed of the split, the baselines and the nulls
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    cache: CacheFlags,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Debug, clap::Args)]
struct TransferInputArgs {
    /// Pairs to build the vector from: a table with columns positive, negative and perhaps prompt or
    /// user; one of CAA's files; or a directory with positive.txt and negative.txt [default: sentiment]
    #[arg(long, value_name = "FILE")]
    contrast: Option<PathBuf>,
    /// A vector of the source's to port: saved here, GGUF, or one tensor with --source-block; it fixes the source's block
    #[arg(long, value_name = "FILE")]
    vector: Option<PathBuf>,
    /// Use --vector even if it records another model, block or protocol
    #[arg(long, requires = "vector")]
    ignore_provenance: bool,
    /// Texts to train a probe on and port: a table with columns text and label [default: the contrast's sides]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Pairs, as for --contrast, on which to measure steering [default: some of the contrast's, held out]
    #[arg(long, value_name = "FILE")]
    eval: Option<PathBuf>,
}

/// The variants' doc comments are their help.
fn build_translator_kind_parser() -> impl TypedValueParser<Value = TranslatorKind> {
    let values = TranslatorKind::VARIANTS.iter().map(|kind| {
        PossibleValue::new(<&str>::from(kind)).help(kind.get_documentation().unwrap_or_default())
    });
    PossibleValuesParser::new(values).try_map(|name| name.parse::<TranslatorKind>())
}

/// Checks the flags, the input files and the output directory, and only then runs the models.
pub(super) fn run(args: &Args) -> Result<WrittenReport> {
    let alpha = args.alpha;
    ensure!(alpha > 0.0 && alpha <= 100.0, "--alpha must be above 0 and at most 100, not {alpha}");
    let cache = DiskCache::open(args.cache.prepare_directory()?)?;
    let names = Sides { source: &args.source, target: &args.target };
    let models = names.try_map(|name| args.models.load_model(name))?;
    let config = args.build_config(&models, cache)?;
    config.validate()?;
    let job = args.build_job(&models)?;
    let mut output = OutputDirectory::claim(&args.output, job, &FILE_NAMES.map(String::from))?;
    log!("Corpus {}; {}", config.corpus, report::transfer::describe_split(&config));

    let result = run_transfer(&config)?;
    let mut report = report::transfer::render(&config, &result);
    report.add_setting("files", save_files(&result, &mut output)?.join(", "));
    output.commit(report)
}

impl Args {
    fn build_config<'a>(
        &self,
        models: &'a Sides<Model>,
        cache: DiskCache,
    ) -> Result<TransferConfig<'a>> {
        let (protocol, columns) = (self.models.protocol, &self.tables.columns);
        let runs = models
            .as_ref()
            .map(|model| model.run().protocol(protocol).cache(cache.get_directory()));
        let corpus = match &self.texts {
            Some(path) => {
                let corpus = Corpus::from_texts(&Texts::read(path, columns)?);
                self.corpus.truncate_corpus(corpus, DEFAULT_TEXT_COUNT)?
            }
            None => self.corpus.load_corpus(DEFAULT_CONCEPT_COUNT, columns)?,
        };
        let corpus =
            corpus.with_chat_format(ChatFormat::for_models(&[&models.source, &models.target]));
        let mut experiment = ExperimentConfig::new(&corpus, protocol, self.draws, self.seed)?;
        if let Some(rank) = self.rank {
            experiment.alignment = experiment.alignment.rank(rank);
        }
        let paths = TransferInputPaths {
            contrast: self.inputs.contrast.as_deref(),
            vector: self.inputs.vector.as_deref(),
            ignore_provenance: self.inputs.ignore_provenance,
            labels: self.inputs.labels.as_deref(),
            eval: self.inputs.eval.as_deref(),
        };
        let inputs =
            TransferInputs::load(paths, &runs.source, self.source_block, columns, &experiment)?;
        columns.check_all_matched()?;
        if let Some(path) = paths.vector.filter(|_| inputs.is_vector_width_only) {
            warn_width_only(path);
        }
        Ok(TransferConfig {
            runs,
            protocol,
            blocks: Sides { source: self.source_block, target: self.target_block },
            corpus,
            inputs,
            experiment,
            steering_translator: self.fit.unwrap_or(TranslatorKind::for_protocol(protocol)),
            alpha: self.alpha,
            cache,
        })
    }

    fn build_job(&self, models: &Sides<Model>) -> Result<Job> {
        let TransferInputArgs { contrast, vector, labels, eval, .. } = &self.inputs;
        let paths = [&self.corpus.corpus, &self.texts, contrast, vector, labels, eval];
        let paths = Vec::from_iter(paths.into_iter().flatten());
        let get_file_name =
            |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let [source, target] =
            [&self.source, &self.target].map(|name| get_file_name(name.as_ref()));
        let mut name = vec![source, "to".into(), target];
        name.extend(paths.iter().map(|path| get_file_name(path)));
        name.extend((self.models.protocol == Protocol::Paper).then(|| "paper".into()));
        let job = Job::new(&name.join("-"), self);
        job.with_model(&models.source).with_model(&models.target).with_inputs(paths)
    }
}

/// Returns the names of the files that were saved.
fn save_files(result: &TransferResult, output: &mut OutputDirectory) -> Result<Vec<&'static str>> {
    let [translator, steering_translator, source_vector, vector, source_probe, probe] = FILE_NAMES;
    let mut saved_names = Vec::new();
    let mut stage_file = |name| {
        saved_names.push(name);
        output.stage(name)
    };
    result.translator.save(stage_file(translator)?)?;
    if let Some(steering) = &result.steering {
        steering.translator.save(stage_file(steering_translator)?)?;
        steering.vector.source.save(stage_file(source_vector)?)?;
        steering.vector.target.save(stage_file(vector)?)?;
    }
    if let Some(certificate) = &result.certificate {
        certificate.probe.source.save(stage_file(source_probe)?)?;
        certificate.probe.target.save(stage_file(probe)?)?;
    }
    Ok(saved_names)
}
