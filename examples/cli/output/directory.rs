//! An output directory that holds the files of one run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use conceptology_store::write_atomically;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::checks::{ensure_not_input, ensure_replaceable, ensure_writable};
use super::job::Job;
use crate::report::{Report, render_page};

const REPORT_JSON: &str = "report.json";
const REPORT_HTML: &str = "report.html";

/// The flags of a program that writes a report.
#[derive(clap::Args)]
pub struct OutputFlags {
    /// The directory for the report and any other files [default: a directory under out, named after
    /// the job and a hash of its flags and inputs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace files in the output directory even if they are not earlier results of the same job
    #[arg(long)]
    force: bool,
}

/// Omits the values, as they are not part of a [`Job`].
impl fmt::Debug for OutputFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputFlags").finish_non_exhaustive()
    }
}

/// The part of `report.json` that says which job wrote which files.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Manifest {
    job: String,
    /// The BLAKE3 hash of each file except `report.json`, by its path in the directory.
    files: BTreeMap<String, String>,
}

#[derive(Serialize)]
struct ReportFile<'a> {
    #[serde(flatten)]
    report: &'a Report,
    #[serde(flatten)]
    manifest: &'a Manifest,
}

/// A report that is on disk.
#[derive(Debug)]
pub struct WrittenReport {
    /// The contents.
    pub report: Report,
    /// The path of `report.html`.
    pub page_path: PathBuf,
}

/// Files are written to a staging directory, and replace the earlier run's only when all are complete.
#[derive(Debug)]
pub struct OutputDirectory {
    path: PathBuf,
    job: Job,
    force: bool,
    /// Every file that the program may write, except `report.json`.
    file_names: Vec<String>,
    /// Created on first use, so that an interrupted run seldom leaves it behind.
    staging: Option<TempDir>,
}

impl OutputDirectory {
    /// Checks, before any long work, that `job` may write a report and `file_names`.
    pub fn claim(flags: &OutputFlags, job: Job, file_names: &[String]) -> Result<Self> {
        let job_id = job.compute_id();
        let default_path = Path::new("out").join(format!("{}-{}", job.name, &job_id[..8]));
        let directory = Self {
            path: flags.out.clone().unwrap_or(default_path),
            job,
            force: flags.force,
            file_names: [file_names, &[REPORT_HTML.into()]].concat(),
            staging: None,
        };
        ensure_writable(&directory.path)?;
        // The models of a section are not loaded yet, so `commit` checks their part of the id.
        directory.list_replaced_files(|earlier_id| earlier_id.starts_with(&job_id))?;
        Ok(directory)
    }

    /// Where to write `name`, which [`OutputDirectory::commit`] then moves into the directory.
    pub fn stage(&mut self, name: &str) -> Result<PathBuf> {
        if let Some(staging) = &self.staging {
            return Ok(staging.path().join(name));
        }
        let staging = TempDir::with_prefix_in(".staging-", &self.path)
            .with_context(|| format!("cannot write in {}", self.path.display()))?;
        Ok(self.staging.insert(staging).path().join(name))
    }

    /// Writes the report, and replaces the earlier run's files by the staged ones.
    pub fn commit(mut self, report: Report) -> Result<WrittenReport> {
        let staging = self.stage("")?;
        write_atomically(staging.join(REPORT_HTML), render_page(&report).as_bytes())?;
        let staged_names = self.file_names.iter().filter(|name| staging.join(name).exists());
        let files = staged_names.map(|name| Ok((name.clone(), hash_file(&staging.join(name))?)));
        let manifest = Manifest {
            job: self.job.compute_id_with_models(&report.models),
            files: files.collect::<Result<_>>()?,
        };
        let json = serde_json::to_vec_pretty(&ReportFile { report: &report, manifest: &manifest })?;
        write_atomically(staging.join(REPORT_JSON), &json)?;

        // The manifest is removed last and arrives first, so it lists whatever a crash leaves.
        // The check is repeated, as another job may have written here in the meantime.
        for path in self.list_replaced_files(|earlier_id| earlier_id == manifest.job)? {
            fs::remove_file(&path).with_context(|| format!("cannot replace {}", path.display()))?;
        }
        for name in [REPORT_JSON].into_iter().chain(manifest.files.keys().map(|name| &**name)) {
            let path = self.path.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&self.path))
                .and_then(|()| fs::rename(staging.join(name), &path))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(WrittenReport { report, page_path: self.path.join(REPORT_HTML) })
    }

    /// The existing files that this run supersedes, with `report.json` last.
    fn list_replaced_files(&self, is_same_job: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
        let earlier: Manifest = fs::read(self.path.join(REPORT_JSON))
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        let is_earlier_result = |name: &str| {
            let is_unchanged = |hash: &String| {
                hash_file(&self.path.join(name)).is_ok_and(|current| current == *hash)
            };
            name == REPORT_JSON || earlier.files.get(name).is_some_and(is_unchanged)
        };
        // Another program's results go too, unless the user has since changed them.
        let earlier_names = earlier
            .files
            .keys()
            .filter(|name| is_inside_directory(name) && is_earlier_result(name));
        let names: BTreeSet<&str> =
            self.file_names.iter().chain(earlier_names).map(|name| &**name).collect();

        let (is_same_job, mut replaced) = (is_same_job(&earlier.job), Vec::new());
        for name in names.into_iter().chain([REPORT_JSON]) {
            let path = self.path.join(name);
            ensure!(!path.is_dir(), "{} is a directory; choose another --out", path.display());
            ensure_not_input(&self.job.inputs, &path)?;
            ensure_replaceable(&path, self.force, || is_same_job && is_earlier_result(name))?;
            replaced.extend(path.exists().then_some(path));
        }
        Ok(replaced)
    }
}

/// Whether `name` stays inside the directory that it is joined to.
fn is_inside_directory(name: &str) -> bool {
    Path::new(name).components().all(|component| matches!(component, Component::Normal(_)))
}

fn hash_file(path: &Path) -> Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_string())
}
