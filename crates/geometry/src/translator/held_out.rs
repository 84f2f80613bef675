//! Held-out retrieval under translators that were refit on shuffled pairs.

use faer::{Mat, MatRef};

use super::Pairs;
use super::procrustes::approximate_rotation;
use crate::linalg::{matmul, normalise_rows};
use crate::retrieval::compute_top_share_if_certain;
use crate::{Result, Retrieval, check};

/// Pairs to fit on and pairs to test on, reduced once so that the whole test is cheap to repeat
/// under any re-pairing of the first. From [`Pairs::holding_out`].
///
/// ```
/// use conceptology_geometry::{Alignment, faer::Mat};
///
/// let rows = Mat::from_fn(60, 8, |i, j| ((i * i * (j + 1) + j) as f64).sin());
/// let (fit, held_out) = rows.split_at_row(40);
/// let pairs = Alignment::default().pair(fit, fit)?;
/// let reversed: Vec<usize> = (0..40).rev().collect();
/// let plainly = pairs.refit(&reversed)?.retrieval(held_out, held_out)?;
/// let test = pairs.holding_out(held_out, held_out)?;
/// assert_eq!(test.reordered(&reversed)?, plainly);
/// assert_eq!(test.top_reordered(5, &reversed)?, plainly.top(5));
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HeldOut {
    pairs: Pairs,
    source: Mat<f64>,
    /// Of unit length.
    target: Mat<f64>,
}

impl Pairs {
    /// Adds paired rows to test on. If the fit knows several languages, they must be centroids.
    ///
    /// # Errors
    /// If their numbers or widths are wrong, a value is not finite, or a target row is the mean.
    pub fn holding_out(self, source: MatRef<'_, f64>, target: MatRef<'_, f64>) -> Result<HeldOut> {
        check::paired(source, target, 1)?;
        let translator = self.fit()?.language_free();
        let (source, target) =
            (translator.source.coordinates(source)?, translator.target.coordinates(target)?);
        Ok(HeldOut { pairs: self, source, target: normalise_rows(target.as_ref())? })
    }
}

impl HeldOut {
    /// Retrieval by the translator from [`Pairs::refit`].
    ///
    /// # Errors
    /// If `order` is not a permutation of the rows that are fit on.
    pub fn reordered(&self, order: &[usize]) -> Result<Retrieval> {
        let queries = matmul(self.source.as_ref(), self.pairs.refit(order)?.link.forward().0);
        Retrieval::cosine(queries.as_ref(), self.target.as_ref())
    }

    /// Exactly [`Retrieval::top`] of [`HeldOut::reordered`], and the faster way to its null.
    ///
    /// # Errors
    /// As [`HeldOut::reordered`].
    pub fn top_reordered(&self, k: usize, order: &[usize]) -> Result<f64> {
        // A rough rotation costs less, and settles every query but for the rare close call.
        const TOLERANCE: f64 = 3e-5;
        let settle = |rotation: Mat<f64>| {
            let queries = matmul(self.source.as_ref(), rotation.as_ref());
            compute_top_share_if_certain(queries.as_ref(), self.target.as_ref(), k, 3.0 * TOLERANCE)
        };
        let settled = match self.pairs.alignment.is_plain_rotation() {
            true => self
                .pairs
                .reordered(order, |problem| Ok(approximate_rotation(problem, TOLERANCE)))?,
            false => None,
        };
        settled.and_then(settle).map_or_else(|| Ok(self.reordered(order)?.top(k)), Ok)
    }
}
