//! One file's download through hf-hub, with timeouts, validation and retries.
//!
//! hf-hub 1.0 stores any response body as the file, and its metadata request cannot be given a
//! timeout. So each attempt runs on its own thread and writes to a staging cache, from which only
//! a validated file moves to the shared cache.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use conceptology_store::Bundle;
use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepositorySync, HFResult, RepoTypeModel};
use reqwest::StatusCode;

use super::cache::{Download, RepositoryCache, StagingCache, is_html};
use super::error::{DownloadError, RetryPolicy};
use crate::checkpoint::files::DownloadProgress;
use crate::config::read_json;

const METADATA_TIMEOUT_VARIABLE: &str = "HF_HUB_ETAG_TIMEOUT";
const DOWNLOAD_TIMEOUT_VARIABLE: &str = "HF_HUB_DOWNLOAD_TIMEOUT";
const DEFAULT_TIMEOUT_SECONDS: f64 = 10.0;
/// About a year, so that a deadline cannot overflow.
const MAX_TIMEOUT_SECONDS: f64 = 3e7;

pub(super) struct Downloader {
    id: String,
    cache: RepositoryCache,
    progress: Option<DownloadProgress>,
    /// Kept between successful attempts, to reuse connections.
    session: RefCell<Option<Session>>,
}

struct Session {
    remote: HFRepositorySync<RepoTypeModel>,
    staging: Arc<StagingCache>,
    /// The status of the latest response to a GET request, or 0.
    get_status: Arc<AtomicU16>,
}

enum Message {
    Metadata { byte_count: u64 },
    Progress { completed_bytes: u64, total_bytes: u64 },
    Finished(HFResult<PathBuf>),
}

impl Downloader {
    pub fn new(id: &str, cache: RepositoryCache, progress: Option<DownloadProgress>) -> Self {
        Self { id: id.into(), cache, progress, session: RefCell::new(None) }
    }

    /// Stores `file`, or the fact that `revision` has no such file, in the shared cache.
    pub fn download_file(
        &self,
        revision: &str,
        file: &str,
        retry_policy: RetryPolicy,
    ) -> Result<Download, DownloadError> {
        if is_offline() {
            return Err(DownloadError::Offline);
        }
        let mut reuses_blobs = true;
        let mut attempt_count = 0;
        loop {
            let error = match self.attempt_download(revision, file, reuses_blobs) {
                Ok(download) => return Ok(download),
                Err(error) => error,
            };
            // The invalid body may be a blob that was already in the shared cache.
            reuses_blobs &= !matches!(error, DownloadError::InvalidBody(_));
            attempt_count += 1;
            std::thread::sleep(retry_policy.get_retry_delay(&error, attempt_count).ok_or(error)?);
        }
    }

    fn attempt_download(
        &self,
        revision: &str,
        file: &str,
        reuses_blobs: bool,
    ) -> Result<Download, DownloadError> {
        // A failed attempt drops the session, as its thread may still use the staging cache.
        let session = match self.session.take() {
            Some(session) => session,
            None => Session::new(&self.id, self.cache.create_staging_cache())?,
        };
        session.staging.reset(reuses_blobs)?;
        let download = match session.request_file(revision, file, self.progress.as_ref())? {
            Some(staged_path) => session.staging.publish_file(revision, file, &staged_path)?,
            None => session.staging.publish_absence(revision, file),
        };
        self.session.replace(Some(session));
        Ok(download)
    }
}

