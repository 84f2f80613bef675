//! Settings for training a probe, and its cross-validation.

use std::fmt;

use faer::MatRef;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::score::{auroc, count_class_sizes};
use super::{discriminant, logistic};
use crate::{Folds, Probe, ProbeScore, Result, Split, Standardiser, check, select_rows};

/// How to train a [`Probe`]. Whatever scaling it trains in, the probe accepts raw rows.
///
/// ```
/// use conceptology_geometry::{ProbeTraining, faer::mat};
///
/// let rows = mat![[0.0, 1.0], [1.0, 0.0], [4.0, 1.0], [5.0, 0.0]];
/// let labels = [false, false, true, true];
/// let probe = ProbeTraining::logistic().fit(rows.as_ref(), &labels)?;
/// assert_eq!(probe.evaluate(rows.as_ref(), &labels)?.accuracy, 1.0);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ProbeTraining {
    method: Method,
    scaling: Scaling,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    MeanDifference,
    Logistic { penalty: f64 },
    Lda { shrinkage: Option<f64> },
}

#[derive(Clone, Debug)]
enum Scaling {
    Raw,
    Own,
    Given(Standardiser),
}

impl ProbeTraining {
    /// The difference of the class means, with the threshold halfway. It works from one row of
    /// each class, and so does not standardise unless given scales by [`ProbeTraining::scaled_by`].
    pub fn mean_difference() -> Self {
        Self { method: Method::MeanDifference, scaling: Scaling::Raw }
    }

    /// Logistic regression on standardised columns, with an L2 penalty of 1.
    pub fn logistic() -> Self {
        Self::logistic_with_penalty(1.0)
    }

    /// Logistic regression that minimises the summed log loss plus `penalty * |w|² / 2`. The
    /// penalty is scikit-learn's `1 / C`.
    pub fn logistic_with_penalty(penalty: f64) -> Self {
        Self { method: Method::Logistic { penalty }, scaling: Scaling::Own }
    }

    /// Linear discriminant analysis on standardised columns, with the within-class covariance
    /// shrunk by Ledoit and Wolf's estimate of the best amount.
    pub fn lda() -> Self {
        Self { method: Method::Lda { shrinkage: None }, scaling: Scaling::Own }
    }

    /// Linear discriminant analysis with a given shrinkage, above 0 and at most 1.
    pub fn lda_with_shrinkage(shrinkage: f64) -> Self {
        Self { method: Method::Lda { shrinkage: Some(shrinkage) }, scaling: Scaling::Own }
    }

    /// Trains on the columns as they are.
    pub fn unscaled(self) -> Self {
        Self { scaling: Scaling::Raw, ..self }
    }

    /// Trains on columns scaled as learnt elsewhere, for when the labelled rows are too few.
    pub fn scaled_by(self, standardiser: Standardiser) -> Self {
        Self { scaling: Scaling::Given(standardiser), ..self }
    }

    /// # Errors
    /// If the numbers of rows and labels differ, a class is absent, a value is not finite, a
    /// setting is out of range, or (except for the mean difference) the rows do not vary.
    pub fn fit(&self, rows: MatRef<'_, f64>, labels: &[bool]) -> Result<Probe> {
        count_class_sizes(labels, rows.nrows())?;
        check::matrix(rows, 2)?;
        let mut standardiser =
            Standardiser::fit_unchecked(rows, matches!(self.scaling, Scaling::Own));
        if let Scaling::Given(given) = &self.scaling {
            check::same(
                "the widths of the scales and the rows",
                given.scale.ncols(),
                rows.ncols(),
            )?;
            standardiser.scale.copy_from(&given.scale);
        }
        let rows = standardiser.apply_unchecked(rows);
        let (weights, bias) = match self.method {
            Method::MeanDifference => discriminant::mean_difference(rows.as_ref(), labels)?,
            Method::Lda { shrinkage } => discriminant::lda(rows.as_ref(), labels, shrinkage)?,
            Method::Logistic { penalty } => logistic::fit(rows.as_ref(), labels, penalty)?,
        };
        Probe::from_standardised(weights.as_ref(), bias, standardiser.mean(), standardiser.scale())
    }

    /// Trains on all folds but one and scores that one, for each fold. Scales are learnt anew each
    /// time, so nothing of a held-out fold reaches its probe.
    ///
    /// ```
    /// use conceptology_geometry::{Folds, ProbeTraining, faer::Mat};
    ///
    /// let labels: Vec<bool> = (0..40).map(|i| i % 2 == 0).collect();
    /// let pairs: Vec<usize> = (0..40).map(|i| i / 2).collect();
    /// let rows = Mat::from_fn(40, 3, |i, j| ((i * i + j) as f64).sin() + f64::from(labels[i]) * 3.0);
    /// let folds = Folds::by_group(&labels, &pairs, 5, 0)?;
    /// assert_eq!(ProbeTraining::lda().cross_validate(rows.as_ref(), &labels, &folds)?.score.auroc, 1.0);
    /// # Ok::<(), conceptology_geometry::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`ProbeTraining::fit`], and if the folds are for another number of rows or none holds
    /// both classes.
    pub fn cross_validate(
        &self,
        rows: MatRef<'_, f64>,
        labels: &[bool],
        folds: &Folds,
    ) -> Result<CrossValidation> {
        count_class_sizes(labels, rows.nrows())?;
        check::matrix(rows, 2)?;
        let covered = folds.splits().iter().map(|split| split.held_out.len()).sum();
        check::same("the numbers of rows and of items in the folds", rows.nrows(), covered)?;
        let labels_at =
            |items: &[usize]| items.iter().map(|&item| labels[item]).collect::<Vec<_>>();
        let score_fold = |Split { fit, held_out }: &Split| {
            let probe = self.fit(select_rows(rows, fit)?.as_ref(), &labels_at(fit))?;
            probe.scores(select_rows(rows, held_out)?.as_ref())
        };
        let by_fold: Vec<Vec<f64>> =
            folds.splits().par_iter().map(score_fold).collect::<Result<_>>()?;
        let (mut scores, mut aurocs) = (vec![0.0; labels.len()], Vec::new());
        for (Split { held_out, .. }, fold) in folds.splits().iter().zip(by_fold) {
            held_out.iter().zip(&fold).for_each(|(&item, &score)| scores[item] = score);
            aurocs.extend(auroc(&fold, &labels_at(held_out)).ok());
        }
        check::at_least("folds that hold both classes", aurocs.len(), 1)?;
        // Different folds' scores are not on one scale, so AUROC is averaged and not pooled.
        let auroc = aurocs.iter().sum::<f64>() / aurocs.len() as f64;
        Ok(CrossValidation {
            score: ProbeScore { auroc, ..ProbeScore::new(&scores, labels)? },
            scores,
        })
    }
}

/// The result of [`ProbeTraining::cross_validate`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CrossValidation {
    /// The accuracy over all rows, and the mean AUROC of the folds that hold both classes.
    pub score: ProbeScore,
    /// Each row's score from the probe that did not see it.
    pub scores: Vec<f64>,
}

impl fmt::Display for CrossValidation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {} held-out rows", self.score, self.scores.len())
    }
}
