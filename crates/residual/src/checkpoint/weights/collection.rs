//! The named tensors of a checkpoint, from one file or several shards.

use std::collections::BTreeMap;
use std::path::PathBuf;

use safetensors::Dtype;

use super::mapped::{MappedTensor, map_tensors};
use super::names::{DECODER_TENSORS, EMBEDDINGS, HEAD, canonicalize_name};
use super::tensor::StoredTensor;
use crate::{Error, Result};

/// The number of bytes of each tensor that [`Weights::hash_sample`] reads.
const SAMPLE_BYTE_COUNT: usize = 1024;

pub(crate) struct Weights {
    pub(in crate::checkpoint) tensors: BTreeMap<String, StoredTensor>,
    is_shape_only: bool,
}

impl Weights {
    pub fn open(paths: &[PathBuf]) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for path in paths {
            let mapped = map_tensors(path)?.into_iter();
            tensors.extend(mapped.map(|(name, tensor)| (name, StoredTensor::new(tensor))));
        }
        Ok(Self { tensors, is_shape_only: false })
    }

    /// Returns any requested tensor without data, so that a config can be validated before its
    /// weights are downloaded.
    pub fn shape_only() -> Self {
        Self { tensors: BTreeMap::new(), is_shape_only: true }
    }

    /// Adds a sample of every tensor to `hasher`. That distinguishes a fine-tune from its base in
    /// negligible time, however the files are named and sharded.
    pub fn hash_sample(&self, hasher: &mut blake3::Hasher) {
        let tensors = self.tensors.values().map(|tensor| &tensor.mapped);
        for tensor in tensors.filter(|tensor| tensor.dtype.bitsize() >= 16) {
            let bytes = tensor.get_bytes();
            let second_half = &bytes[bytes.len() / 2..];
            hasher.update(&second_half[..second_half.len().min(SAMPLE_BYTE_COUNT)]);
            tensor.release_pages();
        }
    }

    pub fn has_tensor(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// The tensor `name`, which must have a floating-point dtype and the given `shape`.
    pub fn get_tensor(&self, name: &str, shape: &[usize]) -> Result<StoredTensor> {
        let (name, expected) = (name.to_owned(), shape.to_vec());
        if self.is_shape_only {
            return Ok(StoredTensor::new(MappedTensor::from_shape(expected)));
        }
        let Some(tensor) = self.tensors.get(&name) else {
            return Err(Error::MissingTensor { name });
        };
        if !matches!(tensor.mapped.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
            return Err(Error::TensorType { name, dtype: tensor.mapped.dtype.to_string() });
        }
        if tensor.get_shape() != shape {
            return Err(Error::TensorShape { name, expected, found: tensor.get_shape().into() });
        }
        Ok(tensor.clone())
    }

    /// Fills in whichever of a decoder's embedding table and output head is not stored, from the
    /// other. If both are stored, both are kept: transformers does not tie tensors that differ.
    pub fn tie_embeddings(&mut self) {
        let Some(embeddings) = self.find_embeddings_name() else { return };
        let head = self.find_name(HEAD).unwrap_or(HEAD).to_owned();
        for (source, target) in [(&embeddings, &head), (&head, &embeddings)] {
            if let Some(table) = self.tensors.get(source).cloned() {
                self.tensors.entry(target.clone()).or_insert(table);
            }
        }
    }

    /// The number of rows of the embedding table.
    pub fn get_vocabulary_size(&self) -> Option<usize> {
        self.tensors[self.find_name(EMBEDDINGS)?].get_shape().first().copied()
    }

    fn find_name(&self, canonical_name: &str) -> Option<&str> {
        let mut names = self.tensors.keys().map(String::as_str);
        names.find(|name| canonicalize_name(name) == canonical_name)
    }

    /// The name that the embedding table has, or would have if it were stored.
    fn find_embeddings_name(&self) -> Option<String> {
        DECODER_TENSORS.iter().find_map(|(final_norm, embeddings)| {
            let prefix = self.find_name(final_norm)?.strip_suffix(final_norm)?;
            Some(format!("{prefix}{embeddings}"))
        })
    }
}