impl Session {
    fn new(id: &str, staging: StagingCache) -> HFResult<Self> {
        let get_status = Arc::new(AtomicU16::new(0));
        // The retry classifier is reqwest's only hook that sees the status of each response.
        let recorded_status = get_status.clone();
        let status_recorder = reqwest::retry::for_host(AnyHost).classify_fn(move |exchange| {
            recorded_status.store(exchange.status().map_or(0, |status| status.as_u16()), Relaxed);
            exchange.success()
        });
        let timeout = read_timeout(DOWNLOAD_TIMEOUT_VARIABLE);
        let http_client = reqwest::Client::builder()
            .user_agent(concat!("conceptology/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(timeout)
            .read_timeout(timeout)
            .retry(status_recorder)
            .build()?;
        let client = HFClient::builder()
            .client(http_client)
            .cache_dir(staging.root())
            .retry_max_attempts(0)
            .build_sync()?;
        let (owner, model) = hf_hub::split_id(id);
        Ok(Self { remote: client.model(owner, model), staging: Arc::new(staging), get_status })
    }

    /// The validated file in the staging cache, or `None` if the hub has no such file.
    fn request_file(
        &self,
        revision: &str,
        file: &str,
        progress: Option<&DownloadProgress>,
    ) -> Result<Option<PathBuf>, DownloadError> {
        let receiver = self.spawn_request(revision, file)?;
        let metadata_timeout = read_timeout(METADATA_TIMEOUT_VARIABLE);
        let first_message =
            receiver.recv_timeout(metadata_timeout).map_err(|_| DownloadError::Timeout {
                variable: METADATA_TIMEOUT_VARIABLE,
                timeout: metadata_timeout,
            })?;
        // After the metadata, the HTTP client's connect and read timeouts apply.
        let mut expected_bytes = None;
        for message in std::iter::once(first_message).chain(receiver) {
            match message {
                // hf-hub reports an unknown size as 0.
                Message::Metadata { byte_count } => {
                    expected_bytes = (byte_count > 0).then_some(byte_count);
                }
                Message::Progress { completed_bytes, total_bytes } => {
                    progress.inspect(|report| report(file, completed_bytes, total_bytes));
                }
                Message::Finished(Ok(path)) => {
                    self.check_get_status()?;
                    validate_body(&path, expected_bytes)?;
                    return Ok(Some(path));
                }
                Message::Finished(Err(HFError::EntryNotFound { .. })) => return Ok(None),
                Message::Finished(Err(HFError::Request { source, .. })) if source.is_timeout() => {
                    let variable = DOWNLOAD_TIMEOUT_VARIABLE;
                    return Err(DownloadError::Timeout {
                        variable,
                        timeout: read_timeout(variable),
                    });
                }
                Message::Finished(Err(error)) => return Err(error.into()),
            }
        }
        Err(DownloadError::Permanent("the download thread panicked".into()))
    }

    fn spawn_request(
        &self,
        revision: &str,
        file: &str,
    ) -> Result<mpsc::Receiver<Message>, DownloadError> {
        self.get_status.store(0, Relaxed);
        let (sender, receiver) = mpsc::channel();
        let (remote, staging) = (self.remote.clone(), self.staging.clone());
        let (revision, file) = (revision.to_owned(), file.to_owned());
        let send_request = move || {
            let progress = Progress::new(ProgressSender(sender.clone()));
            let request = remote.download_file().filename(file).revision(revision);
            let result = request.progress(progress).send();
            // After a timeout this is the last reference, and nothing receives the result.
            drop(staging);
            let _ = sender.send(Message::Finished(result));
        };
        std::thread::Builder::new().spawn(send_request).map_err(|cause| {
            DownloadError::Permanent(format!("cannot start the download thread: {cause}"))
        })?;
        Ok(receiver)
    }

    fn check_get_status(&self) -> Result<(), DownloadError> {
        match StatusCode::from_u16(self.get_status.load(Relaxed)) {
            // The hub has just confirmed the file, so a 403 or 404 is transient too.
            Ok(status) if status != StatusCode::OK => {
                Err(DownloadError::transient(format!("the server responded with HTTP {status}")))
            }
            _ => Ok(()),
        }
    }
}

/// Detects a truncated body, or a proxy's page with status 200.
fn validate_body(path: &Path, expected_bytes: Option<u64>) -> Result<(), DownloadError> {
    let byte_count = path.metadata()?.len();
    let reason = match expected_bytes {
        _ if is_html(path) => "the response is an HTML page".into(),
        Some(expected) if byte_count != expected => {
            format!("the response has {byte_count} bytes, but the file has {expected}")
        }
        None if !is_well_formed(path) => "the response is truncated or in another format".into(),
        _ => return Ok(()),
    };
    Err(DownloadError::InvalidBody(reason))
}

fn is_well_formed(path: &Path) -> bool {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("safetensors") => Bundle::names_in(path).is_ok(),
        Some("json") => read_json::<serde::de::IgnoredAny>(path).is_ok(),
        _ => true,
    }
}

/// The timeout in the environment `variable`, in seconds. As in Python, 0 selects the default.
fn read_timeout(variable: &str) -> Duration {
    let seconds = std::env::var(variable).ok().and_then(|value| value.trim().parse::<f64>().ok());
    let seconds = seconds.filter(|&seconds| seconds > 0.0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS))
}

fn is_offline() -> bool {
    std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

/// A retry scope that includes the target of any redirect.
struct AnyHost;

impl PartialEq<&str> for AnyHost {
    fn eq(&self, _host: &&str) -> bool {
        true
    }
}

struct ProgressSender(mpsc::Sender<Message>);

impl ProgressHandler for ProgressSender {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        let message = match *event {
            DownloadEvent::Start { total_bytes, .. } => {
                Message::Metadata { byte_count: total_bytes }
            }
            DownloadEvent::Progress { ref files } if !files.is_empty() => Message::Progress {
                completed_bytes: files[0].bytes_completed,
                total_bytes: files[0].total_bytes,
            },
            DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. } => {
                Message::Progress { completed_bytes: bytes_completed, total_bytes }
            }
            _ => return,
        };
        // Nothing receives messages after a timeout.
        let _ = self.0.send(message);
    }
}
