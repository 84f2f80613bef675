//! The top-level parser, which dispatches to the subcommands.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use super::terminal::{print_output, run_experiment, run_program};
use super::{compare, extract, sae_match, steer, transfer};

const NAME: &str = "conceptology";
const EXAMPLES: &str = "\
Examples:
  Test what transfers between two small models, which are downloaded on first use:
    conceptology transfer
  Port a steering vector for your own contrast pairs, and generate text with it:
    conceptology transfer --source MODEL_A --target MODEL_B --contrast pairs.jsonl --out ported
    conceptology steer --model MODEL_B --vector ported/vector.safetensors --alpha 0.3 --prompts prompts.txt
  Compare a model's activations with embeddings from any other tool:
    conceptology extract --model MODEL_A --texts texts.txt --blocks 5 --out a.safetensors
    conceptology compare a.safetensors embeddings.npy

A model is a Hugging Face id, such as openai-community/gpt2, or a local directory.
Run `conceptology COMMAND --help` for the flags of a command.";

/// Compare two language models, and port probes and steering vectors from one to the other
#[derive(Debug, Parser)]
#[command(name = NAME, version, after_help = EXAMPLES)]
enum Command {
    Transfer(Box<transfer::Args>),
    Steer(steer::Args),
    Extract(extract::Args),
    Compare(compare::Args),
    SaeMatch(sae_match::Args),
    /// Print a completion script for a shell
    ///
    /// For example, add `source <(conceptology completions bash)` to ~/.bashrc.
    Completions {
        /// The shell that will load the script
        shell: Shell,
    },
}

/// Runs the subcommand in the arguments of this process.
pub fn run_command() -> ExitCode {
    match Command::parse() {
        Command::Transfer(args) => run_experiment(|| transfer::run(&args)),
        Command::Steer(args) => run_program(|| steer::run(&args)),
        Command::Extract(args) => run_program(|| extract::run(&args)),
        Command::Compare(args) => run_experiment(|| compare::run(&args)),
        Command::SaeMatch(args) => run_experiment(|| sae_match::run(&args)),
        Command::Completions { shell } => run_program(|| print_completions(shell)),
    }
}

fn print_completions(shell: Shell) -> Result<()> {
    // clap_complete panics if a write fails, so it must not write to a pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), NAME, &mut script);
    print_output(script)
}
