//! Finding the weights, and reading what the directories' names say.

use std::path::{Path, PathBuf};

use crate::{Error, Result};

pub(super) const SAELENS_WEIGHTS: &str = "sae_weights.safetensors";
pub(super) const SPARSIFY_WEIGHTS: &str = "sae.safetensors";
/// Gemma Scope's `layer_L/width_W/average_l0_N` is the deepest layout.
const MAX_SEARCH_DEPTH: usize = 3;

/// The file of weights that `path` names, or the only one in or under it.
pub(super) fn find_weights_file(path: &Path) -> Result<PathBuf> {
    let unreadable = |cause| Error::Read { path: path.into(), cause };
    let is_directory = path.metadata().map_err(unreadable)?.is_dir();
    // Links are not followed: in the hub's cache they lead to files with no meaningful name.
    let absolute = std::path::absolute(path).map_err(unreadable)?;
    let directory = match absolute.parent() {
        _ if is_directory => &absolute,
        _ if has_extension(path, &["safetensors", "npz", "pt", "pth"]) => return Ok(absolute),
        Some(parent) if has_extension(path, &["json"]) => parent,
        _ => return Err(Error::NotRecognised { path: path.into() }),
    };
    let mut level = vec![directory.to_owned()];
    for _ in 0..=MAX_SEARCH_DEPTH {
        let mut entries = Vec::new();
        for directory in &level {
            for entry in directory.read_dir().map_err(unreadable)? {
                entries.push(entry.map_err(unreadable)?.path());
            }
        }
        entries.sort();
        let found: Vec<&PathBuf> = entries.iter().filter(|entry| is_weights(entry)).collect();
        match found[..] {
            [] => level = entries.into_iter().filter(|entry| entry.is_dir()).collect(),
            [only] => return Ok(only.clone()),
            _ => {
                let within = found.iter().filter_map(|file| file.strip_prefix(directory).ok());
                let found = within.map(|file| file.display().to_string()).collect();
                return Err(Error::Ambiguous { path: path.into(), found });
            }
        }
    }
    Err(Error::NotRecognised { path: path.into() })
}

fn is_weights(path: &Path) -> bool {
    let name = iterate_ancestor_names(path).next().unwrap_or_default();
    [SAELENS_WEIGHTS, SPARSIFY_WEIGHTS, "params.npz", "params.safetensors"].contains(&name)
        || name.ends_with(".sae.pt")
}

pub(super) fn has_extension(path: &Path, any_of: &[&str]) -> bool {
    path.extension().is_some_and(|found| any_of.iter().any(|&extension| found == extension))
}

/// The file's name, then its directories', from the nearest outwards.
pub(super) fn iterate_ancestor_names(path: &Path) -> impl Iterator<Item = &str> {
    path.iter().rev().map(|name| name.to_str().unwrap_or_default())
}

/// The whole number that follows `prefix` in `name`.
pub(super) fn parse_number_after(name: &str, prefix: &str) -> Option<usize> {
    name.split_once(prefix)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
