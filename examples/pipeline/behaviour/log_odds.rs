//! The effect of steering on the log-odds of one continuation over another.

use anyhow::{Result, ensure};
use conceptology_residual::{ChatFormat, Encoded, Input, Run, Score};
use conceptology_steering::{Injection, Intervention, Positions, SteeringVector};
use conceptology_store::{DiskCache, TextRecord};

use super::choice::Choice;
use super::hooks::{attach_injection, attach_intervention};
use crate::pipeline::cache::RunKey;
use crate::pipeline::inputs::{count_shared_ids, encode_located};
use crate::pipeline::progress;
use crate::pipeline::statistics::compute_mean;

/// The number of conditions in one model pass, which is also one cache entry.
const MAX_SWEEP_SIZE: usize = 50;

/// Scores a fixed list of choices with one model, under any number of vectors.
///
/// A choice's log-odds are those of any positive continuation over any negative one. If it has no
/// negative continuation, they are the log-probability of any positive one.
#[derive(Clone)]
pub struct LogOddsEvaluator<'a> {
    run: Run<'a>,
    cache: &'a DiskCache,
    /// Each prompt, with its positive and then its negative continuations.
    items: Vec<(Input, Vec<String>)>,
    positive_counts: Vec<usize>,
}

/// Each choice's log-odds when a vector is added, and when it is subtracted.
#[derive(Clone, Debug)]
pub struct Effect {
    /// At the strength `α`.
    pub added: Vec<f64>,
    /// At `-α`.
    pub subtracted: Vec<f64>,
}

impl Effect {
    /// The change in each choice's log-odds from `-α` to `α`.
    pub fn compute_changes(&self) -> Vec<f64> {
        self.added
            .iter()
            .zip(&self.subtracted)
            .map(|(added, subtracted)| added - subtracted)
            .collect()
    }

    /// The mean of [`Effect::compute_changes`].
    pub fn compute_mean(&self) -> f64 {
        compute_mean(&self.compute_changes())
    }
}

impl<'a> LogOddsEvaluator<'a> {
    /// Checks that the model can score `choices`, without running it.
    pub fn new(
        run: &Run<'a>,
        chat_format: &ChatFormat,
        choices: &[Choice],
        cache: &'a DiskCache,
    ) -> Result<Self> {
        run.model().check_head()?;
        ensure!(!choices.is_empty(), "there are no prompts to measure steering on");
        let items = choices.iter().map(|choice| build_item(run, chat_format, choice));
        Ok(Self {
            run: run.clone(),
            cache,
            items: items.collect::<Result<_>>()?,
            positive_counts: choices.iter().map(|choice| choice.positive.len()).collect(),
        })
    }

    /// Each choice's log-odds under `intervention`.
    pub fn evaluate(&self, intervention: &Intervention) -> Result<Vec<f64>> {
        self.build_key("intervention log-odds")?
            .with_intervention(intervention)
            .get_or_compute(self.cache, || {
                Ok(self.score_copies(&attach_intervention(&self.run, intervention)?, 1)?.remove(0))
            })
    }

    /// The log-odds under each vector and strength in `conditions`, indexed by condition and then
    /// by choice. The conditions of one pass share the blocks up to `block`.
    pub fn compute_log_odds(
        &self,
        block: usize,
        conditions: &[(&SteeringVector, f64)],
        positions: Positions,
    ) -> Result<Vec<Vec<f64>>> {
        let model = self.run.model();
        let key = self.build_key("log-odds")?.with(&(block, positions.to_string()));
        let report_progress = progress::track_task(format!("Steering {}", model.name()));
        let mut log_odds = Vec::new();
        for sweep in conditions.chunks(MAX_SWEEP_SIZE) {
            let score_sweep = || {
                report_progress(log_odds.len(), conditions.len());
                let injection = Injection::sweep(sweep, self.items.len(), model.burn_device())?;
                let run = attach_injection(self.run.clone(), block, injection, positions);
                self.score_copies(&run, sweep.len())
            };
            let scores =
                key.clone().with_conditions(sweep).get_or_compute(self.cache, score_sweep)?;
            log_odds.extend(scores);
        }
        Ok(log_odds)
    }

    /// The effect of each of `vectors` at all positions, from `-strength` to `strength`.
    pub fn measure_effects(
        &self,
        block: usize,
        vectors: &[&SteeringVector],
        strength: f64,
    ) -> Result<Vec<Effect>> {
        let conditions =
            vectors.iter().flat_map(|&vector| [(vector, strength), (vector, -strength)]);
        let log_odds = self.compute_log_odds(block, &Vec::from_iter(conditions), Positions::All)?;
        Ok(log_odds
            .chunks(2)
            .map(|pair| Effect { added: pair[0].clone(), subtracted: pair[1].clone() })
            .collect())
    }

