//! An observed value beside its null distribution.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{check_min_count, check_probability, check_same_count, check_values};
use crate::{Error, Result};

/// A statistic on the real data, and on each draw from a null. Larger counts as more extreme;
/// negate a statistic for which smaller does.
///
/// ```
/// let outcome = conceptology_nulls::Outcome::new(5.0, vec![1.0, 2.0, 3.0])?;
/// assert_eq!((outcome.z(), outcome.p()), (Some(3.0), 0.25));
/// assert_eq!(outcome.to_string(), "5.000 against 2.000 ± 1.000 (z = 3.0, p = 0.25, 3 draws)");
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UncheckedOutcome")]
pub struct Outcome {
    observed: f64,
    draws: Vec<f64>,
}

#[derive(Deserialize)]
struct UncheckedOutcome {
    observed: f64,
    draws: Vec<f64>,
}

impl TryFrom<UncheckedOutcome> for Outcome {
    type Error = Error;

    fn try_from(UncheckedOutcome { observed, draws }: UncheckedOutcome) -> Result<Self> {
        Self::new(observed, draws)
    }
}

impl Outcome {
    /// An outcome from values computed elsewhere.
    ///
    /// # Errors
    /// If there are no draws, or a value is not finite.
    pub fn new(observed: f64, draws: Vec<f64>) -> Result<Self> {
        check_min_count("draws", draws.len(), 1)?;
        check_values(&[observed])?;
        check_values(&draws)?;
        Ok(Self { observed, draws })
    }

    /// The outcome of picking the best of several statistics, such as a scan over layers. The
    /// maximum is taken inside each draw too, so the choice cannot inflate the result. The
    /// outcomes must come from one run, which gives them the same draws.
    ///
    /// ```
    /// use conceptology_nulls::Outcome;
    ///
    /// let layers = [Outcome::new(3.0, vec![1.0, 2.0])?, Outcome::new(0.0, vec![4.0, 0.0])?];
    /// assert_eq!(Outcome::maximum(&layers)?, Outcome::new(3.0, vec![4.0, 2.0])?);
    /// # Ok::<(), conceptology_nulls::Error>(())
    /// ```
    pub fn maximum(outcomes: &[Self]) -> Result<Self> {
        check_min_count("outcomes", outcomes.len(), 1)?;
        let mut best = outcomes[0].clone();
        for other in &outcomes[1..] {
            check_same_count("the outcomes' draws", best.draws.len(), other.draws.len())?;
            best.observed = best.observed.max(other.observed);
            best.draws
                .iter_mut()
                .zip(&other.draws)
                .for_each(|(best, other)| *best = best.max(*other));
        }
        Ok(best)
    }

    /// The statistic on the real data.
    pub fn observed(&self) -> f64 {
        self.observed
    }

    /// The statistic on each draw, in the order drawn.
    pub fn draws(&self) -> &[f64] {
        &self.draws
    }

    /// The mean of the draws.
    pub fn mean(&self) -> f64 {
        self.draws.iter().sum::<f64>() / self.draws.len() as f64
    }

    /// The standard deviation of the draws, with `n - 1`; 0 for a single draw.
    pub fn sd(&self) -> f64 {
        let mean = self.mean();
        let squares: f64 = self.draws.iter().map(|draw| (draw - mean).powi(2)).sum();
        (squares / (self.draws.len() - 1).max(1) as f64).sqrt()
    }

    /// `(observed - mean) / sd`, or `None` if the draws do not vary.
    pub fn z(&self) -> Option<f64> {
        let sd = self.sd();
        (sd > self.compute_tie_tolerance()).then(|| (self.observed - self.mean()) / sd)
    }

    /// `(1 + draws at or above the observed value) / (1 + draws)`, which is never 0.
    pub fn p(&self) -> f64 {
        let threshold = self.observed - self.compute_tie_tolerance();
        let as_extreme = self.draws.iter().filter(|&&draw| draw >= threshold).count();
        (1 + as_extreme) as f64 / (1 + self.draws.len()) as f64
    }

    /// The value to beat at level `alpha`: with K draws, the `⌈(1 - alpha)(K + 1)⌉`-th smallest
    /// of the draws and the observation.
    ///
    /// # Errors
    /// If `alpha` is not between 0 and 1.
    pub fn threshold(&self, alpha: f64) -> Result<f64> {
        check_probability("alpha", alpha)?;
        let mut all = [self.draws.as_slice(), &[self.observed]].concat();
        // The margin keeps a product such as 0.3 * 10 from rounding up past 3.
        let rank = ((1.0 - alpha) * all.len() as f64 - 1e-9).ceil().max(1.0) as usize;
        Ok(*all.select_nth_unstable_by(rank - 1, f64::total_cmp).1)
    }

    /// The null-calibrated score of arXiv 2602.14486: `(observed - threshold) / (largest -
    /// threshold)`, clamped to 0 to 1, where `largest` is the most that the statistic can be.
    ///
    /// # Errors
    /// If `alpha` is not between 0 and 1, or `largest` is not finite.
    pub fn calibrated(&self, alpha: f64, largest: f64) -> Result<f64> {
        check_values(&[largest])?;
        let threshold = self.threshold(alpha)?;
        if largest <= threshold + self.compute_tie_tolerance() {
            return Ok(0.0);
        }
        Ok(((self.observed - threshold) / (largest - threshold)).clamp(0.0, 1.0))
    }

    /// Differences this small are rounding: a draw that ties in theory must tie here.
    fn compute_tie_tolerance(&self) -> f64 {
        let largest = self.draws.iter().fold(0.0, |largest: f64, draw| largest.max(draw.abs()));
        1e-12 * largest
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} against {:.3} ± {:.3} (", self.observed, self.mean(), self.sd())?;
        if let Some(z) = self.z() {
            write!(f, "z = {z:.1}, ")?;
        }
        write!(f, "p = {}, {} draws)", format_p_value(self.p()), self.draws.len())
    }
}

/// A p-value to two significant digits, so that a small one never prints as 0.
pub(crate) fn format_p_value(p: f64) -> String {
    let scientific = format!("{p:.1e}");
    if p < 1e-4 { scientific } else { scientific.parse().unwrap_or(p).to_string() }
}
