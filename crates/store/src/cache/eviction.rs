//! Least-recently-used eviction. The directory listing is the only index, so there is no lock or
//! shared state that a killed process could leave inconsistent.

use std::collections::BTreeMap;
use std::fs::{self, DirEntry, File, FileTimes};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use crate::Bundle;
use crate::atomic::TEMPORARY_PREFIX;

/// An entry is the file `<ENTRY_PREFIX><key in hex>.<extension>`.
pub(super) const ENTRY_PREFIX: &str = "conceptology-";
pub(super) const BUNDLE_EXTENSION: &str = "safetensors";
pub(super) const BYTES_EXTENSION: &str = "bin";
/// A scan is repeated after this many times its duration, to count other processes' entries. That
/// bounds the share of time spent on scans, however many entries there are.
const SCAN_INTERVAL_FACTOR: u32 = 20;
/// A temporary file of this age belongs to a process that was killed.
const MAX_TEMPORARY_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// This process's size estimate for each cache directory.
static SIZE_ESTIMATES: Mutex<BTreeMap<PathBuf, SizeEstimate>> = Mutex::new(BTreeMap::new());

struct SizeEstimate {
    byte_count: u64,
    expires_at: Instant,
}

struct Entry {
    path: PathBuf,
    byte_count: u64,
    last_access: SystemTime,
    /// Named by a bare hash, as release 0.1.0 named its entries.
    is_unprefixed: bool,
}

/// Sets the access time of `path` explicitly, which works on a `noatime` mount too.
pub(super) fn record_access(path: &Path) {
    let times = FileTimes::new().set_accessed(SystemTime::now());
    // A read-only entry is still usable; only its eviction order is affected.
    let _ = File::options().write(true).open(path).and_then(|file| file.set_times(times));
}

/// Accounts for `added_bytes` written to `new_entry`, and evicts other entries if `directory`
/// exceeds `limit_bytes`.
pub(super) fn enforce_limit(
    directory: &Path,
    limit_bytes: u64,
    new_entry: &Path,
    added_bytes: u64,
) {
    let mut estimates = SIZE_ESTIMATES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(estimate) = estimates.get_mut(directory) {
        estimate.byte_count += added_bytes;
        if estimate.byte_count <= limit_bytes && Instant::now() < estimate.expires_at {
            return;
        }
    }
    let scan_start = Instant::now();
    let entries = scan_directory(directory);
    let expires_at = Instant::now() + scan_start.elapsed() * SCAN_INTERVAL_FACTOR;
    let byte_count = evict_entries(entries, limit_bytes, new_entry);
    estimates.insert(directory.into(), SizeEstimate { byte_count, expires_at });
}

/// Returns the size of the entries that remain.
fn evict_entries(mut entries: Vec<Entry>, limit_bytes: u64, new_entry: &Path) -> u64 {
    if sum_sizes(&entries) > limit_bytes {
        // A bare hash could also name a user's file, so the header must confirm the entry.
        entries.retain(|entry| !entry.is_unprefixed || has_cached_kind(&entry.path));
    }
    let mut total_bytes = sum_sizes(&entries);
    if total_bytes <= limit_bytes {
        return total_bytes;
    }
    // The headroom saves a full cache from a scan on every write.
    let target_bytes = limit_bytes - limit_bytes / 10;
    entries.sort_by(|a, b| (a.last_access, &a.path).cmp(&(b.last_access, &b.path)));
    for entry in entries.iter().filter(|entry| entry.path != new_entry) {
        if total_bytes <= target_bytes {
            break;
        }
        match fs::remove_file(&entry.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {}
            // `NotFound` means that another process evicted the entry first.
            _ => total_bytes -= entry.byte_count,
        }
    }
    total_bytes
}

fn sum_sizes(entries: &[Entry]) -> u64 {
    entries.iter().map(|entry| entry.byte_count).sum()
}

fn has_cached_kind(path: &Path) -> bool {
    Bundle::kind_of(path).is_ok_and(|kind| kind == "activations" || kind == "moments")
}

/// Lists the entries in `directory`, and deletes stale temporary files.
fn scan_directory(directory: &Path) -> Vec<Entry> {
    let mut entries = Vec::new();
    for file in directory.read_dir().into_iter().flatten().flatten() {
        let Ok(name) = file.file_name().into_string() else { continue };
        if name.starts_with(TEMPORARY_PREFIX) {
            // Another process may delete the same file concurrently.
            let _ = remove_if_stale(&file);
        } else {
            entries.extend(parse_entry(&file, &name));
        }
    }
    entries
}

fn parse_entry(file: &DirEntry, name: &str) -> Option<Entry> {
    let (stem, extension) = name.split_once('.')?;
    let (hash, is_unprefixed) = match (stem.strip_prefix(ENTRY_PREFIX), extension) {
        (Some(hash), BUNDLE_EXTENSION | BYTES_EXTENSION) => (hash, false),
        (None, BUNDLE_EXTENSION) => (stem, true),
        _ => return None,
    };
    blake3::Hash::from_hex(hash).ok()?;
    let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
    let modified = metadata.modified().ok()?;
    // `has_cached_kind` reads an unprefixed entry, which can update its access time.
    let accessed = metadata.accessed().ok().filter(|_| !is_unprefixed);
    let last_access = modified.max(accessed.unwrap_or(modified));
    Some(Entry { path: file.path(), byte_count: metadata.len(), last_access, is_unprefixed })
}

fn remove_if_stale(file: &DirEntry) -> io::Result<()> {
    let metadata = file.metadata()?;
    if metadata.modified()?.elapsed().unwrap_or_default() < MAX_TEMPORARY_AGE {
        return Ok(());
    }
    if metadata.is_dir() { fs::remove_dir_all(file.path()) } else { fs::remove_file(file.path()) }
}
