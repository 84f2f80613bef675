//! `conceptology transfer`, run as a process on tiny models, and its verdicts.

mod built_in;
mod certificates;
mod contrasts;
mod verdicts;

use std::ops::Range;

use anyhow::Result;
use conceptology::pipeline::corpus::Corpus;
use serde_json::Value;

use crate::TestDirectory;
use crate::process::{SavedReport, read_report, run_command};

/// Writes to `out` in `directory`, and caches in `cache` there.
fn run_transfer(
    directory: &TestDirectory,
    source: &str,
    target: &str,
    flags: &[&str],
) -> Result<SavedReport> {
    let (cache, output) = (directory.path("cache"), directory.path("out"));
    let command = ["transfer", "--source", source, "--target", target];
    run_command(
        &[&command[..], &["--cache", &cache, "--out", &output, "--force"], flags].concat(),
    )?;
    read_report(output)
}

/// [`run_transfer`] on the first 60 concepts, at block 0 of both models.
fn run_at_first_block(
    directory: &TestDirectory,
    source: &str,
    target: &str,
    flags: &[&str],
) -> Result<SavedReport> {
    let settings = ["--concepts=60", "--source-block=0", "--target-block=0"];
    run_transfer(directory, source, target, &[&settings, flags].concat())
}

fn has_verdict(report: &SavedReport, expected: &str) -> bool {
    report.verdict.iter().any(|sentence| sentence.contains(expected))
}

/// English sentences of the built-in corpus.
fn get_sentences(concepts: Range<usize>) -> Vec<String> {
    let corpus = Corpus::load_built_in(&[]).unwrap();
    concepts.map(|concept| corpus.get_texts(&[concept])[0].into()).collect()
}

/// Returns the path of the file.
fn write_json_lines(
    directory: &TestDirectory,
    name: &str,
    records: impl IntoIterator<Item = Value>,
) -> String {
    directory
        .write(name, String::from_iter(records.into_iter().map(|record| format!("{record}\n"))));
    directory.path(name)
}
