//! A row-major matrix. faer's own is column-major, and here the work is done row by row.

use std::ops::{Index, IndexMut, Range};
use std::slice::{ChunksExact, ChunksExactMut};

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};
use rayon::prelude::*;

use crate::simd;

/// The width is never zero.
#[derive(Clone, PartialEq)]
pub(crate) struct Rows {
    pub values: Vec<f32>,
    pub width: usize,
}

impl Rows {
    pub fn zeros(count: usize, width: usize) -> Self {
        Self { values: vec![0.0; count * width], width }
    }

    /// Independent Gaussian entries.
    pub fn random(count: usize, width: usize, seed: u64) -> Self {
        let mut rows = Self::zeros(count, width);
        rows.par_iter_mut().enumerate().for_each(|(index, row)| {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            // Stream 0 is left for shuffling.
            rng.set_stream(index as u64 + 1);
            row.fill_with(|| StandardNormal.sample(&mut rng));
        });
        rows
    }

    pub fn from_matrix(matrix: MatRef<'_, f32>) -> Self {
        // Bands of rows keep a transposing copy within cache lines.
        const BAND: usize = 16;
        let (count, width) = matrix.shape();
        let mut rows = Self::zeros(count, width);
        for (band, range) in
            rows.values.chunks_mut(BAND * width).zip(split_into_blocks(count, BAND))
        {
            MatMut::from_row_major_slice_mut(band, range.len(), width)
                .copy_from(matrix.subrows(range.start, range.len()));
        }
        rows
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn view(&self) -> MatRef<'_, f32> {
        MatRef::from_row_major_slice(&self.values, self.len(), self.width)
    }

    pub fn block(&self, range: &Range<usize>) -> MatRef<'_, f32> {
        self.view().subrows(range.start, range.len())
    }

    pub fn iter(&self) -> ChunksExact<'_, f32> {
        self.values.chunks_exact(self.width)
    }

    pub fn iter_mut(&mut self) -> ChunksExactMut<'_, f32> {
        self.values.chunks_exact_mut(self.width)
    }

    pub fn par_iter_mut(&mut self) -> impl IndexedParallelIterator<Item = &mut [f32]> {
        self.values.par_chunks_exact_mut(self.width)
    }

    /// Scales every row to length 1, except rows of zeros.
    pub fn normalised(mut self) -> Self {
        self.par_iter_mut().for_each(|row| {
            let norm = simd::norm(row);
            if norm > 0.0 {
                row.iter_mut().for_each(|value| *value = (f64::from(*value) / norm) as f32);
            }
        });
        self
    }
}

impl Index<usize> for Rows {
    type Output = [f32];

    fn index(&self, row: usize) -> &[f32] {
        &self.values[row * self.width..][..self.width]
    }
}

impl IndexMut<usize> for Rows {
    fn index_mut(&mut self, row: usize) -> &mut [f32] {
        &mut self.values[row * self.width..][..self.width]
    }
}

impl std::fmt::Debug for Rows {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "[{} x {}]", self.len(), self.width)
    }
}

/// `0..count` in pieces of a fixed size, whatever the number of threads.
pub(crate) fn split_into_blocks(count: usize, size: usize) -> Vec<Range<usize>> {
    (0..count).step_by(size).map(|start| start..count.min(start.saturating_add(size))).collect()
}

/// Fills `out` with `a bᵀ`, row by row. It is sequential: callers run blocks in parallel.
pub(crate) fn dot_products(out: &mut Vec<f32>, a: MatRef<'_, f32>, b: MatRef<'_, f32>) {
    out.resize(a.nrows() * b.nrows(), 0.0);
    let out = MatMut::from_row_major_slice_mut(out, a.nrows(), b.nrows());
    matmul(out, Accum::Replace, a, b.transpose(), 1.0, Par::Seq);
}
