//! A model's tensor: the stored values, with any adapter's update applied as they are read.

use std::ops::Range;
use std::sync::Arc;

use half::bf16;
use safetensors::Dtype;

use super::mapped::{MappedTensor, read_elements};
use super::update::Update;

/// A tensor that is still in its file, or a range of its rows.
#[derive(Clone)]
pub(crate) struct StoredTensor {
    pub(in crate::checkpoint) mapped: MappedTensor,
    update: Option<Arc<Update>>,
    /// The row of `update` that corresponds to this tensor's first row.
    first_row: usize,
}

impl StoredTensor {
    pub(super) fn new(mapped: MappedTensor) -> Self {
        Self { mapped, update: None, first_row: 0 }
    }

    pub(in crate::checkpoint) fn with_update(self, update: Update) -> Self {
        Self { update: Some(Arc::new(update)), ..Self::new(self.mapped) }
    }

    pub fn get_shape(&self) -> &[usize] {
        &self.mapped.shape
    }

    /// The entries `rows` of the first axis.
    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        let first_row = self.first_row + rows.start;
        Self { mapped: self.mapped.slice_rows(rows), update: self.update.clone(), first_row }
    }

    /// The entry `index` of the first axis, without that axis.
    pub fn select_entry(&self, index: usize) -> Self {
        let mut entry = self.slice_rows(index..index + 1);
        entry.mapped.shape.remove(0);
        entry
    }

    /// All values, in storage order.
    pub fn read_values(&self) -> Vec<f32> {
        let mut values = Vec::new();
        self.read_into(&mut values);
        values
    }

    /// Appends all values to `output`, in storage order.
    pub fn read_into(&self, output: &mut Vec<f32>) {
        let offset = output.len();
        self.mapped.read_into(output);
        if let Some(update) = &self.update {
            update.apply_to(&mut output[offset..], self.first_row, 0..self.mapped.shape[1]);
        }
    }

    /// Whether bf16 represents every value exactly.
    pub fn is_bf16(&self) -> bool {
        self.mapped.dtype == Dtype::BF16 && self.update.is_none()
    }

    /// Appends all values to `output`, rounded if they are stored with more precision.
    pub fn read_bf16_into(&self, output: &mut Vec<bf16>) {
        match self.is_bf16() {
            true => output.extend(read_elements::<bf16>(self.mapped.get_bytes())),
            false => output.extend(self.read_values().into_iter().map(bf16::from_f32)),
        }
    }

    /// Appends the `columns` of one `row` of a matrix to `output`, and reads no other page.
    pub fn read_row_into(&self, row: usize, columns: Range<usize>, output: &mut Vec<f32>) {
        let (offset, row_start) = (output.len(), row * self.mapped.shape[1]);
        self.mapped.read_range_into(row_start + columns.start..row_start + columns.end, output);
        if let Some(update) = &self.update {
            update.apply_to(&mut output[offset..], self.first_row + row, columns);
        }
    }

    /// Drops the file's pages from this process, so that a loaded weight is not in memory twice.
    pub fn release_pages(&self) {
        self.mapped.release_pages();
    }
}
