//! Settings for a translator, and the fit that every kind of input shares.

use std::sync::Arc;

use faer::{Mat, MatRef};

use super::frame::Frame;
use super::problem::{Problem, ReducedSide};
use super::{Translator, procrustes, ridge};
use crate::linalg::matmul;
use crate::pca::Axes;
use crate::{Error, LanguageMeans, Parallel, Result, Standardiser, check};

/// How to fit a [`Translator`].
///
/// The default standardises every column, and then finds the rotation and the single gain that
/// line the clouds up (orthogonal Procrustes), at the full rank that the pairs determine.
///
/// ```
/// use conceptology_geometry::{Alignment, faer::Mat};
///
/// // 10 pairs span 9 of the 30 and 40 dimensions.
/// let source = Mat::from_fn(10, 30, |i, j| ((i * i * j + j) as f64).sin());
/// let target = Mat::from_fn(10, 40, |i, j| ((i * i * j + j) as f64).cos());
/// let rank = |alignment: Alignment| alignment.fit(source.as_ref(), target.as_ref()).map(|map| map.rank());
/// assert_eq!(rank(Alignment::default())?, 9);
/// assert_eq!(rank(Alignment::raw().rank(5))?, 5);
/// assert_eq!(rank(Alignment::default().completed_from(0))?, 30);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Alignment {
    pub(super) standardise: bool,
    rank: Option<usize>,
    method: Method,
    completion: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Procrustes,
    Ridge { penalty: Option<f64> },
}

impl Default for Alignment {
    fn default() -> Self {
        Self { standardise: true, rank: None, method: Method::Procrustes, completion: None }
    }
}

impl Alignment {
    /// The paper's fit: PCA and orthogonal Procrustes on columns that are only centred. Use it to
    /// ask whether two spaces differ by a pure rotation; the default is scale, rotate, scale.
    pub fn raw() -> Self {
        Self::default().unscaled()
    }

    /// Ridge regression on standardised columns, in each direction. Its penalty is the best of 15
    /// from 1e-4 to 1e3 times the mean squared singular value, by exact leave-one-out
    /// cross-validation; from [`Moments`](crate::Moments), by generalised cross-validation.
    pub fn ridge() -> Self {
        Self { method: Method::Ridge { penalty: None }, ..Self::default() }
    }

    /// Ridge regression with a given penalty, which is scikit-learn's `alpha`.
    pub fn ridge_with_penalty(penalty: f64) -> Self {
        Self { method: Method::Ridge { penalty: Some(penalty) }, ..Self::default() }
    }

    /// Centres the columns, but leaves their scales alone. As in [`Pca`](crate::Pca), a direction with
    /// under about a millionth of the largest deviation then counts as rounding, and is dropped.
    pub fn unscaled(self) -> Self {
        Self { standardise: false, ..self }
    }

