use faer::Mat;

use super::normalisation::Frame;
use crate::statistics::sink_limit;
use crate::top_k::Entry;
use crate::{Result, check};

/// The active features of some tokens, from [`Sae::encode`](crate::Sae::encode).
///
/// Every row is encoded, but statistics leave out *sinks*: rows over 10 times the median norm,
/// such as the first token of a text, which would swamp the rest.
///
/// ```
/// use conceptology_sae::{Sae, faer::Mat};
///
/// let sae = Sae::load("tests/fixtures/saelens/topk")?;
/// let rows = Mat::from_fn(40, sae.width(), |i, j| ((i * j + 1) as f32).sin());
///
/// // A stream is encoded a block at a time.
/// let mut codes = sae.encode(rows.subrows(0, 30))?;
/// codes.append(sae.encode(rows.subrows(30, 10))?)?;
/// assert_eq!(codes.len(), 40);
///
/// let living = sae.dictionary().select(&codes.living())?;
/// assert!(living.features() <= sae.features());
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Codes {
    pub(super) features: usize,
    pub(super) tokens: Vec<Token>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Token {
    pub active: Vec<Entry>,
    /// Of the row as it was given.
    pub norm: f64,
    pub frame: Frame,
}

impl Codes {
    /// No rows yet, for [`Codes::append`].
    pub fn empty(features: usize) -> Self {
        Self { features, tokens: Vec::new() }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// The number of features, active or not.
    pub fn features(&self) -> usize {
        self.features
    }

    /// A row's active features in order, each with its activation. Empty beyond the last row.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f32)> + '_ {
        let active = self.tokens.get(row).into_iter().flat_map(|token| &token.active);
        active.map(|entry| (entry.index(), entry.value))
    }

    /// Every activation, with a row for each token and a column for each feature.
    pub fn to_dense(&self) -> Mat<f32> {
        let mut dense = Mat::zeros(self.len(), self.features);
        for row in 0..self.len() {
            self.row(row).for_each(|(feature, value)| dense[(row, feature)] = value);
        }
        dense
    }

    /// Adds `later`'s rows after these.
    ///
    /// # Errors
    /// If the numbers of features differ.
    pub fn append(&mut self, later: Self) -> Result<()> {
        check::same("the numbers of features", self.features, later.features)?;
        self.tokens.extend(later.tokens);
        Ok(())
    }

    /// For each feature, the number of rows in which it is active, sinks apart.
    pub fn firing_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.features];
        for (row, _) in self.flag_non_sinks().into_iter().enumerate().filter(|&(_, kept)| kept) {
            self.row(row).for_each(|(feature, _)| counts[feature] += 1);
        }
        counts
    }

    /// The features that are active at least once, sinks apart.
    pub fn living(&self) -> Vec<usize> {
        let counts = self.firing_counts();
        (0..self.features).filter(|&feature| counts[feature] > 0).collect()
    }

    /// For each row, whether it is not a sink.
    pub(crate) fn flag_non_sinks(&self) -> Vec<bool> {
        let norms: Vec<f64> = self.tokens.iter().map(|token| token.norm).collect();
        let limit = sink_limit(&norms);
        norms.into_iter().map(|norm| norm <= limit).collect()
    }
}
