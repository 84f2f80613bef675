//! The settings of a model's `generation_config.json` that change which token is chosen, applied
//! in transformers' order.

use std::borrow::Cow;

use serde::Deserialize;

use super::sampling::Generation;
use crate::config::{ConfigFile, List, Positive};
use crate::{Error, Model, Result};

/// Settings that are not implemented, each with the value at which it has no effect.
const UNSUPPORTED_NUMBERS: [(&str, f64); 5] = [
    ("num_beams", 1.0),
    ("guidance_scale", 1.0),
    ("penalty_alpha", 0.0),
    ("encoder_repetition_penalty", 1.0),
    ("encoder_no_repeat_ngram_size", 0.0),
];

/// Settings that are not implemented, and have no effect when absent.
const UNSUPPORTED_FEATURES: [&str; 6] = [
    "constraints",
    "dola_layers",
    "exponential_decay_length_penalty",
    "force_words_ids",
    "token_healing",
    "watermarking_config",
];

/// The settings that callers cannot override. Lengths count the whole prompt, framing included.
#[derive(Deserialize)]
struct TokenConstraints {
    /// Each bias applies to a sequence's last id, if the text ends with the sequence's other ids.
    sequence_bias: List<(Vec<u32>, f32)>,
    no_repeat_ngram_size: Option<usize>,
    bad_words_ids: List<Vec<u32>>,
    min_length: Option<usize>,
    /// Overrides `min_length`.
    min_new_tokens: Option<usize>,
    forced_bos_token_id: List<u32>,
    forced_eos_token_id: List<u32>,
    suppress_tokens: List<u32>,
    begin_suppress_tokens: List<u32>,
}

/// Transforms the logits of one generation step.
pub(super) struct LogitsProcessor<'a> {
    config: &'a ConfigFile,
    stop_ids: &'a [u32],
    max_new_tokens: usize,
    repetition_penalty: f32,
    constraints: TokenConstraints,
}

impl<'a> LogitsProcessor<'a> {
    /// Fails if a setting is invalid or not implemented. It is built when generation starts, so
    /// that such a model's activations can still be read.
    pub fn new(model: &'a Model, settings: &Generation<'_>) -> Result<Self> {
        let config = &model.generation_config;
        for (setting, neutral_value) in UNSUPPORTED_NUMBERS {
            config.restrict_setting(setting, [neutral_value])?;
        }
        UNSUPPORTED_FEATURES.iter().try_for_each(|setting| config.forbid_setting(setting))?;

        let repetition_penalty = match settings.repetition_penalty {
            Some(penalty) => penalty,
            None => {
                config.parse_setting::<Option<_>>("repetition_penalty")?.unwrap_or(Positive(1.0)).0
            }
        };
        let mut constraints: TokenConstraints = config.parse()?;
        let is_stop_token = |word: &[u32]| matches!(word, [id] if model.stop_ids.contains(id));
        constraints.bad_words_ids.0.retain(|word| !is_stop_token(word));
        let processor = Self {
            config,
            stop_ids: &model.stop_ids,
            max_new_tokens: settings.max_tokens,
            repetition_penalty: repetition_penalty as f32,
            constraints,
        };
        processor.check_ids(model.network.get_vocabulary_size())?;
        Ok(processor)
    }

    /// Suppressed ids are exempt: transformers ignores those outside the vocabulary.
    fn check_ids(&self, vocabulary_size: usize) -> Result<()> {
        let constraints = &self.constraints;
        let biased_ids =
            constraints.sequence_bias.0.iter().flat_map(|(ids, _)| ids.iter().copied());
        for (setting, ids) in [
            ("sequence_bias", biased_ids.collect()),
            ("bad_words_ids", constraints.bad_words_ids.0.concat()),
            ("forced_bos_token_id", constraints.forced_bos_token_id.0.clone()),
            ("forced_eos_token_id", constraints.forced_eos_token_id.0.clone()),
        ] {
            if let Some(id) = ids.iter().find(|&&id| id as usize >= vocabulary_size) {
                return Err(self.config.refuse_file(format!(
                    "{setting} has id {id}, but the vocabulary has {vocabulary_size} entries"
                )));
            }
        }
        Ok(())
    }

