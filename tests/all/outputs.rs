//! An output directory never loses or mixes results.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use conceptology::cli::experiment::ExperimentArgs;
use conceptology::cli::output::{Job, OutputDirectory, OutputFlags, WrittenReport};
use conceptology::report::Report;

use crate::{FOREIGN_FILE_ERROR, GPT2, LLAMA, TestDirectory, assert_error_contains, parse};

#[derive(clap::Parser)]
struct SectionArgs {
    #[command(flatten)]
    common: ExperimentArgs,
}

#[derive(clap::Parser)]
struct OutputArgs {
    #[command(flatten)]
    output: OutputFlags,
}

/// Claims a directory for the job `seed`, and stages each of `names` with the seed as its content.
fn stage_files(flags: &[&str], seed: u64, names: &[&str]) -> Result<OutputDirectory> {
    let args: OutputArgs = parse(flags, &[])?;
    let all_names = ["a".into(), "b/c".into()];
    let mut output = OutputDirectory::claim(&args.output, Job::new("test", &seed), &all_names)?;
    for name in names {
        conceptology_store::write_atomically(output.stage(name)?, seed.to_string().as_bytes())?;
    }
    Ok(output)
}

fn write_files(flags: &[&str], seed: u64, names: &[&str]) -> Result<WrittenReport> {
    stage_files(flags, seed, names)?.commit(Report::new("Test"))
}

/// Every file under `directory`, by its path there.
fn read_tree(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in directory.read_dir().unwrap().map(Result::unwrap) {
        let (name, path) = (entry.file_name().display().to_string(), entry.path());
        if path.is_dir() {
            files.extend(
                read_tree(&path)
                    .into_iter()
                    .map(|(inner, bytes)| (format!("{name}/{inner}"), bytes)),
            );
        } else {
            files.insert(name, std::fs::read(path).unwrap());
        }
    }
    files
}

#[test]
fn a_directory_holds_the_files_of_one_run() -> Result<()> {
    let directory = TestDirectory::new();
    let flags = ["--out", directory.root().to_str().unwrap()];
    directory.write("notes.txt", "user notes");
    write_files(&flags, 0, &["a", "b/c"])?;
    let first_run = read_tree(directory.root());
    write_files(&flags, 0, &["a", "b/c"])?;
    assert_error_contains(write_files(&flags, 1, &["a"]), FOREIGN_FILE_ERROR);

    // A run that fails after staging some files changes nothing.
    let forced = [&flags[..], &["--force"]].concat();
    drop(stage_files(&forced, 1, &["a"])?);
    assert_eq!(read_tree(directory.root()), first_run);

    write_files(&forced, 1, &["a"])?;
    let files = read_tree(directory.root());
    assert_eq!(Vec::from_iter(files.keys()), ["a", "notes.txt", "report.html", "report.json"]);
    assert_eq!(files["a"], b"1");

    directory.write("a", "edited by the user");
    assert_error_contains(write_files(&flags, 1, &["a"]), FOREIGN_FILE_ERROR);
    Ok(())
}

#[test]
fn a_job_that_finishes_second_does_not_replace_the_first() -> Result<()> {
    let directory = TestDirectory::new();
    let flags = ["--out", directory.root().to_str().unwrap()];
    let slow_job = stage_files(&flags, 0, &["a"])?;
    write_files(&flags, 1, &["a"])?;
    assert_error_contains(slow_job.commit(Report::new("Test")), FOREIGN_FILE_ERROR);
    assert_eq!(read_tree(directory.root())["a"], b"1");
    Ok(())
}

#[test]
fn an_edited_input_makes_another_job() -> Result<()> {
    let directory = TestDirectory::new();
    let args: OutputArgs = parse(&["--out", &directory.path("out")], &[])?;
    let run_job = |content: &str| {
        let job = Job::new("test", &()).with_inputs([directory.write("input.txt", content)])?;
        OutputDirectory::claim(&args.output, job, &[])?.commit(Report::new("Test"))
    };
    run_job("one")?;
    run_job("one")?;
    assert_error_contains(run_job("two"), FOREIGN_FILE_ERROR);
    Ok(())
}

#[cfg(unix)]
#[test]
fn an_input_that_cannot_be_hashed_makes_another_job() -> Result<()> {
    let directory = TestDirectory::new();
    let args: OutputArgs = parse(&["--out", &directory.path("out")], &[])?;
    let run_job = || {
        // Like a pipe, a device is neither a regular file nor a directory.
        let job = Job::new("test", &()).with_inputs(["/dev/null"])?;
        OutputDirectory::claim(&args.output, job, &[])?.commit(Report::new("Test"))
    };
    run_job()?;
    assert_error_contains(run_job(), FOREIGN_FILE_ERROR);
    Ok(())
}

#[test]
fn different_weights_under_the_same_flags_make_another_job() -> Result<()> {
    let directory = TestDirectory::new();
    let run_section = |model_name: &str, flags: &[&str]| {
        let SectionArgs { common } = parse(&["--out", &directory.path("out")], flags)?;
        let (mut report, output) = common.start_report(Job::new("test", &()), "Test", &[])?;
        common.load_model(model_name, "model", &mut report)?;
        output.commit(report)
    };
    run_section(LLAMA, &[])?;
    run_section(LLAMA, &[])?;
    let first_run = read_tree(directory.root());
    assert_error_contains(run_section(GPT2, &[]), FOREIGN_FILE_ERROR);
    assert_eq!(read_tree(directory.root()), first_run);
    run_section(GPT2, &["--force"])?;
    run_section(GPT2, &[])?;
    Ok(())
}
