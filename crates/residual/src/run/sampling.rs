//! Generation settings, and sampling of the next token.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Error, Result, simd};

type TextCallback<'a> = Arc<dyn Fn(usize, &str) + Send + Sync + 'a>;

/// Settings for [`Run::generate`](crate::Run::generate). A `usize` converts to greedy generation of
/// at most that many tokens.
///
/// As in transformers, a model's `generation_config.json` sets the stop tokens and stop strings,
/// the repetition penalty, the minimum length, and banned, biased and forced tokens. Its sampling
/// defaults and maximum length are not used.
///
/// ```
/// use conceptology_residual::{Generation, Model};
///
/// # let model = Model::load("tests/fixtures/llama")?;
/// let sampled = Generation::new(8).temperature(0.8).top_p(0.95).seed(1);
/// let first = model.run().generate(&["The sea"], sampled.clone())?;
/// assert_eq!(first, model.run().generate(&["The sea"], sampled)?);
/// # Ok::<(), conceptology_residual::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Generation<'a> {
    pub(super) max_tokens: usize,
    pub(super) uses_kv_cache: bool,
    pub(super) on_text: Option<TextCallback<'a>>,
    pub(super) stop_texts: Vec<String>,
    pub(super) repetition_penalty: Option<f64>,
    temperature: f64,
    top_k: usize,
    top_p: f64,
    seed: u64,
}

impl<'a> Generation<'a> {
    /// Greedy, for at most `max_tokens` tokens.
    pub fn new(max_tokens: usize) -> Self {
        Self {
            max_tokens,
            uses_kv_cache: true,
            on_text: None,
            stop_texts: Vec::new(),
            repetition_penalty: None,
            temperature: 0.0,
            top_k: usize::MAX,
            top_p: 1.0,
            seed: 0,
        }
    }

    /// Samples from the logits divided by `temperature`; 0 is greedy.
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature, ..self }
    }

    /// Samples only among the `top_k` most probable tokens.
    pub fn top_k(self, top_k: usize) -> Self {
        Self { top_k, ..self }
    }

    /// Samples only among the smallest set of tokens whose total probability is at least `top_p`.
    pub fn top_p(self, top_p: f64) -> Self {
        Self { top_p, ..self }
    }

    /// Overrides the model's `repetition_penalty`; 1 turns it off. The logit of each token in the
    /// prompt or the completion is divided by `penalty`, or multiplied if it is negative. The prompt
    /// is every id that [`Run::encode`](crate::Run::encode) gives, framing included.
    pub fn repetition_penalty(self, penalty: f64) -> Self {
        Self { repetition_penalty: Some(penalty), ..self }
    }

    /// Each prompt has its own random stream, determined by `seed` and the prompt's index.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Also stops after the token that completes `text`, which is kept. Calls accumulate.
    pub fn stop_at(mut self, text: impl Into<String>) -> Self {
        self.stop_texts.push(text.into());
        self
    }

    /// With `false`, every step recomputes the whole text without a KV cache. This is for testing.
    pub fn cached(self, cached: bool) -> Self {
        Self { uses_kv_cache: cached, ..self }
    }

    /// Streams generated text: `callback` receives the prompt's index and the new characters.
    pub fn on_text(self, callback: impl Fn(usize, &str) + Send + Sync + 'a) -> Self {
        Self { on_text: Some(Arc::new(callback)), ..self }
    }

    pub(super) fn check_ranges(&self) -> Result<()> {
        if !(0.0..f64::INFINITY).contains(&self.temperature) {
            return Err(Error::invalid_argument(
                "temperature",
                "finite and 0 or more",
                self.temperature,
            ));
        }
        if !(self.top_p > 0.0 && self.top_p <= 1.0) {
            return Err(Error::invalid_argument("top_p", "above 0 and at most 1", self.top_p));
        }
        if let Some(penalty) = self.repetition_penalty
            && !(penalty > 0.0 && penalty.is_finite())
        {
            return Err(Error::invalid_argument(
                "repetition_penalty",
                "finite and above 0",
                penalty,
            ));
        }
        if self.top_k == 0 { Err(Error::invalid_argument("top_k", "1 or more", 0)) } else { Ok(()) }
    }

    pub(super) fn create_rng(&self, prompt_index: usize) -> ChaCha8Rng {
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(prompt_index as u64);
        rng
    }

    /// The maximum of `logits` must be finite, and none may be NaN.
    pub(super) fn sample_token(&self, logits: &[f32], rng: &mut ChaCha8Rng) -> u32 {
        let max_logit = simd::run_vectorised(
            #[inline(always)]
            || simd::find_max(logits),
        );
        if self.temperature == 0.0 {
            return logits.iter().position(|&logit| logit == max_logit).unwrap_or(0) as u32;
        }
        // A token 40 nats below the maximum is never drawn, so it is dropped before the sort.
        let log_weights =
            logits.iter().map(|logit| f64::from(logit - max_logit) / self.temperature);
        let mut candidates: Vec<Candidate> = (0..)
            .zip(log_weights)
            .filter(|&(_, log_weight)| log_weight > -40.0)
            .map(|(id, log_weight)| Candidate { id, weight: log_weight.exp() })
            .collect();
        if self.top_k < candidates.len() || self.top_p < 1.0 {
            candidates.sort_unstable_by(|a, b| b.weight.total_cmp(&a.weight).then(a.id.cmp(&b.id)));
            candidates.truncate(self.top_k);
            candidates.truncate(find_quantile_index(&candidates, self.top_p) + 1);
        }
        candidates[find_quantile_index(&candidates, rng.random())].id
    }
}

struct Candidate {
    id: u32,
    /// An unnormalised probability.
    weight: f64,
}

/// The first index at which the cumulative weight reaches `fraction` of the total weight.
fn find_quantile_index(candidates: &[Candidate], fraction: f64) -> usize {
    let mut remaining = fraction * candidates.iter().map(|candidate| candidate.weight).sum::<f64>();
    let reaches_quantile = |candidate: &Candidate| {
        remaining -= candidate.weight;
        remaining <= 0.0
    };
    candidates.iter().position(reaches_quantile).unwrap_or(candidates.len() - 1)
}

impl From<usize> for Generation<'_> {
    fn from(max_tokens: usize) -> Self {
        Self::new(max_tokens)
    }
}
