//! `conceptology sae-match`: the features that two sparse autoencoders share.

use std::path::PathBuf;

use anyhow::Result;

use super::output::{Job, OutputDirectory, OutputFlags, WrittenReport};
use crate::pipeline::sae_pair::{SaePair, SaePairConfig};
use crate::report::sae_match::render_sae_match;

/// Match the features of two sparse autoencoders (SAEs)
///
/// Finds the nearest feature of B for each feature of A, directly or through a translator, and
/// compares the cosines with those of randomly rotated features.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The directory or file of an SAE, in the SAELens, sparsify, Gemma Scope or Qwen-Scope format
    a: PathBuf,
    /// The directory or file of the SAE to search
    b: PathBuf,
    /// A translator from A's model to B's, such as the steering-translator.safetensors that
    /// `transfer` writes. It is required if the SAEs have different widths
    #[arg(long, value_name = "FILE")]
    translator: Option<PathBuf>,
    /// Use the translator even if it does not record the same models and blocks as the SAEs
    #[arg(long, requires = "translator")]
    ignore_provenance: bool,
    /// The random seed of the null
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    output: OutputFlags,
}

pub(super) fn run(args: &Args) -> Result<WrittenReport> {
    let pair = SaePair::load(&SaePairConfig {
        source: &args.a,
        target: &args.b,
        translator: args.translator.as_deref(),
        ignore_provenance: args.ignore_provenance,
    })?;
    let inputs = [&args.a, &args.b].into_iter().chain(&args.translator);
    let job = Job::new("sae_match", args).with_inputs(inputs)?;
    let output = OutputDirectory::claim(&args.output, job, &[])?;
    output.commit(render_sae_match(&pair, &pair.match_features(args.seed)?))
}
