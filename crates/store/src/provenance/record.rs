//! Provenance as a file stores it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fields::ProvenanceFields;
use crate::{Error, Result};

/// The origin of a stored value, as the keys and values in its file. Every entry survives a load
/// and a save, whether or not this release knows its key. Code that makes a decision reads the
/// typed form, [`Provenance::get_fields`].
///
/// ```
/// let origin = conceptology_store::Provenance::new().with("block", 5);
/// assert_eq!(origin.get("block"), Some("5"));
/// assert_eq!(origin.get_fields().block, Some(5));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Provenance(BTreeMap<String, String>);

impl Provenance {
    /// A provenance with no entries.
    pub fn new() -> Self {
        Self::default()
    }

    /// The typed form of the entries that drive behaviour.
    pub fn get_fields(&self) -> ProvenanceFields<'_> {
        ProvenanceFields::parse(|key| self.get(key))
    }

    /// Sets the entry of each field that is `Some`, and keeps all other entries.
    #[must_use]
    pub fn with_fields(mut self, fields: &ProvenanceFields<'_>) -> Self {
        self.0.extend(fields.to_entries());
        self
    }

    /// Sets [`ProvenanceFields::block`].
    #[must_use]
    pub fn with_block(self, block: usize) -> Self {
        self.with_fields(&ProvenanceFields { block: Some(block), ..Default::default() })
    }

    /// Adds an entry, or replaces the one with the key `name`.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.0.insert(name.into(), value.to_string());
        self
    }

    /// Adds every entry of `other`, replacing those with the same key.
    #[must_use]
    pub fn with_all(mut self, other: &Self) -> Self {
        self.0.extend(other.0.clone());
        self
    }

    /// Adds every entry of `other` under the key `prefix.name`.
    #[must_use]
    pub fn with_nested(self, prefix: &str, other: &Self) -> Self {
        other.iter().fold(self, |all, (name, value)| all.with(format!("{prefix}.{name}"), value))
    }

    /// Removes the entry with the key `name`.
    #[must_use]
    pub fn without(mut self, name: &str) -> Self {
        self.0.remove(name);
        self
    }

    /// The value of the key `name`.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// All entries, ordered by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The entries that [`Provenance::with_nested`] put under `prefix`.
    #[must_use]
    pub fn nested(&self, prefix: &str) -> Self {
        let strip_prefix = |(name, value): (&String, &String)| {
            Some((name.strip_prefix(prefix)?.strip_prefix('.')?.into(), value.clone()))
        };
        Self(self.0.iter().filter_map(strip_prefix).collect())
    }

    /// Checks that a value with this provenance is used with the same model, block, protocol and
    /// pooling. Each of those that `in_use` has must be recorded here too. A model is identified by
    /// its `weights` if both have them, so that its directory may move, and otherwise by its name.
    ///
    /// ```
    /// use conceptology_store::Provenance;
    ///
    /// let recorded = Provenance::new().with("model", "gpt2").with_block(5);
    /// assert!(recorded.check(&recorded.clone().with("dtype", "bf16")).is_ok());
    /// let error = recorded.check(&recorded.clone().with_block(6)).unwrap_err();
    /// assert_eq!(error.to_string(), "the stored value was made for block 5, not 6");
    /// assert!(Provenance::new().check(&recorded).is_err());
    /// ```
    ///
    /// # Errors
    /// [`Error::Mismatch`] or [`Error::Unrecorded`].
    pub fn check(&self, in_use: &Self) -> Result<()> {
        let fields = in_use.get_fields();
        // A `block` that is not an index has no typed form, and must not pass as absent.
        if let (Some(found), None) = (in_use.get("block"), fields.block) {
            let recorded = self.get("block").ok_or(Error::Unrecorded { what: "block" })?;
            if recorded != found {
                let (recorded, found) = (recorded.into(), found.into());
                return Err(Error::Mismatch { what: "block", recorded, found });
            }
        }
        self.get_fields().check(&fields)
    }
}

impl From<ProvenanceFields<'_>> for Provenance {
    fn from(fields: ProvenanceFields<'_>) -> Self {
        Self::new().with_fields(&fields)
    }
}
