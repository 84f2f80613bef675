//! Centred kernel alignment.

use std::fmt;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::{Reordering, Similarity, Triangle};
use crate::linalg::{centre_columns, compute_squared_row_norms, dot};
use crate::{Error, Result, check};

/// The kernel that [`Cka`] compares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kernel {
    /// The dot product.
    #[default]
    Linear,
    /// `exp(-d² / 2σ²)`.
    Rbf {
        /// σ, as a multiple of the median distance between different items; 0.5 to 1 is usual.
        bandwidth: f64,
    },
}

/// How [`Cka`] estimates the dependence between two kernels (their HSIC).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Estimator {
    /// Near 0 for independent data of any width, and so sometimes negative. Needs 4 items.
    #[default]
    Debiased,
    /// From 0 to 1, but near 1 even for noise when the width exceeds the number of items.
    Biased,
}

/// Centred kernel alignment, prepared once so that it is cheap to repeat under any re-pairing of
/// the items. It ignores rotation, translation and overall scale.
///
/// ```
/// use conceptology_geometry::{Cka, faer::Mat};
///
/// let a = Mat::from_fn(20, 3, |i, j| ((i * i + 5 * j) as f64).sin());
/// let b = Mat::from_fn(20, 3, |i, j| 4.0 * a[(i, 2 - j)] - 1.0);
/// assert!((Cka::linear(a.as_ref(), b.as_ref())?.value() - 1.0).abs() < 1e-12);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cka {
    pairs: Reordering,
    diagonals: [Vec<f64>; 2],
    value: f64,
}

impl Cka {
    /// Linear, debiased CKA: the usual choice.
    pub fn linear(a: MatRef<'_, f64>, b: MatRef<'_, f64>) -> Result<Self> {
        Self::new(a, b, Kernel::Linear, Estimator::Debiased)
    }

    /// # Errors
    /// If the numbers of rows differ, are too few or exceed 32,768; if a value is not finite; or if
    /// a kernel does not vary.
    pub fn new(
        a: MatRef<'_, f64>,
        b: MatRef<'_, f64>,
        kernel: Kernel,
        estimator: Estimator,
    ) -> Result<Self> {
        check::paired(a, b, if estimator == Estimator::Debiased { 4 } else { 2 })?;
        check::pairwise_item_count(a.nrows())?;
        let build_kernel = |rows| CentredKernel::new(rows, kernel, estimator);
        let (first, second) = rayon::join(|| build_kernel(a), || build_kernel(b));
        Ok(Self::from_centred(first?, second?))
    }

    /// Debiased CKA of two square kernels of one size. They are built in turn, to save memory.
    pub(super) fn from_kernels(
        build_first: impl FnOnce() -> Mat<f64>,
        build_second: impl FnOnce() -> Mat<f64>,
    ) -> Result<Self> {
        let centre_kernel = |kernel: Mat<f64>| {
            let pairs = Triangle::from_fn(kernel.nrows(), |i, j| kernel[(j, i)]);
            let diagonal = vec![0.0; kernel.nrows()];
            CentredKernel { pairs, diagonal }.normalise(Estimator::Debiased)
        };
        Ok(Self::from_centred(centre_kernel(build_first())?, centre_kernel(build_second())?))
    }

    fn from_centred(first: CentredKernel, second: CentredKernel) -> Self {
        let value = first.dot(&second).clamp(-1.0, 1.0);
        let pairs = Reordering::new(&first.pairs, &second.pairs);
        Self { pairs, diagonals: [first.diagonal, second.diagonal], value }
    }

    /// The alignment, which is at most 1.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// The alignment with row `i` of the first matrix paired to row `order[i]` of the second.
    ///
    /// # Errors
    /// If `order` is not a permutation of the items.
    pub fn reordered(&self, order: &[usize]) -> Result<f64> {
        let [first, second] = &self.diagonals;
        check::permutation(order, first.len())?;
        let diagonal: f64 = first.iter().zip(order).map(|(own, &item)| own * second[item]).sum();
        Ok((2.0 * self.pairs.dot(order) + diagonal).clamp(-1.0, 1.0))
    }
}

