//! The identity of a run, which decides whose files it may replace.

use std::fmt::Debug;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use conceptology_residual::Model;
use conceptology_store::Provenance;

/// A larger input, such as a model's weights, is identified by its size and modification time.
const MAX_HASHED_BYTES: u64 = 256 << 20;

/// A hash of a program's flags and inputs. Runs of one job give the same result.
#[derive(Debug)]
#[must_use]
pub struct Job {
    /// The readable part of the default output directory's name.
    pub(super) name: String,
    pub(super) inputs: Vec<PathBuf>,
    hasher: blake3::Hasher,
}

impl Job {
    /// Every flag is hashed through `Debug`, so a new flag cannot be forgotten. Flags that do not
    /// affect the result leave their values out of that text.
    pub fn new(name: &str, args: &impl Debug) -> Self {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{name} {args:?}").as_bytes());
        Self { name: name.into(), inputs: Vec::new(), hasher }
    }

    /// Adds files, and the files directly inside directories. A pipe can be read only once, so it
    /// makes the job unique. Other paths, such as hub ids and missing files, are left to their
    /// readers.
    pub fn with_inputs(
        mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self> {
        for path in paths {
            let path = path.as_ref();
            self.add_input(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(self)
    }

    /// Adds the weights and revision of a loaded model.
    pub fn with_model(mut self, model: &Model) -> Self {
        self.hasher.update(format!("{:?}", model.provenance()).as_bytes());
        self
    }

    pub(super) fn compute_id(&self) -> String {
        self.hasher.finalize().to_hex()[..16].into()
    }

    /// The id, followed by a hash of any `models` that were loaded after the job was created.
    pub(super) fn compute_id_with_models(&self, models: &[Provenance]) -> String {
        if models.is_empty() {
            return self.compute_id();
        }
        let models_hash = blake3::hash(format!("{models:?}").as_bytes()).to_hex();
        format!("{}-{}", self.compute_id(), &models_hash[..16])
    }

    fn add_input(&mut self, path: &Path) -> io::Result<()> {
        let mut files = vec![path.to_owned()];
        if path.is_dir() {
            files = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
            files.sort();
        } else if path.exists() && !path.is_file() {
            // Each `RandomState` has its own random keys.
            self.hasher.update(&RandomState::new().hash_one(path).to_le_bytes());
        }
        for file in files.into_iter().filter(|file| file.is_file()) {
            let metadata = file.metadata()?;
            self.hasher.update(format!("{file:?} {}", metadata.len()).as_bytes());
            if metadata.len() <= MAX_HASHED_BYTES {
                self.hasher.update_reader(File::open(&file)?)?;
            } else {
                self.hasher.update(format!("{:?}", metadata.modified()?).as_bytes());
            }
            self.inputs.push(file);
        }
        Ok(())
    }
}
