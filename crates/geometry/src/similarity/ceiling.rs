//! How high RSA could be, given the noise in the measurements.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::rsa::correlate;
use super::{Correlation, Similarity, Triangle};
use crate::ranks::{Rounding, ranks};
use crate::{Result, check};

/// How well one system agrees with itself on two independent halves of its measurements, such as
/// two sets of languages, and the ceiling that this puts on RSA. A ceiling holds only against
/// systems that share none of that noise: two models that read the same strings can exceed it.
///
/// ```
/// use conceptology_geometry::{Correlation, Similarity, SplitHalf};
///
/// let first = Similarity::from_covariate(&[0.0, 1.0, 3.0, 7.0])?;
/// let second = Similarity::from_covariate(&[0.5, 0.0, 4.0, 6.0])?;
/// let ceiling = SplitHalf::new(&first, &second, Correlation::Pearson)?;
/// assert!(ceiling.half < ceiling.whole && ceiling.whole < ceiling.ceiling);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SplitHalf {
    /// RSA between the halves: the reliability of a measurement of half size.
    pub half: f64,
    /// The Spearman-Brown estimate for the whole, `2r / (1 + r)`; 0 if `r` is negative.
    pub whole: f64,
    /// The root of `whole`: about the RSA of the whole with its noise-free geometry.
    pub ceiling: f64,
}

impl SplitHalf {
    /// # Errors
    /// As [`Similarity::rsa`].
    pub fn new(first: &Similarity, second: &Similarity, correlation: Correlation) -> Result<Self> {
        let half = first.rsa(second, correlation)?.value();
        let whole = 2.0 * half.max(0.0) / (1.0 + half.max(0.0));
        Ok(Self { half, whole, ceiling: whole.sqrt() })
    }

    /// About the RSA that half of this system and half of `other` would reach if their noise-free
    /// geometries were the same: the geometric mean of their reliabilities.
    pub fn ceiling_between_halves(&self, other: &Self) -> f64 {
        (self.half.max(0.0) * other.half.max(0.0)).sqrt()
    }
}

impl fmt::Display for SplitHalf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RSA {:.3} between halves, noise ceiling {:.3}", self.half, self.ceiling)
    }
}

/// The range in which the best possible model's mean RSA with a group would lie.
///
/// ```
/// use conceptology_geometry::{Correlation, GroupCeiling, Similarity};
///
/// let subject = |positions: [f64; 4]| Similarity::from_covariate(&positions);
/// let group = [subject([0.0, 1.0, 3.0, 7.0])?, subject([0.5, 0.0, 4.0, 6.0])?, subject([0.0, 2.0, 3.0, 9.0])?];
/// let ceiling = GroupCeiling::new(&group, Correlation::Pearson)?;
/// assert!(ceiling.lower < ceiling.upper);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GroupCeiling {
    /// The mean RSA of each member with the average of the others.
    pub lower: f64,
    /// The mean RSA of each member with the average of all, itself included.
    pub upper: f64,
}

impl GroupCeiling {
    /// Members are averaged after z-scoring for Pearson's correlation, and after ranking otherwise.
    ///
    /// # Errors
    /// If there are fewer than 2 members, and as [`Similarity::rsa`].
    pub fn new(group: &[Similarity], correlation: Correlation) -> Result<Self> {
        check::at_least("members of the group", group.len(), 2)?;
        group.iter().try_for_each(|member| member.check_same_items(&group[0]))?;
        let contribution = |member: &Similarity| match correlation {
            Correlation::Pearson => {
                member.prepare_dissimilarities(correlation).map(|scores| scores.values)
            }
            _ => Ok(ranks(&member.pairs.values, member.rounding)),
        };
        let contributions = group.iter().map(contribution).collect::<Result<Vec<_>>>()?;
        let sum_at = |pair: usize| contributions.iter().map(|values| values[pair]).sum::<f64>();
        let total: Vec<f64> = (0..contributions[0].len()).map(sum_at).collect();
        let pooled = |values| {
            let pairs = Triangle { items: group[0].items(), values };
            Similarity { pairs, rounding: Rounding::Absolute(1e-14) }
                .prepare_dissimilarities(correlation)
        };
        let (everyone, mut lower, mut upper) = (pooled(total.clone())?, 0.0, 0.0);
        for (member, own) in group.iter().zip(&contributions) {
            let others = pooled(total.iter().zip(own).map(|(total, own)| total - own).collect())?;
            let member = member.prepare_dissimilarities(correlation)?;
            lower += correlate(&member, &others, correlation) / group.len() as f64;
            upper += correlate(&member, &everyone, correlation) / group.len() as f64;
        }
        Ok(Self { lower, upper })
    }
}

impl fmt::Display for GroupCeiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "noise ceiling {:.3} to {:.3}", self.lower, self.upper)
    }
}
