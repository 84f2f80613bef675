//! The `conceptology` command, and the flags and output handling that it shares with the sections.
//! Each subcommand parses its flags, calls the pipeline, renders the result and writes files.

mod command;
mod compare;
pub mod experiment;
mod extract;
pub mod flags;
pub mod output;
mod progress;
mod sae_match;
mod steer;
mod terminal;
mod transfer;

pub use command::run_command;
#[doc(hidden)]
pub use progress::write_log_line;
pub use terminal::run_experiment;
