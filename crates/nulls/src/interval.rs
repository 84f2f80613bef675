//! Confidence intervals, and those for a rate.

use std::fmt;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::beta_reg;

use crate::error::{check_min_count, check_probability};
use crate::{Error, Result};

/// An estimate with a two-sided confidence interval.
///
/// ```
/// use conceptology_nulls::Interval;
///
/// assert_eq!(Interval::wilson(8, 10, 0.95)?.to_string(), "0.800 (95% interval 0.490 to 0.943)");
/// assert_eq!(Interval::clopper_pearson(10, 10, 0.95)?.high, 1.0);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interval {
    /// The value on the real data.
    pub estimate: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// The confidence level, such as 0.95.
    pub level: f64,
}

impl Interval {
    /// Wilson's score interval for a rate, whose coverage is close to `level` on average.
    ///
    /// # Errors
    /// If there are no trials, more successes than trials, or `level` is not between 0 and 1.
    pub fn wilson(successes: usize, trials: usize, level: f64) -> Result<Self> {
        let estimate = rate(successes, trials, level)?;
        let z = Normal::standard().inverse_cdf((1.0 - level) / 2.0);
        let (n, pull) = (trials as f64, z * z / trials as f64);
        let centre = (estimate + pull / 2.0) / (1.0 + pull);
        let radius =
            z.abs() * ((estimate * (1.0 - estimate) + pull / 4.0) / n).sqrt() / (1.0 + pull);
        let low = if successes == 0 { 0.0 } else { centre - radius };
        let high = if successes == trials { 1.0 } else { centre + radius };
        Ok(Self { estimate, low, high, level })
    }

    /// The Clopper-Pearson interval for a rate, whose coverage is never below `level`.
    ///
    /// # Errors
    /// As [`Interval::wilson`].
    pub fn clopper_pearson(successes: usize, trials: usize, level: f64) -> Result<Self> {
        let estimate = rate(successes, trials, level)?;
        let lower_end = |count: usize| {
            let (mut below, mut above) = (0.0, count as f64 / trials as f64);
            for _ in 0..64 {
                let middle = (below + above) / 2.0;
                match compute_binomial_tail(count, trials, middle) < (1.0 - level) / 2.0 {
                    true => below = middle,
                    false => above = middle,
                }
            }
            below
        };
        Ok(Self {
            estimate,
            low: lower_end(successes),
            high: 1.0 - lower_end(trials - successes),
            level,
        })
    }
}

/// The binomial chance of `count` or more successes.
pub(crate) fn compute_binomial_tail(count: usize, trials: usize, chance: f64) -> f64 {
    if count == 0 { 1.0 } else { beta_reg(count as f64, (trials - count + 1) as f64, chance) }
}

fn rate(successes: usize, trials: usize, level: f64) -> Result<f64> {
    check_min_count("trials", trials, 1)?;
    check_probability("the confidence level", level)?;
    if successes > trials {
        let (what, expected) = ("the number of successes", "at most the number of trials");
        return Err(Error::OutOfRange { what, value: successes as f64, expected });
    }
    Ok(successes as f64 / trials as f64)
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { estimate, low, high, level } = self;
        write!(f, "{estimate:.3} ({}% interval {low:.3} to {high:.3})", (level * 100.0) as f32)
    }
}
