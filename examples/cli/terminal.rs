//! Runs a program, and turns its result into output and an exit status.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::output::WrittenReport;
use super::progress;
use crate::log;

/// Runs `program` with progress shown. An error and its causes go on one line of standard error.
pub fn run_program(program: impl FnOnce() -> Result<()>) -> ExitCode {
    progress::install_listener();
    let result = program();
    progress::clear_bar();
    // The reader of standard output, such as `head`, may exit before the output ends.
    let is_broken_pipe = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
    match result {
        Err(error) if !error.downcast_ref().is_some_and(is_broken_pipe) => {
            log!("error: {}", format!("{error:#}").replace('\n', " "));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Like `run_program`, and prints the verdict and the path of the report that `experiment` wrote.
pub fn run_experiment(experiment: impl FnOnce() -> Result<WrittenReport>) -> ExitCode {
    run_program(|| {
        let WrittenReport { report, page_path } = experiment()?;
        print_output(format!("\n{report}\nThe full report is {}\n", page_path.display()))
    })
}

/// Writes `output` to standard output, after removing the progress bar.
pub fn print_output(output: impl AsRef<[u8]>) -> Result<()> {
    progress::clear_bar();
    Ok(io::stdout().write_all(output.as_ref())?)
}

/// Warns that the vector file at `path` records no model.
pub fn warn_width_only(path: &Path) {
    log!("{} names no model, so only its width was checked", path.display());
}
