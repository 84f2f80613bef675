//! Files from `torch.save`. anamnesis interprets the pickle itself, and refuses any callable that
//! does not build a tensor.

use std::io::{Cursor, Read, Write};
use std::path::Path;

use anamnesis::{ParseLimits, ParsedPth, PthDtype};
use zip::result::ZipResult;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::decode::RawTensor;
use super::limits::{check_expansion, compute_max_bytes};
use crate::{Error, Result};

/// How a pickle begins after its protocol number, if its root is a tensor or a parameter.
const TENSOR_ROOT: &[u8] = b"ctorch._utils\n_rebuild_";
/// The pickle of one tensor holds no data, and takes a few hundred bytes.
const MAX_ROOT_PICKLE_BYTES: u64 = 1 << 20;

pub(super) struct PytorchFile<'a> {
    path: &'a Path,
    parsed: ParsedPth,
}

impl<'a> PytorchFile<'a> {
    pub fn open(path: &'a Path, max_expansion: u64) -> Result<Self> {
        let mut bytes = std::fs::read(path).map_err(|cause| Error::read(path, cause))?;
        let file_size = bytes.len() as u64;
        if let Some((index, pickle)) = wrap_root_tensor(&bytes) {
            bytes = replace_entry(&bytes, index, &pickle)
                .map_err(|error| Error::malformed(path, error))?;
        }
        let max_bytes = compute_max_bytes(file_size, max_expansion);
        let limits =
            ParseLimits::default().with_max_single_alloc(max_bytes).with_max_total_bytes(max_bytes);
        let parsed = anamnesis::parse_pth_bytes_with_limits(bytes, &limits)
            .map_err(|error| Error::malformed(path, error))?;
        // Many tensors can be views of one storage, and each is copied when it is decoded.
        let sizes = parsed.tensor_info().into_iter().map(|tensor| tensor.byte_len as u64);
        check_expansion(path, sizes.fold(0, u64::saturating_add), file_size, max_expansion)?;
        Ok(Self { path, parsed })
    }

    /// In alphabetical order.
    pub fn list_names(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.parsed.tensor_info().into_iter().map(|tensor| tensor.name));
        names.sort();
        names
    }

    /// Calls `visit` on each tensor in `names`, which is sorted.
    pub fn visit_tensors(
        &self,
        names: &[String],
        mut visit: impl FnMut(RawTensor<'_>) -> Result<()>,
    ) -> Result<()> {
        let path = self.path;
        let tensors = self.parsed.tensors().map_err(|error| Error::malformed(path, error))?;
        for tensor in tensors.into_iter().filter(|tensor| names.binary_search(&tensor.name).is_ok())
        {
            let dtype = PthDtype::to_safetensors_dtype(tensor.dtype)
                .map_err(|error| Error::malformed(path, error))?;
            let (name, shape) = (&tensor.name, &tensor.shape);
            visit(RawTensor {
                path,
                name,
                dtype,
                shape,
                is_column_major: false,
                bytes: tensor.data,
            })?;
        }
        Ok(())
    }
}

/// anamnesis reads only dictionaries. If the pickle's root is a tensor, this returns the index of
/// its entry and a pickle of `{"tensor": root}`. anamnesis reports any damage.
fn wrap_root_tensor(bytes: &[u8]) -> Option<(usize, Vec<u8>)> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).ok()?;
    let index =
        archive.file_names().position(|name| name.is_ok_and(|name| name.ends_with("data.pkl")))?;
    let mut pickle = Vec::new();
    archive.by_index(index).ok()?.take(MAX_ROOT_PICKLE_BYTES).read_to_end(&mut pickle).ok()?;
    let [0x80, version, root @ .., b'.'] = &pickle[..] else { return None };
    // PROTO, EMPTY_DICT, BINUNICODE "tensor", the root, SETITEM, STOP.
    let wrapped = [&[0x80, *version], &b"}X\x06\0\0\0tensor"[..], root, b"s."].concat();
    root.starts_with(TENSOR_ROOT).then_some((index, wrapped))
}

fn replace_entry(bytes: &[u8], replaced_index: usize, contents: &[u8]) -> ZipResult<Vec<u8>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        if index == replaced_index {
            let options =
                SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            writer.start_file(entry.name()?.to_string(), options)?;
            writer.write_all(contents)?;
        } else {
            writer.raw_copy_file(entry)?;
        }
    }
    Ok(writer.finish()?.into_inner())
}
