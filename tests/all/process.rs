//! Runs the `conceptology` binary as a process, and reads what it writes.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use serde::Deserialize;

#[derive(Debug)]
pub struct CommandOutput {
    pub stdout: String,
    pub stderr: String,
}

/// The contents of `report.json`.
#[derive(Debug, Deserialize)]
pub struct SavedReport {
    pub verdict: Vec<String>,
    pub setup: BTreeMap<String, String>,
    pub figures: BTreeMap<String, f64>,
}

pub fn build_command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_conceptology"));
    command.args(args);
    command
}

/// A failure gives the message that the binary printed. A panic or a signal fails the test.
pub fn run_command(args: &[&str]) -> Result<CommandOutput> {
    let output = build_command(args).output()?;
    let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    match (output.status.code(), stderr.split_once("error: ")) {
        (Some(0), _) => Ok(CommandOutput { stdout, stderr }),
        (Some(1), Some((_, message))) => bail!("{}", message.trim_end()),
        // clap adds the usage after a blank line.
        (Some(2), Some((_, message))) => {
            bail!("{}", message.split("\n\n").next().unwrap().replace('\n', " "))
        }
        _ => panic!("{args:?} ended with {}: {stderr}", output.status),
    }
}

pub fn read_report(output_directory: impl AsRef<Path>) -> Result<SavedReport> {
    Ok(serde_json::from_slice(&std::fs::read(output_directory.as_ref().join("report.json"))?)?)
}
