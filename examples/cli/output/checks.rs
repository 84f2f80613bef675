//! Checks on output paths, which run before any long work.

use std::path::Path;

use anyhow::{Context, Result, ensure};

/// Refuses a `path`, the value of `flag`, that does not end in `extension`.
pub fn ensure_extension(flag: &str, path: &Path, extension: &str) -> Result<()> {
    ensure!(
        path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension)),
        "{flag} must end in .{extension}, but is {}",
        path.display()
    );
    Ok(())
}

/// Creates `directory`, and checks that a file can be created in it.
pub fn ensure_writable(directory: &Path) -> Result<()> {
    let test_file = std::fs::create_dir_all(directory)
        .and_then(|()| tempfile::tempfile_in(Path::new(".").join(directory)));
    test_file.map(drop).with_context(|| format!("cannot write in {}", directory.display()))
}

/// Refuses to write `output` over any of `inputs`, even with `--force`.
pub fn ensure_not_input(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    output: &Path,
) -> Result<()> {
    let Ok(resolved) = output.canonicalize() else { return Ok(()) };
    let is_output = |input: &Path| input.canonicalize().is_ok_and(|input| input == resolved);
    ensure!(
        !inputs.into_iter().any(|input| is_output(input.as_ref())),
        "{} is an input, and would be replaced; write elsewhere",
        output.display()
    );
    Ok(())
}

/// Refuses to replace an existing `output`, unless forced or it is the same job's result.
pub fn ensure_replaceable(
    output: &Path,
    force: bool,
    is_same_job: impl FnOnce() -> bool,
) -> Result<()> {
    ensure!(
        force || !output.exists() || is_same_job(),
        "{} exists and is not this job's earlier result; write elsewhere, or pass --force to replace it",
        output.display()
    );
    Ok(())
}
