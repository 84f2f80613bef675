//! Resolves a repository's revision, and fetches each of its files from the cache or the hub.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;

use super::cache::{CacheLookup, Download, RepositoryCache, is_plain_path};
use super::download::Downloader;
use super::error::{DownloadError, RetryPolicy};
use crate::checkpoint::files::{ADAPTER_CONFIG_FILE, DownloadProgress, MODEL_CONFIG_FILE};
use crate::{Error, Result};

/// Every model or adapter has one of these files.
const CONFIG_FILES: [&str; 2] = [MODEL_CONFIG_FILE, ADAPTER_CONFIG_FILE];

/// One commit of a hub repository.
pub(in crate::checkpoint) struct Repository {
    name: String,
    revision: String,
    commit: String,
    cache: RepositoryCache,
    downloader: Downloader,
    /// Whether the hub resolved the revision. If it did not, only the cache is used.
    hub_status: OnceCell<Result<(), DownloadError>>,
    has_weights: Cell<bool>,
    has_failed_download: Cell<bool>,
}

impl Repository {
    /// Opens `owner/name` or `owner/name@revision`. The revision's commit is pinned, so that all
    /// files agree and cached ones need no request.
    pub fn open(name: &str, progress: Option<DownloadProgress>) -> Result<Self> {
        let (id, revision) = name.split_once('@').unwrap_or((name, "main"));
        if !is_plain_path(id, 2) || !is_plain_path(revision, 3) {
            let reason = "the name is neither a directory nor a hub id such as owner/name";
            return Err(Error::UnknownModel { name: name.into(), reason: reason.into() });
        }
        let cache = RepositoryCache::new(id);
        let mut repository = Self {
            name: name.into(),
            revision: revision.into(),
            commit: String::new(),
            downloader: Downloader::new(id, cache.clone(), progress),
            cache,
            hub_status: OnceCell::new(),
            has_weights: Cell::new(false),
            has_failed_download: Cell::new(false),
        };
        repository.commit = repository.choose_commit()?;
        Ok(repository)
    }

    pub fn get_commit(&self) -> &str {
        &self.commit
    }

    /// The cached path of `file`, or `None` if the repository has no such file.
    pub fn fetch_file(&self, file: &str) -> Result<Option<PathBuf>> {
        let result = self.find_or_download(file);
        match &result {
            Ok(Some(_)) if file.ends_with(".safetensors") => self.has_weights.set(true),
            Ok(_) => {}
            Err(_) => self.has_failed_download.set(true),
        }
        result.map_err(|error| error.into_error(&self.name, file))
    }

    /// The error for a required `file`, if the hub was not available to confirm its absence.
    pub fn explain_missing_file(&self, file: &str) -> Option<Error> {
        let hub_error = self.hub_status.get()?.as_ref().err()?;
        let is_uncached = matches!(self.cache.find_file(&self.commit, file), CacheLookup::Unknown);
        is_uncached.then(|| hub_error.clone().into_error(&self.name, file))
    }

    /// The hub's commit for the revision, or else the cache's.
    fn choose_commit(&self) -> Result<String> {
        let has_config = |commit: &String| {
            let is_cached =
                |file| matches!(self.cache.find_file(commit, file), CacheLookup::File(_));
            CONFIG_FILES.into_iter().any(is_cached)
        };
        let cached_commit = self.cache.read_ref(&self.revision).filter(has_config);
        let retry_policy = match cached_commit {
            Some(commit) if commit == self.revision => return Ok(commit),
            Some(_) => RetryPolicy::WITH_FALLBACK,
            None => RetryPolicy::WITHOUT_FALLBACK,
        };
        let resolved = self.resolve_revision(retry_policy);
        self.hub_status.get_or_init(|| resolved.clone().map(drop));
        resolved.or_else(|error| cached_commit.ok_or(error)).map_err(|error| {
            let reason = match error {
                DownloadError::Offline => {
                    "the name is not a directory or in the cache, and HF_HUB_OFFLINE is set"
                }
                DownloadError::UnknownRevision => {
                    "the name is not a directory, and the hub has no such model or revision"
                }
                other => return other.into_error(&self.name, MODEL_CONFIG_FILE),
            };
            Error::UnknownModel { name: self.name.clone(), reason: reason.into() }
        })
    }

    /// Asks the hub for the revision's commit, by requesting a config file: a mirror may have no
    /// other API.
    fn resolve_revision(&self, retry_policy: RetryPolicy) -> Result<String, DownloadError> {
        for file in CONFIG_FILES {
            let download = self.downloader.download_file(&self.revision, file, retry_policy)?;
            if let Download::File { commit, .. } = download {
                return Ok(commit);
            }
        }
        Err(DownloadError::UnknownRevision)
    }

    fn find_or_download(&self, file: &str) -> Result<Option<PathBuf>, DownloadError> {
        // A commit never changes, so what the cache knows of one is final, absence included.
        let find_cached = || self.cache.find_file(&self.commit, file).into_known();
        if let Some(cached) = find_cached() {
            return Ok(cached);
        }
        let check_hub = || self.resolve_revision(RetryPolicy::WITH_FALLBACK).map(drop);
        if let Err(hub_error) = self.hub_status.get_or_init(check_hub) {
            // Python does not record every absent file, so in a finished snapshot an uncached file
            // is taken to be absent, as transformers does.
            let is_incomplete = self.cache.is_incomplete(&self.commit);
            return if is_incomplete { Err(hub_error.clone()) } else { Ok(None) };
        }
        let _lock = self.cache.lock_download(file);
        // Another process may have downloaded the file while this one waited for the lock.
        if let Some(cached) = find_cached() {
            return Ok(cached);
        }
        match self.downloader.download_file(&self.commit, file, RetryPolicy::WITHOUT_FALLBACK)? {
            Download::File { path, .. } => Ok(Some(path)),
            Download::Absent => Ok(None),
        }
    }
}

impl Drop for Repository {
    /// Moves the revision's ref only after a complete download, so that an interrupted one leaves
    /// the previous commit usable offline.
    fn drop(&mut self) {
        let is_hub_available = matches!(self.hub_status.get(), Some(Ok(())));
        if is_hub_available && self.has_weights.get() && !self.has_failed_download.get() {
            self.cache.finish_snapshot(&self.revision, &self.commit);
        }
    }
}
