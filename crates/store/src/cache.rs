//! The disk cache: one file for each entry, with a checksum, under a size limit.

mod archive;
mod eviction;
mod key;

use std::path::{Path, PathBuf};

use eviction::{BUNDLE_EXTENSION, BYTES_EXTENSION, ENTRY_PREFIX};
pub use key::CacheKey;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::atomic::TEMPORARY_PREFIX;
use crate::{Bundle, Error, Precision, Result, write_atomically};

const LIMIT_VARIABLE: &str = "CONCEPTOLOGY_CACHE_LIMIT";
const DEFAULT_LIMIT_BYTES: u64 = 20_000_000_000;

/// The provenance field that ties a cached bundle to its key.
const KEY_FIELD: &str = "cache_key";

/// A directory of values that can be recomputed.
///
/// An entry that is missing or fails its checksum is a cache miss. When the entries exceed the size
/// limit, the least recently used are deleted; other files in the directory are neither counted nor
/// deleted. Entries are written atomically, so any number of processes may share a directory.
///
/// ```
/// use conceptology_store::{CacheKey, DiskCache, Error};
///
/// # let directory = tempfile::tempdir()?;
/// let cache = DiskCache::with_limit(directory.path(), 1_000_000);
/// let key = CacheKey::new("square").with(&12);
/// let computed: u32 = cache.get_or_compute(&key, || Ok::<_, Error>(12 * 12))?;
/// let cached: u32 = cache.get_or_compute::<_, Error>(&key, || unreachable!())?;
/// assert_eq!((computed, cached), (144, 144));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct DiskCache {
    directory: PathBuf,
    limit_bytes: u64,
}

impl DiskCache {
    /// The cache in `directory`, which the first write creates. The size limit is the value of
    /// `CONCEPTOLOGY_CACHE_LIMIT`, such as `500MB` or `1.5TiB`, or else 20 GB.
    ///
    /// # Errors
    /// If `CONCEPTOLOGY_CACHE_LIMIT` is not a size.
    pub fn open(directory: impl Into<PathBuf>) -> Result<Self> {
        let directory = directory.into();
        let value = std::env::var_os(LIMIT_VARIABLE).unwrap_or_default();
        let value = value.to_string_lossy();
        let limit_bytes = match value.trim() {
            "" => DEFAULT_LIMIT_BYTES,
            size => parse_byte_count(size).ok_or_else(|| {
                let reason = format!("{LIMIT_VARIABLE} must be a size such as 20GB, not {value:?}");
                Error::content(&directory, None, reason)
            })?,
        };
        Ok(Self::with_limit(directory, limit_bytes))
    }

    /// The cache in `directory`, limited to `limit_bytes`. A larger entry is not stored.
    pub fn with_limit(directory: impl Into<PathBuf>, limit_bytes: u64) -> Self {
        Self { directory: directory.into(), limit_bytes }
    }

    /// The directory that holds the entries.
    pub fn get_directory(&self) -> &Path {
        &self.directory
    }

    /// The value under `key`, or else the result of `compute`, which is then stored as JSON.
    ///
    /// # Errors
    /// If `compute` fails or the entry cannot be written.
    pub fn get_or_compute<T: Serialize + DeserializeOwned, E: From<Error>>(
        &self,
        key: &CacheKey,
        compute: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(Ok(value)) = self.read_bytes(key).map(|bytes| serde_json::from_slice(&bytes)) {
            return Ok(value);
        }
        let value = compute()?;
        let bytes = serde_json::to_vec(&value).map_err(|cause| self.wrap_error(cause.into()))?;
        self.write_bytes(key, bytes)?;
        Ok(value)
    }

    /// Like [`DiskCache::get_or_compute`], for a bundle that is stored at `precision`. The bundle
    /// gains a checksum, and the provenance field `cache_key`.
    ///
    /// # Errors
    /// If `compute` fails or the entry cannot be written.
    pub fn get_or_compute_bundle<E: From<Error>>(
        &self,
        key: &CacheKey,
        precision: Precision,
        compute: impl FnOnce() -> Result<Bundle, E>,
    ) -> Result<Bundle, E> {
        let (path, hex_key) = (self.get_entry_path(key, BUNDLE_EXTENSION), key.to_string());
        if let Ok(bundle) = Bundle::load(&path)
            && bundle.has_checksum()
            && bundle.provenance.get(KEY_FIELD) == Some(hex_key.as_str())
        {
            eviction::record_access(&path);
            return Ok(bundle);
        }
        let mut bundle = compute()?;
        bundle.enable_checksum();
        bundle.provenance = bundle.provenance.with(KEY_FIELD, hex_key);
        self.write_entry(&path, &bundle.serialize(&path, precision)?)?;
        Ok(bundle)
    }

