//! Finds the files of a checkpoint in a directory or on the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::files::{DownloadProgress, WEIGHT_FILE, WEIGHT_INDEX_FILE};
#[cfg(feature = "hub")]
use super::hub;
use crate::config::read_json;
use crate::{Error, Result};

/// The source of a model's files.
pub(crate) struct Checkpoint {
    name: String,
    location: Location,
}

enum Location {
    Directory(PathBuf),
    #[cfg(feature = "hub")]
    Hub(Box<hub::Repository>),
}

#[derive(Deserialize)]
struct ShardIndex {
    weight_map: BTreeMap<String, String>,
}

impl Checkpoint {
    /// The directory `name` if it exists, and otherwise a hub repository.
    #[cfg_attr(not(feature = "hub"), allow(unused_variables))]
    pub fn locate(name: &str, progress: Option<DownloadProgress>) -> Result<Self> {
        let location = if Path::new(name).is_dir() {
            Location::Directory(name.into())
        } else {
            #[cfg(not(feature = "hub"))]
            return Err(Error::UnknownModel {
                name: name.into(),
                reason: "the name is not a directory, and this build lacks the `hub` feature"
                    .into(),
            });
            #[cfg(feature = "hub")]
            Location::Hub(Box::new(hub::Repository::open(name, progress)?))
        };
        Ok(Self { name: name.into(), location })
    }

    /// The hub commit that the files come from.
    pub fn get_revision(&self) -> Option<&str> {
        match &self.location {
            Location::Directory(_) => None,
            #[cfg(feature = "hub")]
            Location::Hub(repository) => Some(repository.get_commit()),
        }
    }

    /// The local path of `file`, downloaded if necessary, or `None` if the model has none.
    pub fn find_file(&self, file: &str) -> Result<Option<PathBuf>> {
        match &self.location {
            Location::Directory(directory) => {
                Ok(Some(directory.join(file)).filter(|path| path.exists()))
            }
            #[cfg(feature = "hub")]
            Location::Hub(repository) => repository.fetch_file(file),
        }
    }

    /// As [`Checkpoint::find_file`], for a required file.
    pub fn fetch_file(&self, file: &str) -> Result<PathBuf> {
        self.find_file(file)?.ok_or_else(|| self.explain_missing_file(file))
    }

    fn explain_missing_file(&self, file: &str) -> Error {
        #[cfg(feature = "hub")]
        if let Location::Hub(repository) = &self.location
            && let Some(error) = repository.explain_missing_file(file)
        {
            return error;
        }
        Error::MissingFile { name: self.name.clone(), file: file.into() }
    }

    /// The single weight file, or else every shard that the index names.
    pub fn fetch_weight_files(&self) -> Result<Vec<PathBuf>> {
        if let Some(path) = self.find_file(WEIGHT_FILE)? {
            return Ok(vec![path]);
        }
        let Some(index_path) = self.find_file(WEIGHT_INDEX_FILE)? else {
            return Err(self.explain_missing_file(WEIGHT_FILE));
        };
        let shards: BTreeSet<_> =
            read_json::<ShardIndex>(&index_path)?.weight_map.into_values().collect();
        let fetch_shard = |shard: &String| {
            if !Path::new(shard).components().all(|part| matches!(part, Component::Normal(_))) {
                let reason = format!("shard {shard:?} is outside the model's directory");
                return Err(Error::bad_file(&index_path, reason));
            }
            self.fetch_file(shard)
        };
        shards.iter().map(fetch_shard).collect()
    }
}
