//! Representational similarity analysis.

use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Reordering, Similarity, Triangle};
use crate::linalg::dot;
use crate::ranks::{Rounding, kendall_tau_a, normalise, ranks};
use crate::{Error, Result, check};

/// How two lists of dissimilarities are correlated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Correlation {
    /// Linear correlation.
    Pearson,
    /// Linear correlation of ranks, with ties sharing their mean rank. It favours tied values.
    Spearman,
    /// Spearman's correlation averaged over all ways to break the ties, which favours nothing.
    RhoA,
    /// Concordant less discordant pairs, over all pairs. Much slower than the others to reorder.
    KendallTauA,
}

/// The correlation of two geometries, prepared once so that it is cheap to repeat under any
/// re-pairing of the items.
///
/// ```
/// use conceptology_geometry::{Correlation, Similarity};
///
/// let a = Similarity::from_covariate(&[0.0, 1.0, 3.0, 7.0])?;
/// let b = Similarity::from_covariate(&[7.0, 3.0, 1.0, 0.0])?;
/// let rsa = a.rsa(&b, Correlation::Spearman)?;
/// assert!(rsa.value() < 0.5);
/// assert!(rsa.reordered(&[3, 2, 1, 0])? > 0.999);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Rsa {
    correlation: Correlation,
    is_partial: bool,
    first: Triangle,
    second: Triangle,
    reordering: OnceLock<Reordering>,
    value: f64,
}

impl Similarity {
    /// Correlates this geometry with `other`.
    ///
    /// # Errors
    /// If the numbers of items differ or are under 3, or one side's dissimilarities are all equal
    /// (for which rho-a and tau-a are 0).
    pub fn rsa(&self, other: &Self, correlation: Correlation) -> Result<Rsa> {
        self.check_same_items(other)?;
        let (first, second) = rayon::join(
            || self.prepare_dissimilarities(correlation),
            || other.prepare_dissimilarities(correlation),
        );
        Ok(Rsa::new(first?, second?, correlation))
    }

    /// Correlates this geometry with `other`, after regressing the `nuisances` out of both (out of
    /// their ranks, for Spearman). Reordering then permutes what is left of `other`.
    ///
    /// ```
    /// use conceptology_geometry::{Correlation, Similarity, faer::Mat};
    ///
    /// // Two clouds that share only length.
    /// let length: Vec<f64> = (0..40).map(f64::from).collect();
    /// let cloud = |k| Mat::from_fn(40, 2, |i, j| if j == 0 { length[i] } else { ((i * i * k) as f64).sin() });
    /// let (a, b) = (Similarity::euclidean(cloud(1).as_ref())?, Similarity::euclidean(cloud(2).as_ref())?);
    /// let nuisance = Similarity::from_covariate(&length)?;
    /// assert!(a.rsa(&b, Correlation::Pearson)?.value() > 0.99);
    /// assert!(a.partial_rsa(&b, &[&nuisance], Correlation::Pearson)?.value() < 0.5);
    /// # Ok::<(), conceptology_geometry::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Similarity::rsa`]; if the nuisances explain all of one side; or for a correlation other
    /// than Pearson's or Spearman's.
    pub fn partial_rsa(
        &self,
        other: &Self,
        nuisances: &[&Self],
        correlation: Correlation,
    ) -> Result<Rsa> {
        if !matches!(correlation, Correlation::Pearson | Correlation::Spearman) {
            return Err(Error::NotApplicable {
                reason: "partial RSA needs Pearson's or Spearman's correlation",
            });
        }
        self.check_same_items(other)?;
        let mut basis: Vec<Triangle> = Vec::new();
        for nuisance in nuisances {
            self.check_same_items(nuisance)?;
            match nuisance.residual(&basis, correlation) {
                // A constant or redundant nuisance explains nothing more.
                Err(Error::NoVariance { .. }) => {}
                residual => basis.push(residual?),
            }
        }
        let (first, second) =
            (self.residual(&basis, correlation)?, other.residual(&basis, correlation)?);
        Ok(Rsa { is_partial: true, ..Rsa::new(first, second, correlation) })
    }

