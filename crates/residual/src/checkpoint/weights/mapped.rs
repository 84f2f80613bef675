//! A tensor's bytes in a memory-mapped file.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytemuck::Pod;
use half::f16;
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};

use crate::simd::widen_bf16;
use crate::{Error, Result};

/// A tensor as its file stores it, or a range of its rows.
#[derive(Clone)]
pub(in crate::checkpoint) struct MappedTensor {
    /// `None` for a shape-only tensor.
    file: Option<Arc<Mmap>>,
    byte_offset: usize,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
}

/// The tensors of the safetensors file at `path`, by name.
pub(super) fn map_tensors(path: &Path) -> Result<Vec<(String, MappedTensor)>> {
    let file = Arc::new(map_file(path).map_err(|e| Error::bad_file(path, e))?);
    let (header_length, header) = SafeTensors::read_metadata(&file)
        .map_err(|e| Error::bad_file(path, format!("the file is truncated or corrupt ({e})")))?;
    let tensors = header.tensors().into_iter().map(|(name, info)| {
        let byte_offset = size_of::<u64>() + header_length + info.data_offsets.0;
        let (file, dtype, shape) = (Some(file.clone()), info.dtype, info.shape.clone());
        (name, MappedTensor { file, byte_offset, dtype, shape })
    });
    Ok(tensors.collect())
}

#[allow(unsafe_code)]
fn map_file(path: &Path) -> std::io::Result<Mmap> {
    // SAFETY: the map is read-only, and `Model` documents that its files must not change.
    unsafe { Mmap::map(&File::open(path)?) }
}

impl MappedTensor {
    /// A tensor without data, which must not be read.
    pub fn from_shape(shape: Vec<usize>) -> Self {
        Self { file: None, byte_offset: 0, dtype: Dtype::F32, shape }
    }

    /// The entries `rows` of the first axis.
    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        let mut slice = self.clone();
        slice.shape[0] = 1;
        let skipped_bytes = rows.start.saturating_mul(slice.count_bytes());
        slice.byte_offset = self.byte_offset.saturating_add(skipped_bytes);
        slice.shape[0] = rows.len();
        slice
    }

    /// Whether both files store the same tensor.
    pub fn has_same_contents(&self, other: &Self) -> bool {
        if (self.dtype, &self.shape) != (other.dtype, &other.shape) {
            return false;
        }
        let (bytes, other_bytes) = (self.get_bytes(), other.get_bytes());
        let is_same = std::ptr::eq(bytes, other_bytes) || bytes == other_bytes;
        self.release_pages();
        other.release_pages();
        is_same
    }

    /// Appends all elements to `output`, in storage order.
    pub fn read_into(&self, output: &mut Vec<f32>) {
        self.decode_bytes(self.get_bytes(), output);
    }

    /// Appends the `elements` at those storage indices to `output`, and reads no other page.
    pub fn read_range_into(&self, elements: Range<usize>, output: &mut Vec<f32>) {
        let element_size = self.dtype.bitsize() / 8;
        let byte_range = elements.start * element_size..elements.end * element_size;
        self.decode_bytes(&self.get_bytes()[byte_range], output);
    }

    /// Drops the file's pages from this process, so that a loaded weight is not in memory twice.
    #[allow(unsafe_code)]
    pub fn release_pages(&self) {
        #[cfg(unix)]
        if let Some(file) = &self.file {
            let (advice, byte_count) = (memmap2::UncheckedAdvice::DontNeed, self.count_bytes());
            // SAFETY: the map is read-only, so any later read gets the same bytes from the file.
            // A failure costs only memory.
            let _ = unsafe { file.unchecked_advise_range(advice, self.byte_offset, byte_count) };
        }
    }

    pub fn get_bytes(&self) -> &[u8] {
        let file = self.file.as_ref().expect("a shape-only network never runs");
        &file[self.byte_offset..][..self.count_bytes()]
    }

    fn count_bytes(&self) -> usize {
        self.shape.iter().fold(self.dtype.bitsize() / 8, |count, &size| count.saturating_mul(size))
    }

    fn decode_bytes(&self, bytes: &[u8], output: &mut Vec<f32>) {
        match self.dtype {
            Dtype::F16 => output.extend(read_elements(bytes).map(f16::to_f32)),
            Dtype::BF16 => output.extend(read_elements(bytes).map(widen_bf16)),
            _ => output.extend(read_elements::<f32>(bytes)),
        }
    }
}

pub(super) fn read_elements<T: Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}
