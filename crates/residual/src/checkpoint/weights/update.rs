//! An adapter's update to one matrix, applied to each part of the matrix as it is read.

use std::ops::Range;
use std::sync::OnceLock;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, Par};

use super::mapped::MappedTensor;

/// The rows that are in memory at once while DoRA's norms are computed.
const CHUNK_ROW_COUNT: usize = 256;

/// Adds `left * right`, and then applies any DoRA magnitude.
pub(in crate::checkpoint) struct Update {
    pub left: Mat<f32>,
    pub right: Mat<f32>,
    pub magnitude: Option<Magnitude>,
}

/// The axis of a stored matrix that indexes its module's output features.
#[derive(Clone, Copy)]
pub(in crate::checkpoint) enum OutputAxis {
    /// `Linear`.
    Rows,
    /// `Embedding`, and GPT-2's `Conv1D`.
    Columns,
}

/// DoRA rescales each output feature's weights to a trained norm.
pub(in crate::checkpoint) struct Magnitude {
    norms: Vec<f32>,
    axis: OutputAxis,
    /// The whole matrix before the update: a column's norm depends on every row.
    base: MappedTensor,
    scales: OnceLock<Vec<f32>>,
}

impl Magnitude {
    pub fn new(norms: Vec<f32>, axis: OutputAxis, base: MappedTensor) -> Self {
        Self { norms, axis, base, scales: OnceLock::new() }
    }
}

impl OutputAxis {
    /// `row` or `column`, whichever is on this axis.
    pub fn select_index(self, row: usize, column: usize) -> usize {
        match self {
            Self::Rows => row,
            Self::Columns => column,
        }
    }
}

impl Update {
    /// Updates row-major `values`, the submatrix of `columns` that starts at `first_row`.
    pub(super) fn apply_to(&self, values: &mut [f32], first_row: usize, columns: Range<usize>) {
        self.add_product(values, first_row, columns.clone());
        let Some(magnitude) = &self.magnitude else { return };
        let scales = magnitude.scales.get_or_init(|| self.compute_scales(magnitude));
        for (row, row_values) in (first_row..).zip(values.chunks_exact_mut(columns.len())) {
            for (column, value) in columns.clone().zip(row_values) {
                *value *= scales[magnitude.axis.select_index(row, column)];
            }
        }
    }

    fn add_product(&self, values: &mut [f32], first_row: usize, columns: Range<usize>) {
        let (row_count, column_count) = (values.len() / columns.len(), columns.len());
        let target = MatMut::from_row_major_slice_mut(values, row_count, column_count);
        let left = self.left.subrows(first_row, row_count);
        let right = self.right.subcols(columns.start, column_count);
        matmul(target, Accum::Add, left, right, 1.0, Par::Seq);
    }

    /// For each output feature, its trained norm divided by its norm in `base + left * right`.
    fn compute_scales(&self, magnitude: &Magnitude) -> Vec<f32> {
        let (row_count, column_count) = (self.left.nrows(), self.right.ncols());
        let mut squared_norms = vec![0.0_f64; magnitude.norms.len()];
        for first_row in (0..row_count).step_by(CHUNK_ROW_COUNT) {
            let rows = first_row..row_count.min(first_row + CHUNK_ROW_COUNT);
            let mut values = Vec::new();
            magnitude.base.slice_rows(rows.clone()).read_into(&mut values);
            self.add_product(&mut values, first_row, 0..column_count);
            for (row, row_values) in rows.zip(values.chunks_exact(column_count)) {
                for (column, &value) in row_values.iter().enumerate() {
                    squared_norms[magnitude.axis.select_index(row, column)] +=
                        f64::from(value).powi(2);
                }
            }
        }
        magnitude.base.release_pages();
        let pairs = magnitude.norms.iter().zip(squared_norms);
        pairs.map(|(norm, squared_norm)| norm / squared_norm.sqrt() as f32).collect()
    }
}
