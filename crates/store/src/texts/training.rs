//! The set of texts that a vector or a translator was trained on.

use std::collections::BTreeSet;

use super::keys::hash_text;
use crate::Provenance;

/// The provenance field that lists the hashes, separated by commas.
const PROVENANCE_FIELD: &str = "training_hashes";

/// Texts that must not be used for testing, stored as the hashes of their keys.
///
/// ```
/// use conceptology_store::{Provenance, TrainingTexts, get_text_key};
///
/// let texts = TrainingTexts::from_keys([get_text_key("It rains.")]);
/// let provenance = texts.add_to_provenance(Provenance::new());
///
/// let mut restored = TrainingTexts::default();
/// restored.extend_from_provenance(&provenance);
/// assert!(restored.contains(&get_text_key("it  RAINS!")));
/// assert!(!restored.contains(&get_text_key("It snows.")));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TrainingTexts {
    hashes: BTreeSet<String>,
}

impl TrainingTexts {
    /// The texts with these keys, as [`get_side_key`](crate::get_side_key) returns them.
    pub fn from_keys(keys: impl IntoIterator<Item = String>) -> Self {
        Self { hashes: keys.into_iter().map(|key| hash_text(&key)).collect() }
    }

    /// Adds the texts that [`TrainingTexts::add_to_provenance`] recorded in `provenance`.
    pub fn extend_from_provenance(&mut self, provenance: &Provenance) {
        let hashes = provenance.get(PROVENANCE_FIELD).into_iter().flat_map(|list| list.split(','));
        self.hashes.extend(hashes.map(String::from));
    }

    /// `provenance` with the hashes of these texts, or unchanged if there are none.
    pub fn add_to_provenance(&self, provenance: Provenance) -> Provenance {
        if self.hashes.is_empty() {
            return provenance;
        }
        let hashes = Vec::from_iter(self.hashes.iter().map(String::as_str));
        provenance.with(PROVENANCE_FIELD, hashes.join(","))
    }

    /// Whether the set has a text with this `key`.
    pub fn contains(&self, key: &str) -> bool {
        self.hashes.contains(&hash_text(key))
    }
}
