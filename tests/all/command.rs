//! The binary as a whole: help, version, completions, exit status, logging and closed pipes.

use std::io::{self, PipeWriter};

use anyhow::Result;
use conceptology_store::write_npy;

use crate::process::{build_command, run_command};
use crate::{BERT, LLAMA, TestDirectory, draw_noise};

const SUBCOMMANDS: [&str; 6] =
    ["transfer", "steer", "extract", "compare", "sae-match", "completions"];

fn create_closed_pipe() -> Result<PipeWriter> {
    let (_reader, writer) = io::pipe()?;
    Ok(writer)
}

#[test]
fn version_is_the_package_version() -> Result<()> {
    let expected = concat!("conceptology ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(run_command(&["--version"])?.stdout, expected);
    Ok(())
}

#[test]
fn help_describes_every_subcommand() -> Result<()> {
    let help = run_command(&["--help"])?.stdout;
    for subcommand in SUBCOMMANDS {
        let summary = help.lines().find_map(|line| line.trim_start().strip_prefix(subcommand));
        let summary = summary.expect(subcommand).trim();
        let own_help = run_command(&[subcommand, "--help"])?.stdout;
        assert!(!summary.is_empty() && own_help.starts_with(summary), "{subcommand}: {own_help}");
        assert!(own_help.contains(&format!("Usage: conceptology {subcommand}")), "{own_help}");
    }
    Ok(())
}

#[test]
fn completions_list_the_subcommands_and_their_flags() -> Result<()> {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = run_command(&["completions", shell])?.stdout;
        for word in SUBCOMMANDS.into_iter().chain(["source-block", "pair-by"]) {
            assert!(script.contains(word), "the {shell} script lacks {word}");
        }
    }
    Ok(())
}

#[test]
fn bad_usage_exits_with_2_and_a_failed_run_with_1() -> Result<()> {
    for args in [&[][..], &["unknown"], &["compare", "a.npy"], &["completions", "unknown"]] {
        let output = build_command(args).output()?;
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{args:?}");
    }
    let missing_path = TestDirectory::new().path("missing.npy");
    let output = build_command(&["compare", &missing_path, &missing_path]).output()?;
    let stderr = String::from_utf8(output.stderr)?;
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    assert!(stderr.starts_with("error: ") && stderr.contains(&missing_path), "{stderr}");
    assert_eq!(stderr.lines().count(), 1, "{stderr}");
    Ok(())
}

#[test]
fn a_log_has_one_line_for_each_stage() -> Result<()> {
    let directory = TestDirectory::new();
    let (matrix, out) = (directory.path("a.npy"), directory.path("out"));
    write_npy(&matrix, draw_noise(40, 5, 0).as_ref())?;
    let output = run_command(&["compare", &matrix, &matrix, "--out", &out])?;
    assert_eq!(output.stderr, "Measuring similarity\nTesting a translator\n");
    assert!(output.stdout.starts_with("\n* The two are more alike"), "{output:?}");
    assert!(output.stdout.ends_with(&format!("The full report is {out}/report.html\n")));
    Ok(())
}

#[test]
fn closed_standard_output_is_not_an_error() -> Result<()> {
    let directory = TestDirectory::new();
    let [matrix, prompts, out] = ["a.npy", "prompts.txt", "out"].map(|name| directory.path(name));
    write_npy(&matrix, draw_noise(40, 5, 0).as_ref())?;
    directory.write("prompts.txt", "The sea is\n");
    for args in [
        &["completions", "bash"][..],
        &["steer", "--model", LLAMA, "--prompts", &prompts, "--max-tokens", "1"],
        &["compare", &matrix, &matrix, "--out", &out],
    ] {
        let output = build_command(args).stdout(create_closed_pipe()?).output()?;
        assert_eq!(output.status.code(), Some(0), "{args:?}: {output:?}");
    }
    assert!(directory.root().join("out/report.json").is_file());
    Ok(())
}

#[test]
fn transfer_writes_each_job_to_its_own_directory_with_standard_error_closed() -> Result<()> {
    let directory = TestDirectory::new();
    let [source, target] =
        [LLAMA, BERT].map(|name| format!("{}/{name}", env!("CARGO_MANIFEST_DIR")));
    let args =
        ["transfer", "--source", &source, "--target", &target, "--concepts=40", "--cache=cache"];
    for flags in [&[][..], &[], &["--seed", "1"], &["--source-block", "1"]] {
        let mut command = build_command(&args);
        command.args(flags).current_dir(directory.root()).stderr(create_closed_pipe()?);
        assert_eq!(command.output()?.status.code(), Some(0), "{flags:?}");
    }
    let job_directories = directory.root().join("out").read_dir()?;
    let has_report = job_directories.map(|entry| Ok(entry?.path().join("report.json").is_file()));
    assert_eq!(has_report.collect::<Result<Vec<_>>>()?, [true; 3]);
    Ok(())
}
