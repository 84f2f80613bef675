//! The statistics of a contrast that a vector keeps.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How well a vector's own examples support it. A low agreement predicts a vector that steers
/// unreliably. Training examples flatter the other two figures when they are few.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reliability {
    /// The number of differences: one for each pair or, unpaired, one for each row against the
    /// other side's mean.
    pub examples: usize,
    /// The mean cosine between two of them.
    pub agreement: f64,
    /// The share of them that point against the vector.
    pub wrong_way: f64,
    /// The distance between the sides along the vector, in their pooled standard deviations (d′),
    /// or `None` if they do not vary along it.
    pub separation: Option<f64>,
}

impl fmt::Display for Reliability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { examples, agreement, wrong_way, separation } = self;
        write!(
            f,
            "{examples} examples agree at a mean cosine of {agreement:.2}, and {:.0}% point the wrong way",
            100.0 * wrong_way
        )?;
        separation.iter().try_for_each(|separation| write!(f, "; separation {separation:.1}"))
    }
}
