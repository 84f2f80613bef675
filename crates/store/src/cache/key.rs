//! Cache keys.

use std::fmt;

use serde::Serialize;

/// A hash of everything that a cached value depends on. It displays as 64 hex digits.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CacheKey {
    hasher: blake3::Hasher,
}

impl CacheKey {
    /// A key for the computation named `step`.
    pub fn new(step: &str) -> Self {
        Self::default().with(&step)
    }

    /// Adds the JSON form of `value`.
    ///
    /// # Panics
    /// If the type of `value` has no JSON form, such as a map whose keys are tuples.
    pub fn with(mut self, value: &impl Serialize) -> Self {
        // The brackets delimit consecutive values.
        serde_json::to_writer(&mut self.hasher, &[value]).expect("`value` has a JSON form");
        self
    }

    /// Adds `bytes` with no delimiter. Add the length first if it can vary.
    pub fn with_bytes(mut self, bytes: &[u8]) -> Self {
        self.hasher.update(bytes);
        self
    }

    /// A checksum of `content` that is valid only under this key.
    pub(super) fn compute_checksum(&self, content: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.hasher.finalize().as_bytes(), content)
    }
}

impl fmt::Display for CacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.hasher.finalize().fmt(f)
    }
}
