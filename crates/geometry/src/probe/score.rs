//! How well scores separate two classes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ranks::{Rounding, ranks};
use crate::{Result, check};

/// How well scores separate two classes. Chance is 0.5 for both figures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProbeScore {
    /// Balanced accuracy at a threshold of 0: the mean of the two classes' rates.
    pub accuracy: f64,
    /// See [`auroc`]. It ignores the threshold, so a probe can keep this and lose its accuracy.
    pub auroc: f64,
}

impl ProbeScore {
    /// # Errors
    /// As [`auroc`].
    pub fn new(scores: &[f64], labels: &[bool]) -> Result<Self> {
        let auroc = auroc(scores, labels)?;
        let rate = |class: bool| {
            let of_class = scores.iter().zip(labels).filter(|(_, label)| **label == class);
            let right = of_class.clone().filter(|(score, _)| (**score > 0.0) == class);
            right.count() as f64 / of_class.count() as f64
        };
        Ok(Self { accuracy: (rate(true) + rate(false)) / 2.0, auroc })
    }
}

impl fmt::Display for ProbeScore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "balanced accuracy {:.3}, AUROC {:.3}", self.accuracy, self.auroc)
    }
}

/// The chance that a positive item scores above a negative one, with ties counting half.
///
/// ```
/// assert_eq!(conceptology_geometry::auroc(&[0.1, 0.4, 0.35, 0.8], &[false, false, true, true])?, 0.75);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
///
/// # Errors
/// If the lengths differ, a class is absent, or a score is not finite.
pub fn auroc(scores: &[f64], labels: &[bool]) -> Result<f64> {
    let [negative, positive] = count_class_sizes(labels, scores.len())?.map(|count| count as f64);
    check::values(scores)?;
    let ranks = ranks(scores, Rounding::NONE);
    let sum: f64 =
        ranks.iter().zip(labels).filter(|(_, label)| **label).map(|(rank, _)| rank).sum();
    Ok((sum - positive * (positive + 1.0) / 2.0) / (positive * negative))
}

/// The numbers of negative and positive labels, both at least 1.
pub(super) fn count_class_sizes(labels: &[bool], items: usize) -> Result<[usize; 2]> {
    check::same("the numbers of items and labels", items, labels.len())?;
    let positive = labels.iter().filter(|&&label| label).count();
    check::at_least("positive items", positive, 1)?;
    check::at_least("negative items", items - positive, 1)?;
    Ok([items - positive, positive])
}
