//! A stand-in for a model that knows only spelling.

use std::collections::HashMap;

use faer::Mat;

use crate::Result;
use crate::error::check_min_count;
use crate::linalg::draw_gaussian;
use crate::trials::create_rng_stream;

/// Represents a text by the mean of a random Gaussian vector for each of its tokens.
///
/// Two such "models" with different seeds pass RSA and retrieval tests when they read the same
/// strings. A claim of shared meaning has to beat them.
///
/// ```
/// use conceptology_nulls::RandomEmbeddings;
///
/// let rows = RandomEmbeddings::new(8, 0).pool(&[&[5, 9], &[9, 5], &[7]])?;
/// assert_eq!(rows.row(0), rows.row(1));
/// assert_ne!(rows.row(0), rows.row(2));
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RandomEmbeddings {
    width: usize,
    seed: u64,
}

impl RandomEmbeddings {
    /// A token's vector depends only on its id and `seed`.
    pub fn new(width: usize, seed: u64) -> Self {
        Self { width, seed }
    }

    /// One row for each text's token ids.
    ///
    /// # Errors
    /// If a text has no tokens.
    pub fn pool(&self, texts: &[&[u32]]) -> Result<Mat<f64>> {
        let mut vectors = HashMap::new();
        let mut columns = Mat::<f64>::zeros(self.width, texts.len());
        for (text, ids) in texts.iter().enumerate() {
            check_min_count("tokens in a text", ids.len(), 1)?;
            for &id in *ids {
                let draw =
                    || draw_gaussian(self.width, 1, &mut create_rng_stream(self.seed, id.into()));
                let vector = vectors.entry(id).or_insert_with(draw).col_as_slice(0);
                for (mean, value) in columns.col_as_slice_mut(text).iter_mut().zip(vector) {
                    *mean += value / ids.len() as f64;
                }
            }
        }
        Ok(columns.transpose().to_owned())
    }
}
