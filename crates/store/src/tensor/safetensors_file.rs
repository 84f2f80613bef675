//! Reading a safetensors file one tensor at a time.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use faer::Mat;
use safetensors::tensor::Metadata;

use super::decode::RawTensor;
use crate::{Error, Result};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The header's length comes first.
const PREFIX_BYTES: u64 = size_of::<u64>() as u64;

pub(crate) struct SafetensorsFile<'a> {
    path: &'a Path,
    file: File,
    header: Metadata,
    data_start: u64,
}

impl<'a> SafetensorsFile<'a> {
    /// Checks the header against the file's size, so no claim in it can cause a large allocation.
    pub fn open(path: &'a Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::read(path, cause))?;
        let file_size = file.metadata().map_err(|cause| Error::read(path, cause))?.len();
        let build_size_error = || {
            let reason = format!(
                "the file's size of {file_size} bytes does not match its safetensors header"
            );
            Error::malformed(path, reason)
        };
        let remaining_size = file_size.checked_sub(PREFIX_BYTES).ok_or_else(build_size_error)?;
        let prefix = read_range(path, &file, 0, PREFIX_BYTES)?;
        let header_size = u64::from_le(bytemuck::pod_read_unaligned(&prefix));
        if header_size > remaining_size.min(MAX_HEADER_BYTES) {
            return Err(build_size_error());
        }
        let header = read_range(path, &file, PREFIX_BYTES, header_size)?;
        let header: Metadata =
            serde_json::from_slice(&header).map_err(|error| Error::malformed(path, error))?;
        if header.data_len() as u64 != remaining_size - header_size {
            return Err(build_size_error());
        }
        Ok(Self { path, file, header, data_start: PREFIX_BYTES + header_size })
    }

    pub fn get_metadata(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// In alphabetical order.
    pub fn list_names(&self) -> Vec<String> {
        let mut names = self.header.offset_keys();
        names.sort();
        names
    }

    pub fn read_matrix(&self, name: &str) -> Result<Mat<f64>> {
        self.read_tensor(name)?.to_matrix()
    }

    pub(super) fn read_tensor<'b>(&'b self, name: &'b str) -> Result<RawTensor<'b>> {
        let Some(info) = self.header.info(name) else {
            return Err(Error::MissingMatrix { name: name.into(), available: self.list_names() });
        };
        let (path, (start, end)) = (self.path, info.data_offsets);
        let bytes =
            read_range(path, &self.file, self.data_start + start as u64, (end - start) as u64)?;
        Ok(RawTensor {
            path,
            name,
            dtype: info.dtype,
            shape: &info.shape,
            is_column_major: false,
            bytes: bytes.into(),
        })
    }
}

fn read_range(path: &Path, mut file: &File, start: u64, byte_count: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; byte_count as usize];
    file.seek(SeekFrom::Start(start))
        .and_then(|_| file.read_exact(&mut bytes))
        .map_err(|cause| Error::read(path, cause))?;
    Ok(bytes)
}
