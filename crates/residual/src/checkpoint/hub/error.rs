//! Why a download failed, and whether to retry it.

use std::io;
use std::time::Duration;

use hf_hub::HFError;
use reqwest::StatusCode;

use crate::Error;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

/// No reason quotes a URL, header or response body, as each can contain a token.
#[derive(Clone, Debug)]
pub(super) enum DownloadError {
    Offline,
    UnknownRevision,
    Unauthorized,
    Timeout {
        variable: &'static str,
        timeout: Duration,
    },
    Transient {
        reason: String,
        retry_after: Option<Duration>,
    },
    /// A successful response whose body is not the file.
    InvalidBody(String),
    Permanent(String),
}

#[derive(Clone, Copy)]
pub(super) struct RetryPolicy {
    max_attempt_count: u32,
    /// A timeout is retried only before this many attempts.
    max_timeout_attempt_count: u32,
    max_delay: Duration,
}

impl RetryPolicy {
    /// For a request whose failure means that the cached model is used.
    pub const WITH_FALLBACK: Self =
        Self { max_attempt_count: 3, max_timeout_attempt_count: 1, max_delay: FIRST_RETRY_DELAY };
    pub const WITHOUT_FALLBACK: Self =
        Self { max_attempt_count: 6, max_timeout_attempt_count: 3, max_delay: MAX_RETRY_DELAY };

    /// The delay before the next attempt, or `None` if `error` is final after `attempt_count`.
    pub fn get_retry_delay(self, error: &DownloadError, attempt_count: u32) -> Option<Duration> {
        let (max_attempt_count, retry_after) = match error {
            DownloadError::Timeout { .. } => (self.max_timeout_attempt_count, None),
            DownloadError::Transient { retry_after, .. } => (self.max_attempt_count, *retry_after),
            DownloadError::InvalidBody(_) => (self.max_attempt_count, None),
            _ => return None,
        };
        let backoff = FIRST_RETRY_DELAY * 2_u32.pow(attempt_count - 1);
        let delay = backoff.max(retry_after.unwrap_or_default()).min(self.max_delay);
        (attempt_count < max_attempt_count).then_some(delay)
    }
}

impl DownloadError {
    pub fn transient(reason: impl ToString) -> Self {
        Self::Transient { reason: reason.to_string(), retry_after: None }
    }

    pub fn from_status(status: StatusCode, retry_after: Option<Duration>) -> Self {
        let reason = format!("the server responded with HTTP {status}");
        let is_transient = status.is_server_error()
            || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
        if is_transient { Self::Transient { reason, retry_after } } else { Self::Permanent(reason) }
    }

    /// The crate's error for `file` of the model `name`.
    pub fn into_error(self, name: &str, file: &str) -> Error {
        let reason = match self {
            Self::Unauthorized => return Error::GatedModel { name: name.into() },
            Self::Offline => "the file is not in the cache, and HF_HUB_OFFLINE is set".into(),
            Self::UnknownRevision => "the hub has no such model or revision".into(),
            Self::Timeout { variable, timeout } => {
                format!("the request timed out after {timeout:?}; {variable} sets the timeout")
            }
            Self::Transient { reason, .. }
            | Self::InvalidBody(reason)
            | Self::Permanent(reason) => reason.replace('\n', " "),
        };
        Error::Download { name: name.into(), file: file.into(), reason }
    }
}

impl From<HFError> for DownloadError {
    fn from(error: HFError) -> Self {
        match error {
            HFError::AuthRequired { .. } | HFError::Forbidden { .. } => Self::Unauthorized,
            HFError::Http { context } | HFError::Conflict { context } => {
                Self::from_status(context.status, None)
            }
            HFError::RateLimited { context, retry_after } => {
                Self::from_status(context.status, retry_after)
            }
            HFError::Request { source, .. } => {
                let source = source.without_url();
                let mut root_cause: &dyn std::error::Error = &source;
                while let Some(cause) = root_cause.source() {
                    root_cause = cause;
                }
                Self::transient(format!("the request failed: {root_cause}"))
            }
            HFError::MalformedResponse { what, .. } => {
                Self::transient(format!("the response is not from a hub: {what}"))
            }
            HFError::Xet { .. } => Self::transient(error),
            HFError::Io(cause) => cause.into(),
            HFError::Url(cause) => Self::Permanent(format!("HF_ENDPOINT is not a URL: {cause}")),
            other => Self::Permanent(other.to_string()),
        }
    }
}

impl From<io::Error> for DownloadError {
    fn from(cause: io::Error) -> Self {
        let directory = hf_hub::resolve_cache_dir();
        Self::Permanent(format!("cannot write to {}: {cause}", directory.display()))
    }
}
