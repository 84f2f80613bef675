//! The provenance entries that drive behaviour, and the checks on them.

use crate::{Error, Result};

/// The typed form of a [`Provenance`](crate::Provenance). `None` means unknown, and never passes a
/// check. Each field is stored under its own name, unless its description gives another key.
///
/// ```
/// use conceptology_store::{Provenance, ProvenanceFields};
///
/// let fields = ProvenanceFields { model: Some("gpt2"), block: Some(5), ..Default::default() };
/// let provenance = Provenance::new().with("note", "kept").with_fields(&fields);
/// assert_eq!((provenance.get("block"), provenance.get("note")), (Some("5"), Some("kept")));
/// assert_eq!(provenance.get_fields(), fields);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProvenanceFields<'a> {
    /// The model's hub id or directory.
    pub model: Option<&'a str>,
    /// A hash of a sample of the model's weights, in hexadecimal.
    pub weights: Option<&'a str>,
    /// The model's commit on the hub.
    pub revision: Option<&'a str>,
    /// The model's `model_type`, such as `llama`.
    pub family: Option<&'a str>,
    /// The family or model that a GGUF file declares.
    pub model_hint: Option<&'a str>,
    /// The block whose output was read.
    pub block: Option<usize>,
    /// The name of the protocol that framed the texts.
    pub protocol: Option<&'a str>,
    /// The name of the pooling of each text's tokens.
    pub pooling: Option<&'a str>,
    /// Whether the texts were formatted by a chat template.
    pub chat: Option<bool>,
    /// The name of the steering rule that a vector is intended for.
    pub rule: Option<&'a str>,
    /// Whether the row labels are line numbers. Its key is `labels`, with the value `line` or `id`.
    pub has_line_labels: Option<bool>,
    /// The hash that the shards of one extraction share.
    pub job: Option<&'a str>,
    /// The shard of that job, as `index/count`.
    pub shard: Option<&'a str>,
    /// The keys under `source.`: what a value was ported from. One level of nesting is read.
    pub source: Option<Box<Self>>,
    /// The keys under `target.`: what a translator ports to.
    pub target: Option<Box<Self>>,
}

impl<'a> ProvenanceFields<'a> {
    /// Parses the entries that `get_value` returns by key. A malformed value is unknown.
    pub(super) fn parse(get_value: impl Fn(&str) -> Option<&'a str>) -> Self {
        let parse_side = |side: &str| {
            let fields = Self::parse_unnested(&|key| get_value(&format!("{side}.{key}")));
            (fields != Self::default()).then(|| Box::new(fields))
        };
        let (source, target) = (parse_side("source"), parse_side("target"));
        Self { source, target, ..Self::parse_unnested(&get_value) }
    }

    fn parse_unnested(get_value: &dyn Fn(&str) -> Option<&'a str>) -> Self {
        Self {
            model: get_value("model"),
            weights: get_value("weights"),
            revision: get_value("revision"),
            family: get_value("family"),
            model_hint: get_value("model_hint"),
            block: get_value("block").and_then(|value| value.parse().ok()),
            protocol: get_value("protocol"),
            pooling: get_value("pooling"),
            chat: get_value("chat").and_then(|value| value.parse().ok()),
            rule: get_value("rule"),
            has_line_labels: match get_value("labels") {
                Some("line") => Some(true),
                Some("id") => Some(false),
                _ => None,
            },
            job: get_value("job"),
            shard: get_value("shard"),
            source: None,
            target: None,
        }
    }

    /// The format-1 key and value of each known field.
    pub(super) fn to_entries(&self) -> Vec<(String, String)> {
        let block = self.block.map(|block| block.to_string());
        let chat = self.chat.map(|chat| chat.to_string());
        let unnested = [
            ("model", self.model),
            ("weights", self.weights),
            ("revision", self.revision),
            ("family", self.family),
            ("model_hint", self.model_hint),
            ("block", block.as_deref()),
            ("protocol", self.protocol),
            ("pooling", self.pooling),
            ("chat", chat.as_deref()),
            ("rule", self.rule),
            ("labels", self.has_line_labels.map(|is_line| if is_line { "line" } else { "id" })),
            ("job", self.job),
            ("shard", self.shard),
        ];
        let mut entries: Vec<_> =
            unnested.iter().filter_map(|&(key, value)| Some((key.into(), value?.into()))).collect();
        for (side, fields) in [("source", &self.source), ("target", &self.target)] {
            let nested = fields.iter().flat_map(|fields| fields.to_entries());
            entries.extend(nested.map(|(key, value)| (format!("{side}.{key}"), value)));
        }
        entries
    }

    /// The typed form of [`Provenance::check`](crate::Provenance::check).
    ///
    /// # Errors
    /// [`Error::Mismatch`] or [`Error::Unrecorded`].
    pub fn check(&self, in_use: &ProvenanceFields<'_>) -> Result<()> {
        self.check_conflicts(in_use)?;
        self.require_model(in_use)?;
        for ((what, recorded), (_, found)) in
            self.list_settings().iter().zip(in_use.list_settings())
        {
            if recorded.is_none() && found.is_some() {
                return Err(Error::Unrecorded { what });
            }
        }
        Ok(())
    }

    /// The part of [`ProvenanceFields::check`] that compares the fields known to both. Passing it
    /// does not show that the two agree.
    ///
    /// # Errors
    /// [`Error::Mismatch`].
    pub fn check_conflicts(&self, in_use: &ProvenanceFields<'_>) -> Result<()> {
        if self.is_same_model(in_use) == Some(false) {
            let (recorded, found) = (self.describe_model(), in_use.describe_model());
            return Err(Error::Mismatch { what: "model", recorded, found });
        }
        for ((what, recorded), (_, found)) in
            self.list_settings().into_iter().zip(in_use.list_settings())
        {
            if let (Some(recorded), Some(found)) = (recorded, found)
                && recorded != found
            {
                return Err(Error::Mismatch { what, recorded, found });
            }
        }
        Ok(())
    }

    /// Checks that the model of `in_use`, if it has one, can be compared with the recorded model.
    ///
    /// # Errors
    /// [`Error::Unrecorded`].
    pub fn require_model(&self, in_use: &ProvenanceFields<'_>) -> Result<()> {
        if in_use.has_model() && self.is_same_model(in_use).is_none() {
            return Err(Error::Unrecorded { what: "model" });
        }
        Ok(())
    }

    /// Whether `model` or `weights` is known.
    pub fn has_model(&self) -> bool {
        self.model.or(self.weights).is_some()
    }

    /// `weights` takes precedence over `model`, so that a model's directory may move.
    fn is_same_model(&self, other: &ProvenanceFields<'_>) -> Option<bool> {
        let (left, right) = self.weights.zip(other.weights).or(self.model.zip(other.model))?;
        Some(left == right)
    }

    fn describe_model(&self) -> String {
        let weights = self.weights.map(|hash| format!(" (weights {hash})")).unwrap_or_default();
        format!("{}{weights}", self.model.unwrap_or("unnamed"))
    }

    /// The fields, other than the model, that determine where a stored value is valid.
    fn list_settings(&self) -> [(&'static str, Option<String>); 3] {
        [
            ("block", self.block.map(|block| block.to_string())),
            ("protocol", self.protocol.map(String::from)),
            ("pooling", self.pooling.map(String::from)),
        ]
    }
}