    /// [`LogOddsEvaluator::measure_effects`] for one vector, which gets a cache entry of its own.
    pub fn measure_effect(
        &self,
        block: usize,
        vector: &SteeringVector,
        strength: f64,
    ) -> Result<Effect> {
        Ok(self.measure_effects(block, &[vector], strength)?.remove(0))
    }

    /// The mean of each of [`LogOddsEvaluator::measure_effects`].
    pub fn measure_mean_effects(
        &self,
        block: usize,
        vectors: &[SteeringVector],
        strength: f64,
    ) -> Result<Vec<f64>> {
        let effects = self.measure_effects(block, &Vec::from_iter(vectors), strength)?;
        Ok(effects.iter().map(Effect::compute_mean).collect())
    }

    /// The log-odds of `copy_count` consecutive copies of the choices, from one pass of `run`.
    fn score_copies(&self, run: &Run<'_>, copy_count: usize) -> Result<Vec<Vec<f64>>> {
        let scores = run.score(&vec![self.items.clone(); copy_count].concat())?;
        let compute_item_odds = |(scores, &positive_count): (&Vec<Score>, &usize)| {
            let (positive, negative) = scores.split_at(positive_count);
            compute_log_sum(positive) - compute_log_sum(negative)
        };
        Ok(scores
            .chunks(self.items.len())
            .map(|copy| copy.iter().zip(&self.positive_counts).map(compute_item_odds).collect())
            .collect())
    }

    fn build_key(&self, step: &str) -> Result<RunKey<'a>> {
        let inputs = self.items.iter().flat_map(|(prompt, continuations)| {
            continuations.iter().map(|text| prompt.clone().answer(text))
        });
        RunKey::new(step).with(&self.positive_counts).with_run(&self.run, &Vec::from_iter(inputs))
    }
}

/// The prompt and continuations to score for `choice`. Fails if one does not fit in the model.
fn build_item(
    run: &Run<'_>,
    chat_format: &ChatFormat,
    choice: &Choice,
) -> Result<(Input, Vec<String>)> {
    let (prompt, sides) = (choice.prompt.as_ref(), choice.positive.iter().chain(&choice.negative));
    let encode_inputs =
        |inputs: Vec<Input>| encode_located(run, &inputs, |_| choice.location.as_ref());
    if sides.clone().any(TextRecord::is_chat) {
        let chats =
            encode_inputs(sides.map(|side| chat_format.format_side(prompt, side)).collect())?;
        return split_at_divergence(run, &chats);
    }
    let continuations: Vec<_> =
        sides.map(|side| chat_format.format_continuation(prompt, side.get_last_text())).collect();
    let prompt = chat_format.format_prompt(prompt);
    encode_inputs(continuations.iter().map(|text| prompt.clone().answer(text)).collect())?;
    Ok((prompt, continuations))
}

/// The common prefix of `chats`, and the remaining text of each. The prefix cancels in the log-odds
/// of one whole chat over another.
fn split_at_divergence(run: &Run<'_>, chats: &[Encoded]) -> Result<(Input, Vec<String>)> {
    let (model, first_ids) = (run.model(), chats[0].ids());
    // Each chat keeps at least one token to score.
    let measure_prefix =
        |chat: &Encoded| count_shared_ids(first_ids, &chat.ids()[..chat.ids().len() - 1]);
    let mut prefix_length = chats.iter().map(measure_prefix).min().unwrap_or(0).max(1);
    // A character can span several tokens.
    while prefix_length > 1 && model.decode(&first_ids[..prefix_length])?.ends_with('\u{fffd}') {
        prefix_length -= 1;
    }
    let prefix = model.decode(&first_ids[..prefix_length])?;
    let decode_suffix = |chat: &Encoded| match model.decode(chat.ids())?.strip_prefix(&prefix) {
        Some(suffix) => Ok(suffix.to_owned()),
        None => Ok(model.decode(&chat.ids()[prefix_length..])?),
    };
    let continuations = chats.iter().map(decode_suffix).collect::<Result<_>>()?;
    Ok((Encoded::new(first_ids[..prefix_length].to_vec()).into(), continuations))
}

/// The log of the summed probability of the continuations, or 0 if `scores` is empty.
fn compute_log_sum(scores: &[Score]) -> f64 {
    let Some(maximum) = scores.iter().map(Score::total).reduce(f64::max) else { return 0.0 };
    maximum + scores.iter().map(|score| (score.total() - maximum).exp()).sum::<f64>().ln()
}
