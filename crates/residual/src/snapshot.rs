//! File metadata recorded at load, to detect a file that changes while a model is in use.

use std::fs::{File, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Error, Result};

/// The files that define a model, each with the version that was read.
#[derive(Default)]
pub(crate) struct FileSnapshot {
    files: Vec<(PathBuf, FileVersion)>,
}

#[derive(PartialEq)]
struct FileVersion {
    byte_count: u64,
    modified: Option<SystemTime>,
    /// The inode and its ctime, which reveal a write even if the writer restores the mtime. The
    /// device number is omitted, as it changes when a network file system is mounted again.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl FileVersion {
    fn new(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            byte_count: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl FileSnapshot {
    /// Records the current version of `path`. Call it before the file is read.
    pub fn record(&mut self, path: &Path) -> Result<()> {
        // The path is made absolute, so that a change of working directory is not a change of file.
        let absolute_path = std::path::absolute(path).map_err(|e| Error::bad_file(path, e))?;
        let metadata = path.metadata().map_err(|e| Error::bad_file(path, e))?;
        self.files.push((absolute_path, FileVersion::new(&metadata)));
        Ok(())
    }

    pub fn list_paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, _)| path.as_path())
    }

    pub fn check_unchanged(&self) -> Result<()> {
        for (path, recorded) in &self.files {
            let change = match path.metadata() {
                Ok(metadata) if FileVersion::new(&metadata) == *recorded => continue,
                Ok(_) => "was modified or replaced".into(),
                Err(cause) => format!("became unreadable ({cause})"),
            };
            let reason = format!("the file {change} after the model was loaded; reload the model");
            return Err(Error::bad_file(path, reason));
        }
        Ok(())
    }

    /// A hash of the recorded versions' contents. Fails if a file has changed.
    pub fn hash_contents(&self) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        for (path, _) in &self.files {
            let hashed = File::open(path).and_then(|file| hasher.update_reader(file).map(drop));
            hashed.map_err(|e| Error::bad_file(path, e))?;
        }
        self.check_unchanged()?;
        Ok(hasher.finalize())
    }
}
