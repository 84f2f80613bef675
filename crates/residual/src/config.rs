//! JSON config files, deserialised so that every error names the file and the setting.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use serde_path_to_error::Segment;

use crate::{Error, Result};

/// No width, vocabulary or context is near this, and products of a few sizes stay in range.
pub(crate) const MAX_SIZE: usize = 1 << 24;
/// The limit on blocks, heads and experts, each of which costs a tensor lookup.
const MAX_COUNT: usize = 1 << 10;

/// A width, a vocabulary size or a context length.
pub(crate) type Size = Bounded<1, MAX_SIZE>;
/// A number of blocks, heads or experts.
pub(crate) type Count = Bounded<1, MAX_COUNT>;

/// An integer from `MIN` to `MAX`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub(crate) struct Bounded<const MIN: usize, const MAX: usize>(pub usize);

impl<const MIN: usize, const MAX: usize> TryFrom<usize> for Bounded<MIN, MAX> {
    type Error = String;

    fn try_from(value: usize) -> Result<Self, String> {
        match (MIN..=MAX).contains(&value) {
            true => Ok(Self(value)),
            false => Err(format!("{value} is outside {MIN} to {MAX}")),
        }
    }
}

/// A number above 0.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Positive(pub f64);

impl TryFrom<f64> for Positive {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        if value > 0.0 { Ok(Self(value)) } else { Err(format!("{value} is not above 0")) }
    }
}

/// A boolean that is false if absent or null.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "Option<bool>")]
pub(crate) struct Flag(pub bool);

impl From<Option<bool>> for Flag {
    fn from(value: Option<bool>) -> Self {
        Self(value == Some(true))
    }
}

/// A list that may be written as its only element, and is empty if absent or null.
#[derive(Deserialize)]
#[serde(try_from = "Option<Value>", bound = "T: DeserializeOwned")]
pub(crate) struct List<T>(pub Vec<T>);

impl<T: DeserializeOwned> TryFrom<Option<Value>> for List<T> {
    type Error = serde_json::Error;

    fn try_from(value: Option<Value>) -> serde_json::Result<Self> {
        match value {
            Some(list @ Value::Array(_)) => Vec::deserialize(list).map(Self),
            single => single.into_iter().map(T::deserialize).collect::<Result<_, _>>().map(Self),
        }
    }
}

/// The settings of one file, or of one object in it.
///
/// Defaults and overrides are merged as JSON before parsing, because transformers treats an
/// explicit null as a value: `"sliding_window": null` turns off a window that is on by default.
#[derive(Clone, Debug)]
pub(crate) struct ConfigFile {
    file_name: String,
    /// Always an object.
    settings: Value,
}

impl Default for ConfigFile {
    fn default() -> Self {
        Self { file_name: String::new(), settings: json!({}) }
    }
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self { file_name, settings: Value::Object(read_json(path)?) })
    }

    /// Deserialises a struct of settings. Parse shared settings as a struct of their own: the
    /// errors of a `#[serde(flatten)]` field do not name the setting.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        self.deserialize_value("", &self.settings)
    }

    /// Deserialises the setting `name`, which is null if absent.
    pub fn parse_setting<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.deserialize_value(name, self.get_json(name)).map_err(|error| {
            if self.has_setting(name) {
                error
            } else {
                self.refuse_file(format!("{name} is missing"))
            }
        })
    }

    fn deserialize_value<T: DeserializeOwned>(&self, name: &str, root: &Value) -> Result<T> {
        serde_path_to_error::deserialize(root).map_err(|error| {
            let (path, value) =
                error.path().iter().fold((name.to_owned(), root), |(path, value), segment| {
                    match segment {
                        Segment::Seq { index } => (format!("{path}[{index}]"), &value[index]),
                        Segment::Map { key } => (format!("{path}.{key}"), &value[key]),
                        _ => (path, value),
                    }
                });
            let (setting, reason) = (path.trim_start_matches('.'), error.inner().to_string());
            match setting {
                // transformers may implement a choice that is unknown here.
                _ if reason.starts_with("unknown variant") => self.refuse_value(setting, value),
                "" => self.refuse_file(reason),
                _ => self.refuse_file(format!("{setting}: {reason}")),
            }
        })
    }

    /// The setting `name`, or null.
    pub fn get_json(&self, name: &str) -> &Value {
        &self.settings[name]
    }

    /// Whether `name` is present and not null.
    pub fn has_setting(&self, name: &str) -> bool {
        !self.get_json(name).is_null()
    }

    /// The names of the settings, in file order.
    pub fn list_settings(&self) -> impl Iterator<Item = &str> {
        self.settings.as_object().into_iter().flat_map(Map::keys).map(String::as_str)
    }

    pub fn into_json(self) -> Value {
        self.settings
    }

    /// The settings in the object `name`; none if `name` is not an object.
    pub fn get_section(&self, name: &str) -> Self {
        self.merge_objects([self.get_json(name)])
    }

    /// Adds the settings of the object `defaults` that are absent. A null setting stays null.
    pub fn with_defaults(&self, defaults: Value) -> Self {
        self.merge_objects([&defaults, &self.settings])
    }

    /// Replaces settings by those of the object `overrides`.
    pub fn with_overrides(&self, overrides: Value) -> Self {
        self.merge_objects([&self.settings, &overrides])
    }

    /// Removes null settings, so that defaults apply to them.
    pub fn without_nulls(&self) -> Self {
        let names = self.list_settings().filter(|name| self.has_setting(name));
        self.merge_objects([&names.map(|name| (name, self.get_json(name).clone())).collect()])
    }

    /// Later `objects` take precedence. A value that is not an object is ignored.
    fn merge_objects<const N: usize>(&self, objects: [&Value; N]) -> Self {
        let entries = objects.into_iter().filter_map(Value::as_object).flat_map(Map::clone);
        Self { file_name: self.file_name.clone(), settings: entries.collect() }
    }

    /// Refuses the setting `name` unless it is absent, null or one of `allowed`.
    pub fn restrict_setting<T>(
        &self,
        name: &str,
        allowed: impl IntoIterator<Item = T>,
    ) -> Result<()>
    where
        Value: PartialEq<T>,
    {
        let value = self.get_json(name);
        match value.is_null() || allowed.into_iter().any(|allowed| *value == allowed) {
            true => Ok(()),
            false => Err(self.refuse_setting(name)),
        }
    }

    /// Refuses the setting `name` unless it is absent, null, false or empty.
    pub fn forbid_setting(&self, name: &str) -> Result<()> {
        self.restrict_setting(name, [json!(false), json!([]), json!({})])
    }

    /// The error for a setting that changes the result in a way that is not implemented.
    pub fn refuse_setting(&self, name: &str) -> Error {
        self.refuse_value(name, self.get_json(name))
    }

    fn refuse_value(&self, setting: &str, value: &Value) -> Error {
        let file = self.file_name.clone();
        Error::UnsupportedSetting { file, setting: setting.into(), value: value.to_string() }
    }

    /// The error for an invalid file.
    pub fn refuse_file(&self, reason: impl ToString) -> Error {
        Error::InvalidConfig { file: self.file_name.clone(), reason: reason.to_string() }
    }
}

/// Reads a JSON file, which may start with a byte order mark.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = std::fs::read_to_string(path).map_err(|e| Error::bad_file(path, e))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|e| Error::bad_file(path, e))
}