    /// The dissimilarities in the form that [`correlate`] takes.
    pub(super) fn prepare_dissimilarities(&self, correlation: Correlation) -> Result<Triangle> {
        check::at_least("items", self.items(), 3)?;
        let mut values = match correlation {
            Correlation::Pearson => self.pairs.values.clone(),
            _ => ranks(&self.pairs.values, self.rounding),
        };
        let (count, what) = (values.len() as f64, "the dissimilarities");
        match correlation {
            Correlation::Pearson => normalise(&mut values, self.rounding, what)?,
            Correlation::Spearman | Correlation::RhoA => {
                values.iter_mut().for_each(|rank| *rank -= (count + 1.0) / 2.0);
                let squares = match correlation {
                    Correlation::Spearman => dot(&values, &values),
                    _ => (count.powi(3) - count) / 12.0,
                };
                if squares == 0.0 {
                    return Err(Error::NoVariance { what });
                }
                let scale = squares.sqrt().recip();
                values.iter_mut().for_each(|value| *value *= scale);
            }
            Correlation::KendallTauA => {}
        }
        Ok(Triangle { items: self.items(), values })
    }

    fn residual(&self, orthonormal: &[Triangle], correlation: Correlation) -> Result<Triangle> {
        let mut rest = self.prepare_dissimilarities(correlation)?;
        for Triangle { values: direction, .. } in orthonormal {
            let along = dot(&rest.values, direction);
            rest.values.iter_mut().zip(direction).for_each(|(value, unit)| *value -= along * unit);
        }
        let rounding = Rounding::Absolute(1e-8 / (rest.values.len() as f64).sqrt());
        normalise(
            &mut rest.values,
            rounding,
            "the dissimilarities once the nuisances are removed",
        )?;
        Ok(rest)
    }
}

pub(super) fn correlate(a: &Triangle, b: &Triangle, correlation: Correlation) -> f64 {
    match correlation {
        Correlation::KendallTauA => kendall_tau_a(&a.values, &b.values),
        _ => dot(&a.values, &b.values).clamp(-1.0, 1.0),
    }
}

impl Rsa {
    fn new(first: Triangle, second: Triangle, correlation: Correlation) -> Self {
        let value = correlate(&first, &second, correlation);
        Self { correlation, is_partial: false, first, second, reordering: OnceLock::new(), value }
    }

    /// The correlation, from -1 to 1.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// The correlation of the first geometry with `other` in place of the second, such as a draw
    /// from a null. The first is not ranked again.
    ///
    /// ```
    /// use conceptology_geometry::{Correlation, Similarity};
    ///
    /// let line = |positions: [f64; 4]| Similarity::from_covariate(&positions);
    /// let (a, b, c) = (line([0.0, 1.0, 3.0, 7.0])?, line([7.0, 3.0, 1.0, 0.0])?, line([0.0, 2.0, 3.0, 9.0])?);
    /// assert_eq!(a.rsa(&b, Correlation::Spearman)?.against(&c)?, a.rsa(&c, Correlation::Spearman)?.value());
    /// assert!(a.partial_rsa(&b, &[&c], Correlation::Spearman)?.against(&c).is_err());
    /// # Ok::<(), conceptology_geometry::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Similarity::rsa`], and for a partial RSA, which does not keep its nuisances.
    pub fn against(&self, other: &Similarity) -> Result<f64> {
        if self.is_partial {
            return Err(Error::NotApplicable {
                reason: "a partial RSA cannot take another geometry",
            });
        }
        check::same("the numbers of items", self.first.items, other.items())?;
        Ok(correlate(
            &self.first,
            &other.prepare_dissimilarities(self.correlation)?,
            self.correlation,
        ))
    }

    /// The correlation with item `i` of the first geometry paired to item `order[i]` of the second.
    ///
    /// # Errors
    /// If `order` is not a permutation of the items.
    pub fn reordered(&self, order: &[usize]) -> Result<f64> {
        check::permutation(order, self.first.items)?;
        let reordering = self.reordering.get_or_init(|| Reordering::new(&self.first, &self.second));
        Ok(match self.correlation {
            Correlation::KendallTauA => {
                let second =
                    Triangle::from_fn(order.len(), |i, j| reordering.second[(order[j], order[i])]);
                correlate(&self.first, &second, self.correlation)
            }
            _ => reordering.dot(order).clamp(-1.0, 1.0),
        })
    }
}

impl fmt::Display for Rsa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RSA {:.3} ({:?}, {} items)", self.value, self.correlation, self.first.items)
    }
}
