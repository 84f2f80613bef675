//! `conceptology steer`: text generation with a saved or imported steering vector.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use conceptology_residual::Generation;
use conceptology_steering::{ControlVector, Positions, Rule};
use conceptology_store::{Texts, write_atomically};

use super::flags::{ModelFlags, TableFlags};
use super::output::{ensure_extension, ensure_not_input, ensure_replaceable};
use super::terminal::{print_output, warn_width_only};
use crate::log;
use crate::pipeline::generation::{
    CheckedIntervention, EncodedPrompts, SteeringConfig, is_built_from_chats,
};
use crate::pipeline::vector_file::VectorFile;
use crate::report::generation::render_replies;

/// Generate text with a steering vector, or export the vector for llama.cpp
///
/// Prints one line of JSON for each prompt, with the `prompt`, the generated `text`, and `finish`,
/// which says why the text ended: stop (a stop token), length (--max-tokens) or context (the
/// model's context is full).
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The model to run: a Hugging Face id or a local directory
    #[arg(long)]
    model: String,
    /// A text file with one prompt on each line, or a table with a column named prompt, user or
    /// messages
    #[arg(long, value_name = "FILE")]
    prompts: PathBuf,
    #[command(flatten)]
    tables: TableFlags,
    /// Whether to format each plain prompt as a user's message in a chat [default: true if the
    /// vector was built from chats]
    #[arg(long, num_args = 0..=1, default_missing_value = "true")]
    chat: Option<bool>,
    /// Also print the token ids of each prompt and reply, and the reply's log-probabilities
    #[arg(long)]
    ids: bool,

    /// A vector that `transfer` wrote, a .gguf control vector, or a single tensor in a .pt, .npy or
    /// .safetensors file, which also needs --block. Without a vector, the model is not steered
    #[arg(long, value_name = "FILE", requires = "alpha", help_heading = "Steering")]
    vector: Option<PathBuf>,
    /// The steering strength. A negative value steers in the opposite direction
    #[arg(long, allow_negative_numbers = true, requires = "vector", help_heading = "Steering")]
    alpha: Option<f64>,
    /// How the vector changes each token: relative (add alpha times the token's norm), add (add
    /// alpha times the vector), keep-norm (relative, then restore the norm) or ablate (remove the
    /// direction) [default: the rule that the file records; else add for GGUF, or relative]
    #[arg(long, requires = "vector", help_heading = "Steering")]
    rule: Option<Rule>,
    /// Which tokens to steer: all, prompt, generated, or first:N for the first N generated tokens
    #[arg(long, default_value_t, help_heading = "Steering")]
    positions: Positions,
    /// Steer only the output of this block, counted from 0 [default: every block in the file]
    #[arg(long, requires = "vector", help_heading = "Steering")]
    block: Option<usize>,
    /// Use the vector even if it was made for another model, block or protocol
    #[arg(long, help_heading = "Steering")]
    ignore_provenance: bool,
    /// Also write the vector for llama.cpp, scaled to have the effect that --alpha has on these
    /// prompts
    #[arg(long, value_name = "FILE.gguf", requires = "vector", help_heading = "Steering")]
    export: Option<PathBuf>,
    /// Let --export replace an existing file that has different contents
    #[arg(long, requires = "export", help_heading = "Steering")]
    force: bool,

    /// The maximum number of tokens to generate for each prompt
    #[arg(long, value_name = "N", default_value_t = 64, help_heading = "Generation")]
    max_tokens: usize,
    /// The sampling temperature. At 0, the most likely token is always chosen
    #[arg(long, default_value_t = 0.0, help_heading = "Generation")]
    temperature: f64,
    /// The penalty on tokens that have already appeared, where 1 means no penalty [default: the
    /// value in the model's generation_config.json]
    #[arg(long, value_name = "PENALTY", help_heading = "Generation")]
    repetition_penalty: Option<f64>,
    /// The random seed of sampling
    #[arg(long, default_value_t = 0, help_heading = "Generation")]
    seed: u64,
    /// Recompute the whole text at every step, which is slow, to check the key-value cache
    #[arg(long, help_heading = "Generation")]
    no_kv_cache: bool,

    #[command(flatten)]
    model_flags: ModelFlags,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let mut texts = Texts::read_prompts(&args.prompts, &args.tables.columns)?;
    args.tables.columns.check_all_matched()?;
    args.check_export()?;
    let file = args.vector.as_ref().map(|path| VectorFile::load(path, args.block, "--block"));
    let file = file.transpose()?;
    let model = args.model_flags.load_model(&args.model)?;
    let run = model.run().protocol(args.model_flags.protocol);

    let mut intervention = None;
    if let Some((file, strength)) = file.zip(args.alpha) {
        let Args { rule, positions, block, ignore_provenance, .. } = *args;
        let config = SteeringConfig { strength, rule, positions, block, ignore_provenance };
        let checked = CheckedIntervention::build(&file, &run, &config)?;
        if checked.is_width_only {
            warn_width_only(file.path);
        }
        intervention = Some(checked.intervention);
    }
    if args.chat.unwrap_or(intervention.as_ref().is_some_and(is_built_from_chats)) {
        log!("Formatting the prompts as a user's messages");
        texts.convert_to_chats();
    }
    let prompts = EncodedPrompts::encode(&run, texts)?;

    if let (Some(path), Some(intervention)) = (&args.export, &intervention) {
        let vectors = prompts.convert_to_additive(&run, intervention)?;
        write_export(path, &vectors, model.family(), args.force)?;
    }
    let replies = prompts.generate_replies(&run, intervention.as_ref(), args.build_settings())?;
    print_output(render_replies(&replies, args.ids))
}

impl Args {
    /// Refuses a bad `--export` before the model is loaded.
    fn check_export(&self) -> Result<()> {
        let Some(path) = &self.export else { return Ok(()) };
        ensure_extension("--export", path, "gguf")?;
        ensure!(
            self.positions == Positions::All,
            "--export cannot express --positions {}, as llama.cpp steers every position",
            self.positions
        );
        ensure_not_input(self.vector.iter().chain([&self.prompts]), path)
    }

    fn build_settings(&self) -> Generation<'static> {
        let settings = Generation::new(self.max_tokens)
            .temperature(self.temperature)
            .seed(self.seed)
            .cached(!self.no_kv_cache);
        self.repetition_penalty.into_iter().fold(settings, Generation::repetition_penalty)
    }
}

fn write_export(path: &Path, vectors: &ControlVector, family: &str, force: bool) -> Result<()> {
    let bytes = vectors.encode_gguf(family)?;
    // The size is compared first, as the existing file may be a whole model.
    let is_same_size = path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64);
    let is_identical = || is_same_size && std::fs::read(path).is_ok_and(|old| old == bytes);
    ensure_replaceable(path, force, is_identical)?;
    for (block, vector) in vectors.iter() {
        log!("Exporting block {block} at the fixed length {:.3}", vector.length());
    }
    Ok(write_atomically(path, &bytes)?)
}