    /// The scores from which the token after `prompt` and `generated` is chosen. The maximum is
    /// finite. `logits` are copied only if a setting changes them.
    pub fn process_logits<'l>(
        &self,
        logits: &'l [f32],
        prompt: &[u32],
        generated: &[u32],
    ) -> Result<Cow<'l, [f32]>> {
        let constraints = &self.constraints;
        let mut scores = Cow::Borrowed(logits);
        let ids = [prompt, generated].concat();
        for (sequence, bias) in &constraints.sequence_bias.0 {
            if let Some(id) = find_completing_id(&ids, sequence) {
                scores.to_mut()[id as usize] += bias;
            }
        }
        self.penalize_repetitions(&mut scores, &ids);
        if let Some(ngram_size @ 1..) = constraints.no_repeat_ngram_size {
            let ngrams = ids.windows(ngram_size);
            suppress_ids(&mut scores, ngrams.filter_map(|ngram| find_completing_id(&ids, ngram)));
        }
        let bad_words = constraints.bad_words_ids.0.iter();
        suppress_ids(&mut scores, bad_words.filter_map(|word| find_completing_id(&ids, word)));
        let is_too_short = match constraints.min_new_tokens {
            Some(min_new_tokens) => generated.len() < min_new_tokens,
            None => ids.len() < constraints.min_length.unwrap_or(0),
        };
        if is_too_short {
            suppress_ids(&mut scores, self.stop_ids.iter().copied());
        }

        let forces_bos = ids.len() == 1 && !constraints.forced_bos_token_id.0.is_empty();
        if forces_bos {
            force_ids(&mut scores, &constraints.forced_bos_token_id.0);
        }
        if generated.len() + 1 == self.max_new_tokens
            && !constraints.forced_eos_token_id.0.is_empty()
        {
            force_ids(&mut scores, &constraints.forced_eos_token_id.0);
        }
        suppress_ids(&mut scores, constraints.suppress_tokens.0.iter().copied());
        let forced_count =
            usize::from(prompt.len() == 1 && !constraints.forced_bos_token_id.0.is_empty());
        if generated.len() == forced_count {
            suppress_ids(&mut scores, constraints.begin_suppress_tokens.0.iter().copied());
        }
        self.check_scores(scores)
    }

    fn penalize_repetitions(&self, scores: &mut Cow<'_, [f32]>, ids: &[u32]) {
        let penalty = self.repetition_penalty;
        if penalty == 1.0 {
            return;
        }
        let mut is_penalized = vec![false; scores.len()];
        let scores = scores.to_mut();
        for &id in ids {
            if !std::mem::replace(&mut is_penalized[id as usize], true) {
                let score = &mut scores[id as usize];
                *score = if *score < 0.0 { *score * penalty } else { *score / penalty };
            }
        }
    }

    fn check_scores<'l>(&self, scores: Cow<'l, [f32]>) -> Result<Cow<'l, [f32]>> {
        let Cow::Owned(changed) = &scores else { return Ok(scores) };
        if changed.iter().any(|score| score.is_nan() || *score == f32::INFINITY) {
            let expected = "moderate enough to leave the logits finite, as must any sequence_bias";
            let penalty = self.repetition_penalty;
            return Err(Error::invalid_argument("repetition_penalty", expected, penalty));
        }
        if !changed.iter().any(|score| score.is_finite()) {
            return Err(self.config.refuse_file("the generation settings suppress every token"));
        }
        Ok(scores)
    }
}

/// The last id of `sequence`, if `ids` end with all its others.
fn find_completing_id(ids: &[u32], sequence: &[u32]) -> Option<u32> {
    let (&last_id, prefix) = sequence.split_last()?;
    ids.ends_with(prefix).then_some(last_id)
}

fn suppress_ids(scores: &mut Cow<'_, [f32]>, ids: impl Iterator<Item = u32>) {
    for id in ids {
        if let Some(score) = scores.to_mut().get_mut(id as usize) {
            *score = f32::NEG_INFINITY;
        }
    }
}

fn force_ids(scores: &mut Cow<'_, [f32]>, ids: &[u32]) {
    let scores = scores.to_mut();
    scores.fill(f32::NEG_INFINITY);
    ids.iter().for_each(|&id| scores[id as usize] = 0.0);
}
