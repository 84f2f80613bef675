//! One repository's directory in the cache layout of Python's `huggingface_hub`.

use std::fs::{self, DirEntry, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use conceptology_store::write_atomically;

use super::error::DownloadError;

const LOCK_PREFIX: &str = "conceptology-";
const STAGING_PREFIX: &str = ".conceptology-staging-";
/// A staging cache that has not been written for this long belongs to a process that was killed.
const MAX_STAGING_IDLE_TIME: Duration = Duration::from_secs(60 * 60);

#[derive(Clone)]
pub(super) struct RepositoryCache {
    /// Such as `models--owner--name`.
    directory_name: String,
    directory: PathBuf,
    lock_directory: PathBuf,
}

pub(super) enum CacheLookup {
    File(PathBuf),
    Absent,
    Unknown,
}

/// The result of a request, as published to the shared cache.
pub(super) enum Download {
    File { commit: String, path: PathBuf },
    Absent,
}

/// A private cache with the same layout, which hf-hub writes to. Dropping it deletes it.
pub(super) struct StagingCache {
    root: PathBuf,
    staged: RepositoryCache,
    shared: RepositoryCache,
}

impl CacheLookup {
    /// The file's path or its absence, if the cache knows either.
    pub fn into_known(self) -> Option<Option<PathBuf>> {
        match self {
            Self::File(path) => Some(Some(path)),
            Self::Absent => Some(None),
            Self::Unknown => None,
        }
    }
}

impl RepositoryCache {
    pub fn new(id: &str) -> Self {
        Self::with_root(&hf_hub::resolve_cache_dir(), format!("models--{}", id.replace('/', "--")))
    }

    fn with_root(root: &Path, directory_name: String) -> Self {
        Self {
            directory: root.join(&directory_name),
            lock_directory: root.join(".locks").join(&directory_name),
            directory_name,
        }
    }

    /// The commit that `revision` last resolved to.
    pub fn read_ref(&self, revision: &str) -> Option<String> {
        if is_commit_hash(revision) {
            return Some(revision.into());
        }
        Some(fs::read_to_string(self.get_ref_path(revision)).ok()?.trim().into())
    }

    pub fn find_file(&self, commit: &str, file: &str) -> CacheLookup {
        let path = self.get_snapshot_directory(commit).join(file);
        // Another client may have cached an error page.
        if path.exists() && !is_html(&path) {
            CacheLookup::File(path)
        } else if self.get_absence_marker(commit, file).exists() {
            CacheLookup::Absent
        } else {
            CacheLookup::Unknown
        }
    }

    /// Whether this crate started to download `commit`, and has not finished.
    pub fn is_incomplete(&self, commit: &str) -> bool {
        self.get_incomplete_marker(commit).exists()
    }

    /// Records that `commit` is complete, and is the commit of `revision`. Write errors are
    /// ignored, because a read-only cache is still usable.
    pub fn finish_snapshot(&self, revision: &str, commit: &str) {
        let _ = fs::remove_file(self.get_incomplete_marker(commit));
        if self.read_ref(revision).as_deref() != Some(commit) {
            let _ = write_atomically(self.get_ref_path(revision), commit.as_bytes());
        }
    }

    /// Waits, with no timeout, until no other process downloads `file`.
    pub fn lock_download(&self, file: &str) -> Option<File> {
        let lock = self.acquire_lock(&blake3::hash(file.as_bytes()).to_hex());
        // Python names a lock by the file's etag, which is not known yet, so wait for every lock.
        for entry in list_directory(&self.lock_directory) {
            if !has_prefix(&entry, LOCK_PREFIX) && !has_prefix(&entry, STAGING_PREFIX) {
                let _ = File::open(entry.path()).and_then(|other_lock| other_lock.lock_shared());
            }
        }
        lock
    }

    /// Returns `None` on a file system without locks. Files are published atomically, so the only
    /// cost there is a repeated download.
    fn acquire_lock(&self, name: &str) -> Option<File> {
        fs::create_dir_all(&self.lock_directory).ok()?;
        let file =
            File::create(self.lock_directory.join(format!("{LOCK_PREFIX}{name}.lock"))).ok()?;
        file.lock().ok().map(|()| file)
    }

    pub fn create_staging_cache(&self) -> StagingCache {
        let entries = list_directory(&self.directory).chain(list_directory(&self.lock_directory));
        for entry in entries.filter(|entry| has_prefix(entry, STAGING_PREFIX)) {
            let blob_directory = entry.path().join(&self.directory_name).join("blobs");
            if is_idle(&entry) && list_directory(&blob_directory).all(|blob| is_idle(&blob)) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        // Files are renamed into `directory`, which may be a link to another file system. It is not
        // created here, as the model may not exist.
        let parent = if self.directory.is_dir() { &self.directory } else { &self.lock_directory };
        let random_suffix = RandomState::new().hash_one(std::process::id());
        let root = parent.join(format!("{STAGING_PREFIX}{random_suffix:016x}"));
        let staged = Self::with_root(&root, self.directory_name.clone());
        StagingCache { root, staged, shared: self.clone() }
    }

    fn get_blob_directory(&self) -> PathBuf {
        self.directory.join("blobs")
    }

    fn get_ref_path(&self, revision: &str) -> PathBuf {
        self.directory.join("refs").join(revision)
    }

    fn get_snapshot_directory(&self, commit: &str) -> PathBuf {
        self.directory.join("snapshots").join(commit)
    }

    fn get_absence_marker(&self, commit: &str, file: &str) -> PathBuf {
        self.directory.join(".no_exist").join(commit).join(file)
    }

    fn get_incomplete_marker(&self, commit: &str) -> PathBuf {
        self.directory.join(format!(".conceptology-incomplete-{commit}"))
    }
}

impl StagingCache {
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Empties the cache. With `reuses_blobs`, links the shared blobs into it, so that hf-hub skips
    /// a file that is unchanged since another commit.
    pub fn reset(&self, reuses_blobs: bool) -> io::Result<()> {
        if self.root.exists() {
            fs::remove_dir_all(&self.root)?;
        }
        let blob_directory = self.staged.get_blob_directory();
        fs::create_dir_all(&blob_directory)?;
        if reuses_blobs {
            for blob in list_directory(&std::path::absolute(self.shared.get_blob_directory())?) {
                // A name with an extension is another client's partial download.
                if blob.path().extension().is_none() {
                    // Without the link, the blob is downloaded again.
                    let _ = link_file(blob.path(), blob_directory.join(blob.file_name()));
                }
            }
        }
        Ok(())
    }

    /// Moves `file`, which hf-hub downloaded to `staged_path`, to the shared cache.
    pub fn publish_file(
        &self,
        revision: &str,
        file: &str,
        staged_path: &Path,
    ) -> Result<Download, DownloadError> {
        let commit = self.staged.read_ref(revision).unwrap_or_default();
        if !is_plain_path(&commit, 1)
            || staged_path != self.staged.get_snapshot_directory(&commit).join(file)
        {
            let reason = format!("the server sent a commit other than that of revision {revision}");
            return Err(DownloadError::Permanent(reason));
        }
        let _lock = self.shared.acquire_lock("publish");
        self.publish_blobs()?;
        let snapshot_directory = self.shared.get_snapshot_directory(&commit);
        if !snapshot_directory.exists() {
            File::create(self.shared.get_incomplete_marker(&commit))?;
        }
        let path = snapshot_directory.join(file);
        if !matches!(self.shared.find_file(&commit, file), CacheLookup::File(_)) {
            // The staged file is a relative link to its blob, and so is valid in either cache.
            fs::create_dir_all(path.parent().unwrap_or(&snapshot_directory))?;
            fs::rename(staged_path, &path)?;
        }
        Ok(Download::File { commit, path })
    }

    fn publish_blobs(&self) -> io::Result<()> {
        let blob_directory = self.shared.get_blob_directory();
        fs::create_dir_all(&blob_directory)?;
        for blob in list_directory(&self.staged.get_blob_directory()) {
            let metadata = blob.metadata()?;
            if metadata.is_symlink() {
                continue;
            }
            // A valid blob is never replaced, because another process may have loaded it.
            let path = blob_directory.join(blob.file_name());
            let has_same_size = path.metadata().is_ok_and(|found| found.len() == metadata.len());
            if !has_same_size || is_html(&path) {
                File::options().write(true).open(blob.path())?.sync_all()?;
                fs::rename(blob.path(), path)?;
            }
        }
        Ok(())
    }

    /// Records that `revision` lacks `file`, if the 404 response named a commit. A proxy's 404
    /// does not.
    pub fn publish_absence(&self, revision: &str, file: &str) -> Download {
        if is_commit_hash(revision) && self.staged.get_absence_marker(revision, file).exists() {
            // Without the marker, the next load repeats the request.
            let _ = write_atomically(self.shared.get_absence_marker(revision, file), b"");
        }
        Download::Absent
    }
}

impl Drop for StagingCache {
    fn drop(&mut self) {
        // `create_staging_cache` deletes whatever remains.
        let _ = fs::remove_dir_all(&self.root);
    }
}

/// Whether the file at `path` starts as an HTML page does. No file of a model does.
pub(super) fn is_html(path: &Path) -> bool {
    let mut start = Vec::new();
    let is_readable = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = start.trim_ascii_start().to_ascii_lowercase();
    is_readable.is_ok() && (start.starts_with(b"<!doctype html") || start.starts_with(b"<html"))
}

/// Whether `name` is a valid hub id or revision, so that a mistyped path causes no request.
pub(super) fn is_plain_path(name: &str, max_part_count: usize) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split('/').count() <= max_part_count && name.split('/').all(is_part)
}

fn is_commit_hash(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_idle(entry: &DirEntry) -> bool {
    let modified = entry.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().unwrap_or_default() > MAX_STAGING_IDLE_TIME)
}

fn has_prefix(entry: &DirEntry, prefix: &str) -> bool {
    entry.file_name().to_string_lossy().starts_with(prefix)
}

/// A directory that cannot be read is treated as empty.
fn list_directory(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    directory.read_dir().into_iter().flatten().flatten()
}

/// A hard link would change the blob's ctime, which a loaded model checks on Unix.
fn link_file(original: PathBuf, link: PathBuf) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(original, link);
    #[cfg(not(unix))]
    return fs::hard_link(original, link);
}
