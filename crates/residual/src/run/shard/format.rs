//! Shard numbering, and the fields of a shard's bundle.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

pub(super) const SHARD_KIND: &str = "activations shard";
/// The matrix of each row's text index, as two digits in base [`TEXT_INDEX_BASE`], so that f32
/// represents each digit exactly.
pub(super) const TEXT_INDEX_MATRIX: &str = "text";
pub(super) const TEXT_INDEX_BASE: usize = 1 << 20;
/// The provenance field that holds a hash of the whole job's labels.
pub(super) const LABELS_HASH_FIELD: &str = "job_labels";
/// Provenance fields that may differ among shards: `job` hashes the model's contents, and each
/// machine may load those from another path or commit.
pub(super) const MODEL_LOCATION_FIELDS: [&str; 2] = ["model", "revision"];

/// Part `index` of `count`, indexed from 0 and written `index/count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub(super) index: usize,
    pub(super) count: usize,
}

impl Shard {
    /// # Errors
    /// Unless `index` is below `count`.
    pub fn new(index: usize, count: usize) -> Result<Self> {
        let shard = Self { index, count };
        if index < count { Ok(shard) } else { Err(build_shard_error(shard)) }
    }

    /// The number of shards in the job.
    pub fn get_count(self) -> usize {
        self.count
    }
}

fn build_shard_error(found: impl ToString) -> Error {
    Error::invalid_argument("a shard", "i/n with i from 0 to n - 1", found)
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.split_once('/').map(|(index, count)| (index.parse(), count.parse())) {
            Some((Ok(index), Ok(count))) => Self::new(index, count),
            _ => Err(build_shard_error(text)),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
