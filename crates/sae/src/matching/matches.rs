//! What matching gives.

use std::ops::Deref;

use faer::ColRef;

use crate::top_k::Entry;
use crate::{Result, check, statistics};

/// A feature and a counterpart.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pair {
    /// The feature that was looked up.
    pub source: usize,
    /// Its counterpart on the other side.
    pub target: usize,
    /// Their cosine or correlation.
    pub score: f64,
}

impl Pair {
    pub(super) fn new(source: usize, found: Entry) -> Self {
        Self { source, target: found.index(), score: found.value.clamp(-1.0, 1.0).into() }
    }

    pub(super) fn reversed(self) -> Self {
        Self { source: self.target, target: self.source, ..self }
    }
}

/// The best matches in both directions: see [`Matching`](crate::Matching).
#[derive(Clone, Debug, PartialEq)]
pub struct Matches {
    forward: Neighbours,
    backward: Neighbours,
}

impl Matches {
    pub(super) fn new(ranked: [Vec<Vec<Entry>>; 2]) -> Self {
        let [forward, backward] = ranked.map(|ranked| Neighbours { ranked });
        Self { forward, backward }
    }

    /// For each source feature, its best matches in the target.
    pub fn forward(&self) -> &Neighbours {
        &self.forward
    }

    /// For each target feature, its best matches in the source. In these pairs the roles are
    /// swapped: [`Pair::source`] is the feature that was looked up.
    pub fn backward(&self) -> &Neighbours {
        &self.backward
    }

    /// The pairs that are each other's best match, with a positive score, in the source's order.
    pub fn mutual(&self) -> Vec<Pair> {
        let (mut pairs, back) = (self.forward.best(), self.backward.best());
        pairs.retain(|pair| pair.score > 0.0 && back[pair.target].target == pair.source);
        pairs
    }
}

/// Each feature's best matches on the other side. A tie goes to the lower index.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours {
    /// Neither this nor any list in it is empty.
    ranked: Vec<Vec<Entry>>,
}

impl Neighbours {
    /// One feature's matches, best first. Empty if there is no such feature.
    pub fn of(&self, feature: usize) -> Vec<Pair> {
        let found = self.ranked.get(feature).into_iter().flatten();
        found.map(|&entry| Pair::new(feature, entry)).collect()
    }

    /// Every feature's best match.
    pub fn best(&self) -> Vec<Pair> {
        self.ranked
            .iter()
            .enumerate()
            .map(|(feature, found)| Pair::new(feature, found[0]))
            .collect()
    }

    /// Every feature's best score.
    pub fn scores(&self) -> Scores {
        Scores(self.best().iter().map(|pair| pair.score).collect())
    }
}

/// A score for each of at least one feature. It dereferences to a slice.
///
/// ```
/// let scores = conceptology_sae::Scores::new(vec![0.1, 0.9, 0.5, 0.3])?;
/// assert_eq!((scores.median(), scores.share_at_least(0.5)), (0.4, 0.5));
/// assert_eq!(scores.select(&[0, 3])?.largest(), 0.3);
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Scores(pub(super) Vec<f64>);

impl Scores {
    /// # Errors
    /// If there are none, or one is not finite.
    pub fn new(scores: Vec<f64>) -> Result<Self> {
        check::at_least("scores", scores.len(), 1)?;
        check::of_width(ColRef::from_slice(&scores).as_mat(), 1)?;
        Ok(Self(scores))
    }

    /// The scores of `pairs`.
    ///
    /// # Errors
    /// As [`Scores::new`].
    pub fn of(pairs: &[Pair]) -> Result<Self> {
        Self::new(pairs.iter().map(|pair| pair.score).collect())
    }

    /// Only the features at `indices`, in that order.
    ///
    /// # Errors
    /// If there are none, or one is out of range.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        check::features(indices, self.len())?;
        Ok(Self(indices.iter().map(|&index| self[index]).collect()))
    }

    /// The median.
    pub fn median(&self) -> f64 {
        statistics::median(self)
    }

    /// The mean.
    pub fn mean(&self) -> f64 {
        statistics::mean(self)
    }

    /// The largest.
    pub fn largest(&self) -> f64 {
        self.iter().copied().fold(f64::MIN, f64::max)
    }

    /// The share that reach `threshold`, from 0 to 1.
    pub fn share_at_least(&self, threshold: f64) -> f64 {
        self.iter().filter(|&&score| score >= threshold).count() as f64 / self.len() as f64
    }
}

impl Deref for Scores {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        &self.0
    }
}
