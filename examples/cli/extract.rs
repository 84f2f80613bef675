//! `conceptology extract`: pooled activations for a file of texts.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use conceptology_residual::{Pooling, Shard, Site, remove_parts};
use conceptology_store::{Precision, Texts};

use super::flags::{ModelFlags, TableFlags};
use super::output::{ensure_extension, ensure_not_input, ensure_replaceable, ensure_writable};
use crate::log;
use crate::pipeline::extraction::{Extraction, ExtractionConfig, ExtractionPlan};
use crate::pipeline::memory::get_available_memory;
use crate::report::extraction::summarise_extraction;

/// Save a model's activations for a file of texts
///
/// Writes a safetensors file with one f32 tensor, named block.N, for each block. Each text gives
/// one row, which is labelled with the text's id or line number. Nothing stays in a cache.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The model to run: a Hugging Face id or a local directory
    #[arg(long, required_unless_present = "merge")]
    model: Option<String>,
    /// A text file with one text on each line, or a table with a column named text, user or messages
    #[arg(long, value_name = "FILE", required_unless_present = "merge")]
    texts: Option<PathBuf>,
    #[command(flatten)]
    tables: TableFlags,
    /// The blocks whose output is saved, counted from 0, such as 5,14. The list may also include
    /// embeddings, attention.N and mlp.N
    #[arg(long, value_delimiter = ',', required_unless_present = "merge")]
    blocks: Vec<Site>,
    /// How a text's tokens become one row: mean (their average) or last (the last token)
    #[arg(long, default_value_t)]
    pooling: Pooling,
    /// Accepted for consistency with the other commands; extraction is not random
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The file to write, whose name must end in .safetensors
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace the output file even if it is not an earlier result of the same job
    #[arg(long)]
    force: bool,

    /// Process only shard I of N, counted from 0, such as 0/8
    #[arg(long, value_name = "I/N", help_heading = "Large jobs")]
    shard: Option<Shard>,
    /// Join the files of all shards into the file that a single run would write
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["model", "texts", "columns", "blocks", "shard"], help_heading = "Large jobs")]
    merge: Vec<PathBuf>,
    /// Save progress after every N texts, in a directory named after --out with .parts added, so
    /// that an interrupted run resumes
    #[arg(long, value_name = "N", default_value = "5000", help_heading = "Large jobs")]
    part_size: NonZeroUsize,

    #[command(flatten)]
    model_flags: ModelFlags,
}

pub(super) fn run(args: &Args) -> Result<()> {
    ensure_extension("--out", &args.out, "safetensors")?;
    ensure_not_input(args.merge.iter().chain(&args.texts), &args.out)?;
    match (&args.model, &args.texts) {
        (Some(model_name), Some(texts_path)) => extract_texts(args, model_name, texts_path),
        _ => save_extraction(args, &Extraction::merge(&args.merge)?),
    }
}

fn extract_texts(args: &Args, model_name: &str, texts_path: &Path) -> Result<()> {
    let texts = Texts::read(texts_path, &args.tables.columns)?;
    args.tables.columns.check_all_matched()?;
    let model = args.model_flags.load_model(model_name)?;
    ensure_not_input(model.list_files(), &args.out)?;
    let run = model.run().protocol(args.model_flags.protocol).pooling(args.pooling);
    let config = ExtractionConfig {
        sites: args.blocks.clone(),
        shard: args.shard,
        part_size: args.part_size,
        parts_directory: args.out.with_added_extension("parts"),
    };

    let plan = ExtractionPlan::new(&run, &texts, &config);
    ensure_replaceable(&args.out, args.force, || plan.matches_file(&args.out))?;
    plan.check_size(model.width(), get_available_memory())
        .with_context(|| texts_path.display().to_string())?;
    args.out.parent().into_iter().try_for_each(ensure_writable)?;

    let extraction = plan.execute(&run, &texts, &config)?;
    summarise_extraction(&extraction).iter().for_each(|line| log!("{line}"));
    save_extraction(args, &extraction)?;
    if config.shard.is_none() {
        remove_parts(&config.parts_directory)?;
    }
    Ok(())
}

fn save_extraction(args: &Args, Extraction { bundle, plan }: &Extraction) -> Result<()> {
    // Another task of a job array may have written the file since the first check.
    ensure_replaceable(&args.out, args.force, || plan.matches_file(&args.out))?;
    Ok(bundle.save(&args.out, Precision::F32)?)
}
