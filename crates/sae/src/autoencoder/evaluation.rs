use faer::MatRef;
use rayon::prelude::*;

use super::Sae;
use crate::rows::{Rows, split_into_blocks};
use crate::{Error, Result, check, simd};

/// How well an SAE reconstructs some rows, from [`Sae::evaluate`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The squared error over the squared distance from the mean row: 0 is perfect, and 1 is no
    /// better than that mean.
    pub unexplained_variance: f64,
    /// The mean number of active features in a row.
    pub l0: f64,
    /// The number of features that are never active.
    pub dead_features: usize,
    /// The number of rows that were counted.
    pub tokens: usize,
    /// The number of rows that were left out for being over 10 times the median norm.
    pub sinks: usize,
}

impl Sae {
    /// Encodes and decodes `rows`, and sums up the result without the sinks.
    ///
    /// ```
    /// use conceptology_sae::{Sae, faer::Mat};
    ///
    /// let sae = Sae::load("tests/fixtures/saelens/topk")?;
    /// let size = |row| if row == 0 { 1000.0 } else { 1.0 };
    /// let rows = Mat::from_fn(50, sae.width(), |i, j| size(i) * ((i * j + 1) as f32).sin());
    /// let evaluation = sae.evaluate(rows.as_ref())?;
    /// assert_eq!((evaluation.tokens, evaluation.sinks), (49, 1));
    /// assert!(evaluation.l0 <= 3.0);
    /// # Ok::<(), conceptology_sae::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the width differs, a value is not finite, or the rows do not vary.
    pub fn evaluate(&self, rows: MatRef<'_, f32>) -> Result<Evaluation> {
        let codes = self.encode(rows)?;
        let is_non_sink = codes.flag_non_sinks();
        let tokens = is_non_sink.iter().filter(|&&kept| kept).count();
        check::at_least("rows", tokens, 2)?;

        // An SAE that centres its inputs gets no credit for each token's own mean.
        let target = |row: &[f32]| -> Vec<f64> {
            let shift = if self.centres_inputs { simd::mean(row) } else { 0.0 };
            row.iter().map(|&value| f64::from(value - shift)).collect()
        };
        // Sums are taken about one of the rows, which keeps a large mean from costing precision.
        let first = is_non_sink.iter().position(|&kept| kept).unwrap_or(0);
        let pivot = target(&Rows::from_matrix(rows.subrows(first, 1))[0]);
        let sum_block = |range: std::ops::Range<usize>| {
            let (mut sums, mut decoded) = (Sums::new(self.width()), vec![0.0; self.width()]);
            let block = Rows::from_matrix(rows.subrows(range.start, range.len()));
            for (index, row) in range.zip(block.iter()).filter(|&(index, _)| is_non_sink[index]) {
                let token = &codes.tokens[index];
                self.decode_into(&mut decoded, &token.active, token.frame);
                simd::add_scaled(&mut decoded, -1.0, row);
                sums.error += simd::norm(&decoded).powi(2);
                for ((sum, value), pivot) in sums.offsets.iter_mut().zip(target(row)).zip(&pivot) {
                    *sum += value - pivot;
                    sums.squares += (value - pivot).powi(2);
                }
            }
            sums
        };
        let pieces: Vec<Sums> =
            split_into_blocks(rows.nrows(), 1024).into_par_iter().map(sum_block).collect();
        let sums = pieces.into_iter().fold(Sums::new(self.width()), Sums::plus);
        let variance =
            sums.squares - sums.offsets.iter().map(|sum| sum * sum).sum::<f64>() / tokens as f64;
        if variance <= 0.0 {
            return Err(Error::NoVariance { what: "the rows" });
        }
        if !sums.error.is_finite() {
            return Err(Error::Overflow { what: "a reconstruction" });
        }

        let counts = codes.firing_counts();
        Ok(Evaluation {
            unexplained_variance: sums.error / variance,
            l0: counts.iter().sum::<usize>() as f64 / tokens as f64,
            dead_features: counts.iter().filter(|&&count| count == 0).count(),
            tokens,
            sinks: rows.nrows() - tokens,
        })
    }
}

struct Sums {
    error: f64,
    squares: f64,
    offsets: Vec<f64>,
}

impl Sums {
    fn new(width: usize) -> Self {
        Self { error: 0.0, squares: 0.0, offsets: vec![0.0; width] }
    }

    fn plus(mut self, other: Self) -> Self {
        self.offsets.iter_mut().zip(other.offsets).for_each(|(sum, more)| *sum += more);
        Self { error: self.error + other.error, squares: self.squares + other.squares, ..self }
    }
}
