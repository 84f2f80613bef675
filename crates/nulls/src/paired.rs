//! Tests of whether one of two paired measurements tends to be the larger.

use std::fmt;

use rand::RngExt;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::error::{check_min_count, check_same_count, check_values};
use crate::interval::compute_binomial_tail;
use crate::outcome::format_p_value;
use crate::{Null, Outcome, Result, Rng, Trials};

/// The result of comparing paired measurements `a` and `b`. No p-value is ever 0.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PairedTest {
    /// The test's statistic, which grows as `a` exceeds `b`.
    pub statistic: f64,
    /// The one-sided p-value for "`a` is larger".
    pub p_greater: f64,
    /// The one-sided p-value for "`a` is smaller".
    pub p_less: f64,
    /// The two-sided p-value: twice the smaller of those, and at most 1.
    pub p: f64,
}

impl PairedTest {
    fn new(statistic: f64, p_greater: f64, p_less: f64) -> Self {
        let [p_greater, p_less] = [p_greater, p_less].map(|p| p.clamp(f64::MIN_POSITIVE, 1.0));
        Self { statistic, p_greater, p_less, p: (2.0 * p_greater.min(p_less)).min(1.0) }
    }
}

impl fmt::Display for PairedTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "statistic {:.3}, two-sided p = {}", self.statistic, format_p_value(self.p))
    }
}

/// Wilcoxon's signed-rank test. The statistic is the sum of the ranks of the positive differences.
///
/// Equal pairs are dropped. The p-values are exact, ties included, for up to 200 remaining pairs;
/// above that they use the normal approximation with its tie correction.
///
/// ```
/// let test = conceptology_nulls::wilcoxon(&[2.0, 4.0, 6.0, 8.0, 10.0], &[1.0; 5])?;
/// assert_eq!((test.statistic, test.p_greater), (15.0, 1.0 / 32.0));
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
///
/// # Errors
/// If the samples are empty, differ in length or hold a value that is not finite.
pub fn wilcoxon(a: &[f64], b: &[f64]) -> Result<PairedTest> {
    let mut differences = differences(a, b)?;
    differences.retain(|&difference| difference != 0.0);
    differences.sort_by(|x, y| x.abs().total_cmp(&y.abs()));
    // Ranks are doubled, so that those shared by ties stay whole.
    let (mut ranks, mut positive) = (Vec::new(), 0);
    for tied in differences.chunk_by(|x, y| x.abs() == y.abs()) {
        let rank = 2 * ranks.len() + tied.len() + 1;
        positive += rank * tied.iter().filter(|&&difference| difference > 0.0).count();
        ranks.extend(std::iter::repeat_n(rank, tied.len()));
    }
    let (statistic, total) = (positive as f64 / 2.0, ranks.iter().sum::<usize>());
    if ranks.len() > 200 {
        let spread = ranks.iter().map(|&rank| (rank as f64).powi(2)).sum::<f64>().sqrt();
        let z = (2.0 * positive as f64 - total as f64) / spread;
        return Ok(PairedTest::new(statistic, Normal::standard().sf(z), Normal::standard().cdf(z)));
    }
    let mut chance = vec![0.0; total + 1];
    chance[0] = 1.0;
    for rank in ranks {
        for sum in (0..=total).rev() {
            let with_rank = sum.checked_sub(rank).map_or(0.0, |rest| chance[rest]);
            chance[sum] = (chance[sum] + with_rank) / 2.0;
        }
    }
    Ok(PairedTest::new(
        statistic,
        chance[positive..].iter().sum(),
        chance[..=positive].iter().sum(),
    ))
}

/// The sign-flip permutation test. The statistic is the mean difference.
///
/// It tries every assignment of signs for up to 16 pairs, and runs `trials` for more.
///
/// ```
/// use conceptology_nulls::{Trials, sign_flip};
///
/// let test = sign_flip(&[3.0, 5.0, 4.0], &[1.0, 1.0, 1.0], &Trials::new(9_999, 0))?;
/// assert_eq!((test.statistic, test.p_greater), (3.0, 1.0 / 8.0));
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
///
/// # Errors
/// As [`wilcoxon`], and if `trials` is needed but has no draws.
pub fn sign_flip(a: &[f64], b: &[f64], trials: &Trials<'_>) -> Result<PairedTest> {
    let flips = SignFlips(differences(a, b)?);
    let [greater, less] = if flips.0.len() <= 16 {
        // Pattern 0 flips nothing, and so is the observation.
        let means =
            (1..1 << flips.0.len()).map(|pattern| flips.mean(|pair| pattern >> pair & 1 == 1));
        let means: Vec<f64> = means.collect();
        let negated = means.iter().map(|mean| -mean).collect();
        [Outcome::new(flips.observed(), means)?, Outcome::new(-flips.observed(), negated)?]
    } else {
        trials.run(&flips, |&mean| [mean, -mean])?
    };
    Ok(PairedTest::new(greater.observed(), greater.p(), less.p()))
}

struct SignFlips(Vec<f64>);

impl SignFlips {
    fn mean(&self, mut is_flipped: impl FnMut(usize) -> bool) -> f64 {
        let signed =
            self.0.iter().enumerate().map(|(pair, &d)| if is_flipped(pair) { -d } else { d });
        signed.sum::<f64>() / self.0.len() as f64
    }
}

impl Null for SignFlips {
    type Draw = f64;

    fn observed(&self) -> f64 {
        self.mean(|_| false)
    }

    fn draw(&self, rng: &mut Rng) -> f64 {
        self.mean(|_| rng.random())
    }
}

/// McNemar's exact test for two methods' successes on the same items. The statistic is the number
/// of items that only `a` gets right, less those that only `b` does.
///
/// ```
/// let test = conceptology_nulls::mcnemar(&[true; 6], &[true, false, false, false, false, false])?;
/// assert!((test.p_greater - 1.0 / 32.0).abs() < 1e-12);
/// # Ok::<(), conceptology_nulls::Error>(())
/// ```
///
/// # Errors
/// If the samples are empty or differ in length.
pub fn mcnemar(a: &[bool], b: &[bool]) -> Result<PairedTest> {
    check_pairs(a.len(), b.len())?;
    let only = |a: &[bool], b: &[bool]| a.iter().zip(b).filter(|&(&a, &b)| a && !b).count();
    let (only_a, only_b) = (only(a, b), only(b, a));
    let tail = |count| compute_binomial_tail(count, only_a + only_b, 0.5);
    Ok(PairedTest::new(only_a as f64 - only_b as f64, tail(only_a), tail(only_b)))
}

fn differences(a: &[f64], b: &[f64]) -> Result<Vec<f64>> {
    check_pairs(a.len(), b.len())?;
    check_values(a)?;
    check_values(b)?;
    Ok(a.iter().zip(b).map(|(a, b)| a - b).collect())
}

fn check_pairs(a: usize, b: usize) -> Result<()> {
    check_same_count("the paired measurements", a, b)?;
    check_min_count("pairs", a, 1)
}
