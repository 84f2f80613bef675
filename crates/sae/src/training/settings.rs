//! The settings of training, and its progress.

use crate::{Result, check};

/// Settings for training a TopK SAE, on a matrix ([`Training::fit`]) or a stream
/// ([`Training::start`]).
///
/// The loss is the squared error, minimised by Adam with the decoder's rows kept at unit length.
/// A dead feature is restarted along the error of a badly reconstructed token, until the learning
/// rate begins to fall. Rows over 10 times the median norm are attention sinks, and are left out.
/// The SAE takes rows at their own scale.
///
/// ```
/// use conceptology_sae::{Training, faer::Mat};
///
/// // Each row lies along one of 8 axes.
/// let rows = Mat::from_fn(2000, 8, |i, j| if i % 8 == j { 1.0 + (i % 7) as f32 } else { 0.0 });
/// let sae = Training::top_k(16, 2).batch_size(64).seed(1).fit(rows.as_ref(), 20)?;
/// assert!(sae.evaluate(rows.as_ref())?.unexplained_variance < 0.05);
/// assert_eq!(sae.origin().training_tokens, Some(40_000));
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Training {
    pub(super) features: usize,
    pub(super) k: usize,
    pub(super) seed: u64,
    pub(super) batch_size: usize,
    pub(super) learning_rate: Option<f32>,
    pub(super) dead_after: Option<u64>,
    pub(super) buffer_rows: usize,
    pub(super) planned_tokens: Option<u64>,
}

/// How training stands.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The tokens trained on so far.
    pub tokens: u64,
    /// The last batch's squared error, as a share of the rows' variance.
    pub unexplained_variance: f64,
    /// The features that count as dead just now.
    pub dead_features: usize,
}

impl Training {
    /// `features` in all, of which at most `k` are active for a token.
    pub fn top_k(features: usize, k: usize) -> Self {
        Self {
            features,
            k,
            seed: 0,
            batch_size: 768,
            learning_rate: None,
            dead_after: None,
            buffer_rows: 65_536,
            planned_tokens: None,
        }
    }

    /// Sets the first weights and the order of the rows. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Tokens in each step. The default is 768; each 96 can go to another core.
    pub fn batch_size(self, tokens: usize) -> Self {
        Self { batch_size: tokens, ..self }
    }

    /// Adam's peak rate, for rows scaled to a total variance of 1. The default is `0.1 / √width`.
    pub fn learning_rate(self, rate: f32) -> Self {
        Self { learning_rate: Some(rate), ..self }
    }

    /// A feature is dead once it has been inactive for this many tokens. The default is 100 times
    /// the average wait, `features / k`; `u64::MAX` leaves dead features alone.
    pub fn dead_after(self, tokens: u64) -> Self {
        Self { dead_after: Some(tokens), ..self }
    }

    /// The most rows that a [`Trainer`](crate::Trainer) holds for shuffling, though never less than a batch. The
    /// default is 65,536.
    pub fn buffer_rows(self, rows: usize) -> Self {
        Self { buffer_rows: rows, ..self }
    }

    /// About how long a stream will be, so that the learning rate can fall over its last 30%.
    /// Otherwise it falls only while [`Trainer::finish`](crate::Trainer::finish) empties the buffer.
    pub fn planned_tokens(self, tokens: u64) -> Self {
        Self { planned_tokens: Some(tokens), ..self }
    }

    pub(super) fn check(&self, width: usize) -> Result<()> {
        check::dictionary_size(self.features, width)?;
        check::active_count(self.k, self.features)?;
        check::at_least("tokens in a batch", self.batch_size, 1)?;
        let rate = self.learning_rate.unwrap_or(1.0);
        check::in_range("the learning rate", rate.into(), rate > 0.0 && rate <= 1.0, "in (0, 1]")
    }
}
