//! NumPy's zip archive of named arrays.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use zip::ZipArchive;

use super::limits::check_expansion;
use super::npy::NpyArray;
use crate::{Error, Result};

pub(crate) struct NpzFile<'a> {
    path: &'a Path,
    archive: ZipArchive<File>,
}

impl<'a> NpzFile<'a> {
    /// Refuses an archive whose entries declare more than `max_expansion` times its own size.
    pub fn open(path: &'a Path, max_expansion: u64) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::read(path, cause))?;
        let file_size = file.metadata().map_err(|cause| Error::read(path, cause))?.len();
        let mut archive = ZipArchive::new(file).map_err(|error| Error::malformed(path, error))?;
        let mut declared_size = 0_u64;
        for index in 0..archive.len() {
            let entry =
                archive.by_index_raw(index).map_err(|error| Error::malformed(path, error))?;
            declared_size = declared_size.saturating_add(entry.size());
        }
        check_expansion(path, declared_size, file_size, max_expansion)?;
        Ok(Self { path, archive })
    }

    /// In alphabetical order.
    pub fn list_names(&self) -> Vec<String> {
        let names = self.archive.file_names();
        let mut names = Vec::from_iter(
            names.filter_map(|name| name.ok()?.strip_suffix(".npy").map(String::from)),
        );
        names.sort();
        names
    }

    pub fn read_array(&mut self, name: &str) -> Result<NpyArray<'a>> {
        let path = self.path;
        let mut entry = self
            .archive
            .by_name(&format!("{name}.npy"))
            .map_err(|error| Error::malformed(path, error))?;
        let entry_size = entry.size();
        let array = NpyArray::read(path, name, &mut entry, entry_size)?;
        // The entry's CRC is verified when a read reaches its end.
        io::copy(&mut entry.take(entry_size), &mut io::sink()).map_err(|cause| {
            Error::malformed(path, format!("tensor `{name}` has unreadable data: {cause}"))
        })?;
        Ok(array)
    }
}
