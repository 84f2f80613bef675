//! A file or directory tree as one byte string: safetensors, with a u8 tensor for each file.

use std::io;
use std::path::{Component, Path, PathBuf};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// The name of the archived file or directory inside a staging directory.
pub(super) const ROOT_NAME: &str = "value";

/// Archives `ROOT_NAME` in `staging_directory`.
pub(super) fn pack_files(staging_directory: &Path) -> io::Result<Vec<u8>> {
    let mut files = Vec::new();
    let mut pending_names = vec![ROOT_NAME.to_owned()];
    while let Some(name) = pending_names.pop() {
        let path = staging_directory.join(&name);
        if path.is_dir() {
            for child in path.read_dir()? {
                pending_names.push(format!("{name}/{}", child?.file_name().display()));
            }
        } else {
            files.push((name, std::fs::read(path)?));
        }
    }
    let mut tensors = Vec::new();
    for (name, bytes) in &files {
        let view = TensorView::new(Dtype::U8, vec![bytes.len()], bytes);
        tensors.push((name, view.map_err(io::Error::other)?));
    }
    safetensors::serialize(tensors, None).map_err(io::Error::other)
}

/// Extracts `archive` into `staging_directory`, and returns the path of `ROOT_NAME` there.
pub(super) fn unpack_files(archive: &[u8], staging_directory: &Path) -> io::Result<PathBuf> {
    for (name, view) in SafeTensors::deserialize(archive).map_err(io::Error::other)?.iter() {
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let path = staging_directory.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(staging_directory))?;
        std::fs::write(path, view.data())?;
    }
    Ok(staging_directory.join(ROOT_NAME))
}
