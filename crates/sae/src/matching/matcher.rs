//! The settings of a matching, and its entry points.

use super::matches::{Matches, Pair, Scores};
use super::scan::{Objective, Scan};
use super::{assignment, correlation};
use crate::{Codes, Dictionary, Result, check};

type BoxedProgressCallback<'a> = Box<dyn Fn(usize, usize) + Send + Sync + 'a>;

/// Settings for matching a source's features with a target's.
///
/// The work is done in blocks on all cores, and the full matrix of similarities is never held.
/// To match through a translator, pass [`Dictionary::mapped`] as the source.
///
/// ```
/// use conceptology_sae::{Dictionary, Matching};
///
/// let source = Dictionary::random(100, 32, 0)?;
/// let target = source.select(&[7, 3, 5])?;
/// let matches = Matching::new().top(2).cosine(&source, &target)?;
///
/// assert_eq!(matches.backward().best()[1].target, 3);
/// assert_eq!(matches.forward().of(3).len(), 2);
/// assert_eq!(matches.forward().scores().share_at_least(0.99), 0.03);
/// assert_eq!(matches.mutual().len(), 3);
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
pub struct Matching<'a> {
    top: usize,
    report: BoxedProgressCallback<'a>,
}

impl Default for Matching<'_> {
    fn default() -> Self {
        Self { top: 1, report: Box::new(|_, _| ()) }
    }
}

impl<'a> Matching<'a> {
    /// Keeps each feature's best match.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps each feature's `count` best matches, or as many as there are.
    pub fn top(self, count: usize) -> Self {
        Self { top: count, ..self }
    }

    /// Calls `report` with the source features done and their total, from any thread.
    /// [`Matching::one_to_one`] starts again with each of its passes.
    pub fn progress(self, report: impl Fn(usize, usize) + Send + Sync + 'a) -> Self {
        Self { report: Box::new(report), ..self }
    }

    /// Matches by the cosine between directions, both ways in one pass.
    ///
    /// # Errors
    /// If the widths differ, or `top` is 0.
    pub fn cosine(&self, source: &Dictionary, target: &Dictionary) -> Result<Matches> {
        check::same("the dictionaries' widths", source.width(), target.width())?;
        check::at_least("matches to keep", self.top, 1)?;
        let scan = Scan::new(&source.rows, &target.rows);
        Ok(Matches::new(scan.run(Objective::Cosine, self.top, &self.report)))
    }

    /// Pairs every feature of the smaller dictionary with a different one of the other, so that
    /// the sum of the cosines is as large as it can be, to within 1e-6 for each pair. The pairs are
    /// in the source's order. It takes several passes, each about as long as [`Matching::cosine`].
    ///
    /// ```
    /// use conceptology_sae::{Dictionary, Matching, Scores, faer::mat};
    ///
    /// // Both source features are nearest to target 0, but only one can have it.
    /// let source = Dictionary::new(mat![[1.0, 0.9], [1.0, 0.0]].as_ref())?;
    /// let target = Dictionary::new(mat![[1.0, 0.0], [0.0, 1.0]].as_ref())?;
    /// let pairs = Matching::new().one_to_one(&source, &target)?;
    /// assert_eq!([pairs[0].target, pairs[1].target], [1, 0]);
    /// assert!(Scores::of(&pairs)?.mean() > 0.8);
    /// # Ok::<(), conceptology_sae::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the widths differ.
    pub fn one_to_one(&self, source: &Dictionary, target: &Dictionary) -> Result<Vec<Pair>> {
        check::same("the dictionaries' widths", source.width(), target.width())?;
        if source.features() <= target.features() {
            return Ok(assignment::solve(&source.rows, &target.rows, &self.report));
        }
        let pairs = assignment::solve(&target.rows, &source.rows, &self.report);
        let mut pairs: Vec<Pair> = pairs.into_iter().map(Pair::reversed).collect();
        pairs.sort_by_key(|pair| pair.source);
        Ok(pairs)
    }

    /// Matches by Pearson's correlation between activations on the same tokens, which needs no
    /// map between the spaces. A token that is a sink on either side is left out, and a feature
    /// that never varies correlates 0 with everything: see [`Codes::living`].
    ///
    /// ```
    /// use conceptology_sae::{Matching, Sae, faer::Mat};
    ///
    /// let sae = Sae::load("tests/fixtures/saelens/standard")?;
    /// let rows = Mat::from_fn(200, sae.width(), |i, j| ((i * i * (j + 1)) as f32).sin());
    /// let codes = sae.encode(rows.as_ref())?;
    /// let matches = Matching::new().correlation(&codes, &codes)?;
    /// assert!(matches.forward().scores().select(&codes.living())?.median() > 0.999);
    /// # Ok::<(), conceptology_sae::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the numbers of rows differ, fewer than 2 are left, or `top` is 0.
    pub fn correlation(&self, source: &Codes, target: &Codes) -> Result<Matches> {
        check::same("the numbers of paired rows", source.len(), target.len())?;
        check::at_least("matches to keep", self.top, 1)?;
        Ok(Matches::new(correlation::rank(source, target, self.top, &self.report)?))
    }
}

impl Dictionary {
    /// For each feature, its largest absolute cosine with any other. [`Scores::largest`] is then
    /// the mutual coherence in the strict sense; the mean and median say more about crowding.
    ///
    /// ```
    /// use conceptology_sae::{Dictionary, faer::mat};
    ///
    /// let dictionary = Dictionary::new(mat![[1.0, 0.0], [-2.0, 0.0], [0.0, 1.0]].as_ref())?;
    /// assert_eq!(*dictionary.coherence()?, [1.0, 1.0, 0.0]);
    /// # Ok::<(), conceptology_sae::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is only one feature.
    pub fn coherence(&self) -> Result<Scores> {
        check::at_least("features", self.features(), 2)?;
        let scan = Scan::new(&self.rows, &self.rows);
        let [later, earlier] = scan.run(Objective::Coherence, 1, &|_, _| ());
        let nearest = later.iter().zip(&earlier).map(|(later, earlier)| {
            later.iter().chain(earlier).fold(0.0, |best: f32, entry| best.max(entry.value))
        });
        Ok(Scores(nearest.map(|cosine| f64::from(cosine.min(1.0))).collect()))
    }
}
