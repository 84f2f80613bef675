//! One number for each pair of items.

use faer::{Mat, MatRef};
use rayon::prelude::*;

use crate::linalg::{GRAM_BLOCK, matmul_lower_into, mirror_lower};

/// The pairs `i < j`, ordered by `i` and then `j`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Triangle {
    pub items: usize,
    pub values: Vec<f64>,
}

impl Triangle {
    pub fn from_fn(items: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        let mut values = Vec::with_capacity(items * (items - 1) / 2);
        (0..items).for_each(|i| values.extend((i + 1..items).map(|j| value(i, j))));
        Self { items, values }
    }

    /// From each pair's indices and dot product, without holding the square of all products.
    pub fn of_products(
        rows: MatRef<'_, f64>,
        value: impl Fn(usize, usize, f64) -> f64 + Sync,
    ) -> Self {
        let items = rows.nrows();
        let mut triangle = Self { items, values: vec![0.0; items * (items - 1) / 2] };
        triangle.rows_mut().par_chunks_mut(GRAM_BLOCK).with_max_len(1).enumerate().for_each(
            |(block, targets)| {
                let first = block * GRAM_BLOCK;
                let mut products = Mat::zeros(items - first, targets.len());
                let later = rows.subrows(first, items - first);
                matmul_lower_into(
                    products.as_mut(),
                    later,
                    later.subrows(0, targets.len()).transpose(),
                );
                for (offset, target) in targets.iter_mut().enumerate() {
                    let (i, products) =
                        (first + offset, &products.col_as_slice(offset)[offset + 1..]);
                    for ((target, &product), j) in target.iter_mut().zip(products).zip(i + 1..) {
                        *target = value(i, j, product);
                    }
                }
            },
        );
        triangle
    }

    /// For each item, its values with the later items.
    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        let mut rest = self.values.as_slice();
        (0..self.items).rev().filter_map(move |later| rest.split_off(..later))
    }

    pub fn rows_mut(&mut self) -> Vec<&mut [f64]> {
        let mut rest = self.values.as_mut_slice();
        (0..self.items).rev().filter_map(|later| rest.split_off_mut(..later)).collect()
    }

    /// The value for two different items, in either order.
    pub fn get(&self, a: usize, b: usize) -> f64 {
        let (i, j) = (a.min(b), a.max(b));
        self.values[i * (2 * self.items - i - 1) / 2 + j - i - 1]
    }

    /// Each item's sum over all its pairs.
    pub fn sums(&self) -> Vec<f64> {
        let mut sums = vec![0.0; self.items];
        for (i, row) in self.rows().enumerate() {
            sums[i] += row.iter().sum::<f64>();
            sums[i + 1..].iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
        }
        sums
    }

    pub fn to_square(&self) -> Mat<f64> {
        let mut square = Mat::zeros(self.items, self.items);
        for (i, row) in self.rows().enumerate() {
            square.col_as_slice_mut(i)[i + 1..].copy_from_slice(row);
        }
        mirror_lower(square.as_mut());
        square
    }
}
