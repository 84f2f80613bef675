//! A JSON config whose errors name the file and the key.

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result};

pub(super) struct Config {
    path: PathBuf,
    root: Value,
}

impl Config {
    pub fn read_sibling(weights: &Path, name: &str) -> Result<Self> {
        let path = weights.with_file_name(name);
        let bytes =
            std::fs::read(&path).map_err(|cause| Error::Read { path: path.clone(), cause })?;
        match serde_json::from_slice::<Map<String, Value>>(&bytes) {
            Ok(root) => Ok(Self { path, root: root.into() }),
            Err(error) => Err(Error::Malformed { path, reason: error.to_string() }),
        }
    }

    /// Empty if there is no such file.
    pub fn read_optional_sibling(weights: &Path, name: &str) -> Result<Self> {
        match Self::read_sibling(weights, name) {
            Err(Error::Read { path, cause }) if cause.kind() == ErrorKind::NotFound => {
                Ok(Self { path, root: Value::Null })
            }
            other => other,
        }
    }

    /// The value at a dotted `key`. Null counts as absent.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let found = key.split('.').try_fold(&self.root, |value, part| value.get(part));
        let found = found.filter(|value| !value.is_null());
        found
            .map(|value| T::deserialize(value).map_err(|_| self.unsupported(key, value)))
            .transpose()
    }

    /// The first of `keys` that is present.
    pub fn first<T: DeserializeOwned>(&self, keys: &[&str]) -> Result<Option<T>> {
        keys.iter().find_map(|key| self.get(key).transpose()).transpose()
    }

    pub fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.missing(key, ""))
    }

    /// Refuses a setting that is present with any value but `allowed`.
    pub fn allow_only(&self, key: &str, allowed: impl Into<Value>) -> Result<()> {
        match self.get::<Value>(key)? {
            Some(value) if value != allowed.into() => Err(self.unsupported(key, value)),
            _ => Ok(()),
        }
    }

    pub fn unsupported(&self, key: &str, value: impl Display) -> Error {
        Error::Unsupported { path: self.path.clone(), key: key.into(), value: value.to_string() }
    }

    pub fn missing(&self, key: &str, advice: &'static str) -> Error {
        Error::MissingSetting { path: self.path.clone(), key: key.into(), advice }
    }
}