    /// Keeps at most `rank` principal components on each side.
    pub fn rank(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// With fewer pairs than dimensions, part of a rotation is undetermined. By default that part
    /// is dropped. This fills it with a random rotation instead, up to the rank or the smaller width.
    pub fn completed_from(self, seed: u64) -> Self {
        Self { completion: Some(seed), ..self }
    }

    /// Fits on paired rows.
    ///
    /// # Errors
    /// If the numbers of rows differ or are under 2, a side does not vary, a value is not finite,
    /// or a setting is out of range.
    pub fn fit(&self, source: MatRef<'_, f64>, target: MatRef<'_, f64>) -> Result<Translator> {
        self.pair(source, target)?.fit()
    }

    /// Fits on concept centroids, and keeps each language's mean: see [`Translator::in_language`].
    /// The two sides may be in different languages.
    ///
    /// # Errors
    /// As [`Alignment::fit`].
    pub fn fit_parallel(&self, source: &Parallel, target: &Parallel) -> Result<Translator> {
        self.pair_parallel(source, target)?.fit()
    }

    /// Does the part of [`Alignment::fit`] that does not depend on which rows are paired.
    pub fn pair(&self, source: MatRef<'_, f64>, target: MatRef<'_, f64>) -> Result<Pairs> {
        self.pair_sides((source, None), (target, None))
    }

    /// Does the part of [`Alignment::fit_parallel`] that does not depend on which rows are paired.
    pub fn pair_parallel(&self, source: &Parallel, target: &Parallel) -> Result<Pairs> {
        self.pair_sides(
            (source.centroids().as_ref(), Some(source.language_means())),
            (target.centroids().as_ref(), Some(target.language_means())),
        )
    }

    fn pair_sides(
        &self,
        source: (MatRef<'_, f64>, Option<LanguageMeans>),
        target: (MatRef<'_, f64>, Option<LanguageMeans>),
    ) -> Result<Pairs> {
        check::paired(source.0, target.0, 2)?;
        let (source, target) =
            rayon::join(|| self.reduce(source.0, source.1), || self.reduce(target.0, target.1));
        let ((source, source_scores), (target, target_scores)) = (source?, target?);
        let target_scores = target_scores.transpose().to_owned();
        Ok(Pairs { alignment: *self, source, target, source_scores, target_scores })
    }

    /// One side's frame, and its rows' coordinates in it.
    pub(super) fn reduce(
        &self,
        rows: MatRef<'_, f64>,
        languages: Option<LanguageMeans>,
    ) -> Result<(ReducedSide, Mat<f64>)> {
        let standardiser = Standardiser::fit_unchecked(rows, self.standardise);
        let rows = standardiser.apply_unchecked(rows);
        let side = self.truncate_axes(
            Axes::of_centred(rows.as_ref(), self.rank)?,
            standardiser,
            languages,
        )?;
        let scores = matmul(rows.as_ref(), side.frame.basis.as_ref());
        Ok((side, scores))
    }

    pub(super) fn truncate_axes(
        &self,
        axes: Axes,
        standardiser: Standardiser,
        languages: Option<LanguageMeans>,
    ) -> Result<ReducedSide> {
        check::at_least("components", self.rank.unwrap_or(1), 1)?;
        let Axes { basis, scatter } = axes.truncated(self.rank);
        Ok(ReducedSide { frame: Arc::new(Frame { standardiser, basis, languages }), scatter })
    }

    pub(super) fn is_plain_rotation(&self) -> bool {
        self.method == Method::Procrustes && self.completion.is_none()
    }

    pub(super) fn solve(&self, problem: Problem<'_>) -> Result<Translator> {
        match (self.method, self.completion) {
            (Method::Procrustes, None) => procrustes::fit(problem),
            (Method::Procrustes, Some(seed)) => procrustes::fit_completed(problem, self.rank, seed),
            (Method::Ridge { penalty }, None) => ridge::fit(problem, penalty),
            (Method::Ridge { .. }, Some(_)) => Err(Error::NotApplicable {
                reason: "only a rotation can be completed, not a ridge map",
            }),
        }
    }
}

/// Paired rows that are ready to fit, from [`Alignment::pair`]. Refitting them in a shuffled order
/// gives the null in which the translator learnt from wrong pairs.
///
/// ```
/// use conceptology_geometry::{Alignment, faer::Mat};
///
/// let rows = Mat::from_fn(60, 8, |i, j| ((i * i * (j + 1) + j) as f64).sin());
/// let (fit, held_out) = rows.split_at_row(40);
/// let pairs = Alignment::default().pair(fit, fit)?;
/// let reversed: Vec<usize> = (0..40).rev().collect();
/// assert_eq!(pairs.fit()?.retrieval(held_out, held_out)?.top(1), 1.0);
/// assert!(pairs.refit(&reversed)?.retrieval(held_out, held_out)?.top(1) < 0.5);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Pairs {
    pub(super) alignment: Alignment,
    source: ReducedSide,
    target: ReducedSide,
    source_scores: Mat<f64>,
    /// A column for each pair, so that reordering moves whole runs of memory.
    target_scores: Mat<f64>,
}

impl Pairs {
    /// The translator for the true pairing.
    pub fn fit(&self) -> Result<Translator> {
        self.with_problem(self.target_scores.as_ref(), |problem| self.alignment.solve(problem))
    }

    /// The translator for source row `i` paired to target row `order[i]`.
    ///
    /// # Errors
    /// If `order` is not a permutation of the rows.
    pub fn refit(&self, order: &[usize]) -> Result<Translator> {
        self.reordered(order, |problem| self.alignment.solve(problem))
    }

    pub(super) fn reordered<T>(
        &self,
        order: &[usize],
        solve: impl FnOnce(Problem<'_>) -> Result<T>,
    ) -> Result<T> {
        check::permutation(order, self.target_scores.ncols())?;
        let mut scores = Vec::with_capacity(self.target_scores.nrows() * order.len());
        order
            .iter()
            .for_each(|&pair| scores.extend_from_slice(self.target_scores.col_as_slice(pair)));
        self.with_problem(
            MatRef::from_column_major_slice(&scores, self.target_scores.nrows(), order.len()),
            solve,
        )
    }

    fn with_problem<T>(
        &self,
        target_scores: MatRef<'_, f64>,
        solve: impl FnOnce(Problem<'_>) -> T,
    ) -> T {
        solve(Problem {
            source: &self.source,
            target: &self.target,
            cross: matmul(target_scores, self.source_scores.as_ref()).transpose(),
            pairs: target_scores.ncols(),
            scores: Some([self.source_scores.as_ref(), target_scores.transpose()]),
        })
    }
}
