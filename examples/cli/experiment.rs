//! The flags and setup that the paper's sections share.

use anyhow::{Result, ensure};
use conceptology_residual::Model;

use crate::cli::flags::{CacheFlags, CorpusFlags, ModelFlags, TableFlags};
use crate::cli::output::{Job, OutputDirectory, OutputFlags};
use crate::pipeline::context::ExperimentContext;
use crate::pipeline::corpus::Corpus;
use crate::report::Report;

const QUICK_CONCEPT_COUNT: usize = 120;

/// Which models a section uses when none are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Preset {
    /// Small open models that run on a laptop
    Small,
    /// The paper's models, which need a GPU and, for Llama, HF_TOKEN
    Paper,
}

/// A section's default models under each [`Preset`].
#[derive(Clone, Copy, Debug)]
pub struct ModelPresets<'a> {
    /// The hub ids for [`Preset::Small`].
    pub small: &'a [&'a str],
    /// The hub ids for [`Preset::Paper`].
    pub paper: &'a [&'a str],
    /// The minimum number of models that the section needs.
    pub min_count: usize,
}

/// The flags of every section.
#[derive(Debug, clap::Args)]
pub struct ExperimentArgs {
    /// The corpus, if the section reads one.
    #[command(flatten)]
    pub corpus: CorpusFlags,
    /// Which columns of the input tables are read.
    #[command(flatten)]
    pub tables: TableFlags,
    /// Which models to use when none are named
    #[arg(long, value_enum, default_value_t = Preset::Small)]
    pub preset: Preset,
    /// Run a smoke test, which is too small for its figures to mean anything
    #[arg(long)]
    quick: bool,
    /// The random seed of every split, sample and null
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How models are run.
    #[command(flatten)]
    pub model: ModelFlags,
    #[command(flatten)]
    cache: CacheFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl ExperimentArgs {
    /// Returns the settings that the pipeline needs. Fails if the cache is not writable.
    pub fn build_context(&self) -> Result<ExperimentContext> {
        Ok(ExperimentContext {
            seed: self.seed,
            is_quick: self.quick,
            protocol: self.model.protocol,
            cache_directory: self.cache.prepare_directory()?,
        })
    }

    /// Returns an empty report, and the directory for it and for `file_names`. Adds the corpus to
    /// the inputs of `job`.
    pub fn start_report(
        &self,
        job: Job,
        title: &str,
        file_names: &[String],
    ) -> Result<(Report, OutputDirectory)> {
        let job = job.with_inputs(&self.corpus.corpus)?;
        let output = OutputDirectory::claim(&self.output, job, file_names)?;
        let mut report = Report::new(title);
        report.add_setting("seed", self.seed);
        if self.quick {
            let warning = "This was a quick run, too small for its figures to mean anything.";
            report.verdict.push(warning.into());
        }
        Ok((report, output))
    }

    /// Returns `named`, or the selected preset's models if it is empty.
    pub fn select_model_names(
        &self,
        named: &[String],
        presets: &ModelPresets<'_>,
    ) -> Result<Vec<String>> {
        let defaults = match self.preset {
            Preset::Small => presets.small,
            Preset::Paper => presets.paper,
        };
        let names = match named {
            [] => defaults.iter().map(|&name| name.into()).collect(),
            _ => named.to_vec(),
        };
        let min_count = presets.min_count;
        ensure!(names.len() >= min_count, "at least {min_count} models are needed, not {names:?}");
        Ok(names)
    }

    /// Loads the models of [`ExperimentArgs::select_model_names`], and lists them in `report`.
    pub fn load_models(
        &self,
        named: &[String],
        presets: &ModelPresets<'_>,
        report: &mut Report,
    ) -> Result<Vec<Model>> {
        (1..)
            .zip(self.select_model_names(named, presets)?)
            .map(|(number, name)| self.load_model(&name, &format!("model {number}"), report))
            .collect()
    }

    /// Loads a model, and lists it in `report` under `role`.
    pub fn load_model(&self, name: &str, role: &str, report: &mut Report) -> Result<Model> {
        self.model.load_model(name).inspect(|model| report.add_model(role, model))
    }

    /// Loads the corpus, with at most `default_count` concepts unless `--concepts` is given, and
    /// lists it in `report`. Read other tables first: this checks that all of `--columns` matched.
    pub fn load_corpus(&self, default_count: usize, report: &mut Report) -> Result<Corpus> {
        let count = if self.quick { default_count.min(QUICK_CONCEPT_COUNT) } else { default_count };
        let corpus = self.corpus.load_corpus(count, &self.tables.columns)?;
        self.tables.columns.check_all_matched()?;
        report.add_setting("corpus", &corpus);
        Ok(corpus)
    }
}