/// A centred kernel matrix of unit Frobenius norm.
#[derive(Clone, Debug)]
struct CentredKernel {
    pairs: Triangle,
    diagonal: Vec<f64>,
}

impl CentredKernel {
    fn new(rows: MatRef<'_, f64>, kernel: Kernel, estimator: Estimator) -> Result<Self> {
        let matrix = match kernel {
            Kernel::Linear => Self::linear(rows),
            Kernel::Rbf { bandwidth } => Self::rbf(rows, bandwidth)?,
        };
        matrix.normalise(estimator)
    }

    fn normalise(mut self, estimator: Estimator) -> Result<Self> {
        let uncentred = self.dot(&self).sqrt();
        self.centre(estimator);
        let norm = self.dot(&self).sqrt();
        if norm <= (1e-12 * uncentred).max(1e-140) {
            return Err(Error::NoVariance { what: "the kernel" });
        }
        self.pairs.values.iter_mut().chain(&mut self.diagonal).for_each(|value| *value /= norm);
        Ok(self)
    }

    fn linear(rows: MatRef<'_, f64>) -> Self {
        // Centring the columns changes neither estimate, and spares them a cancellation.
        let rows = centre_columns(rows);
        let pairs = Triangle::of_products(rows.as_ref(), |_, _, product| product);
        Self { pairs, diagonal: compute_squared_row_norms(rows.as_ref()) }
    }

    fn rbf(rows: MatRef<'_, f64>, bandwidth: f64) -> Result<Self> {
        check::positive("the bandwidth", bandwidth)?;
        let mut pairs = Similarity::euclidean(rows)?.pairs;
        let sigma = bandwidth * median(pairs.values.clone());
        if sigma == 0.0 {
            return Err(Error::NoVariance { what: "most of the rows" });
        }
        pairs.values.iter_mut().for_each(|value| *value = (-0.5 * (*value / sigma).powi(2)).exp());
        Ok(Self { pairs, diagonal: vec![1.0; rows.nrows()] })
    }

    /// Double centring; the debiased form leaves the diagonal out (Székely and Rizzo's U-centring).
    fn centre(&mut self, estimator: Estimator) {
        let n = self.pairs.items as f64;
        let mut sums = self.pairs.sums();
        let (per_row, overall) = match estimator {
            Estimator::Debiased => (n - 2.0, (n - 1.0) * (n - 2.0)),
            Estimator::Biased => {
                sums.iter_mut().zip(&self.diagonal).for_each(|(sum, own)| *sum += own);
                (n, n * n)
            }
        };
        let grand = sums.iter().sum::<f64>() / overall;
        let shifts: Vec<f64> = sums.iter().map(|sum| sum / per_row - grand / 2.0).collect();
        for (i, row) in self.pairs.rows_mut().into_iter().enumerate() {
            row.iter_mut()
                .zip(&shifts[i + 1..])
                .for_each(|(value, shift)| *value -= shifts[i] + shift);
        }
        for (own, shift) in self.diagonal.iter_mut().zip(shifts) {
            *own = if estimator == Estimator::Biased { *own - 2.0 * shift } else { 0.0 };
        }
    }

    fn dot(&self, other: &Self) -> f64 {
        2.0 * dot(&self.pairs.values, &other.pairs.values) + dot(&self.diagonal, &other.diagonal)
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = [(values.len() - 1) / 2, values.len() / 2];
    middle.iter().map(|&at| *values.select_nth_unstable_by(at, f64::total_cmp).1 / 2.0).sum()
}

impl fmt::Display for Cka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CKA {:.3} ({} items)", self.value, self.diagonals[0].len())
    }
}