    /// Like [`DiskCache::get_or_compute`], for a value with its own file format. `save` creates a
    /// file or a directory at the given path, and `load` reads a temporary copy of that. An error
    /// from `load` is a cache miss.
    ///
    /// # Errors
    /// If `compute` or `save` fails, or the entry cannot be written.
    pub fn get_or_compute_files<T, E: From<Error>, LoadError>(
        &self,
        key: &CacheKey,
        load: impl FnOnce(&Path) -> Result<T, LoadError>,
        save: impl FnOnce(&T, &Path) -> Result<(), E>,
        compute: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(value) = self.read_files(key, load) {
            return Ok(value);
        }
        let value = compute()?;
        self.write_files(key, |path| save(&value, path))?;
        Ok(value)
    }

    /// The bytes that [`DiskCache::write_bytes`] stored under `key`.
    pub fn read_bytes(&self, key: &CacheKey) -> Option<Vec<u8>> {
        let path = self.get_entry_path(key, BYTES_EXTENSION);
        let mut bytes = std::fs::read(&path).ok()?;
        let checksum = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        if key.compute_checksum(&bytes) != checksum[..] {
            return None;
        }
        eviction::record_access(&path);
        Some(bytes)
    }

    /// Stores `bytes` under `key`.
    ///
    /// # Errors
    /// If the entry cannot be written.
    pub fn write_bytes(&self, key: &CacheKey, mut bytes: Vec<u8>) -> Result<()> {
        let checksum = key.compute_checksum(&bytes);
        bytes.reserve_exact(blake3::OUT_LEN);
        bytes.extend(checksum.as_bytes());
        self.write_entry(&self.get_entry_path(key, BYTES_EXTENSION), &bytes)
    }

    fn read_files<T, E>(
        &self,
        key: &CacheKey,
        load: impl FnOnce(&Path) -> Result<T, E>,
    ) -> Option<T> {
        let bytes = self.read_bytes(key)?;
        let staging_directory = self.create_staging_directory().ok()?;
        let path = archive::unpack_files(&bytes, staging_directory.path()).ok()?;
        drop(bytes);
        load(&path).ok()
    }

    fn write_files<E: From<Error>>(
        &self,
        key: &CacheKey,
        save: impl FnOnce(&Path) -> Result<(), E>,
    ) -> Result<(), E> {
        let to_write_error = |cause| self.wrap_error(cause);
        let staging_directory = self.create_staging_directory().map_err(to_write_error)?;
        save(&staging_directory.path().join(archive::ROOT_NAME))?;
        let bytes = archive::pack_files(staging_directory.path()).map_err(to_write_error)?;
        drop(staging_directory);
        Ok(self.write_bytes(key, bytes)?)
    }

    fn write_entry(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let mut added_bytes = 0;
        if bytes.len() as u64 <= self.limit_bytes {
            write_atomically(path, bytes)?;
            eviction::record_access(path);
            added_bytes = bytes.len() as u64;
        }
        eviction::enforce_limit(&self.directory, self.limit_bytes, path, added_bytes);
        Ok(())
    }

    fn get_entry_path(&self, key: &CacheKey, extension: &str) -> PathBuf {
        self.directory.join(format!("{ENTRY_PREFIX}{key}.{extension}"))
    }

    fn wrap_error(&self, cause: std::io::Error) -> Error {
        Error::Write { path: self.directory.clone(), cause }
    }

    fn create_staging_directory(&self) -> std::io::Result<tempfile::TempDir> {
        std::fs::create_dir_all(&self.directory)?;
        tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempdir_in(&self.directory)
    }
}

/// Parses a size such as `4096`, `20GB`, `20 g` or `1.5GiB`.
fn parse_byte_count(size: &str) -> Option<u64> {
    let size = size.to_ascii_lowercase();
    let number = size.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = &size[number.len()..];
    let prefix = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = match prefix.strip_suffix('i') {
        Some(binary_prefix) if !binary_prefix.is_empty() => (binary_prefix, 1024_u64),
        _ => (prefix, 1000),
    };
    let exponent = ["", "k", "m", "g", "t", "p"].iter().position(|&known| known == prefix)?;
    let number: f64 = number.trim().parse().ok()?;
    (number >= 0.0).then(|| (number * base.pow(exponent as u32) as f64) as u64)
}

#[cfg(test)]
mod tests {
    use super::parse_byte_count;

    #[test]
    fn sizes_parse_with_decimal_and_binary_units() {
        for (size, expected) in [
            ("0", 0),
            ("4096", 4096),
            ("100B", 100),
            ("20GB", 20_000_000_000),
            ("20 g", 20_000_000_000),
            ("1.5MiB", 1_572_864),
            ("1e3kB", 1_000_000),
            ("1e30TB", u64::MAX),
        ] {
            assert_eq!(parse_byte_count(size), Some(expected), "{size}");
        }
        for size in ["GB", "-1GB", "20XB", "5iB", "1,5GB", "nan", "inf", "20 GB free", "２GB"] {
            assert_eq!(parse_byte_count(size), None, "{size}");
        }
    }
}
