//! One step of training. Only the encoder's product is dense; the decoder, the gradients and the
//! update touch just the features that were active.

use std::ops::Range;

use rayon::prelude::*;

use super::adam::Adam;
use super::scaling::Scaling;
use super::settings::{Progress, Training};
use crate::autoencoder::{Activation, Normalisation, TOKEN_BLOCK, Tiles};
use crate::rows::{Rows, split_into_blocks};
use crate::simd::{add_scaled, dot, scale};
use crate::top_k::Entry;
use crate::{Error, Origin, Result, Sae};

/// At most one dead feature is restarted for this many tokens of a batch.
const TOKENS_PER_RESTART: usize = 8;
/// A restarted feature reads this share of what it should write, so as to disturb little.
const RESTART_GAIN: f32 = 0.5;
const WARM_UP_STEPS: f32 = 10.0;
/// The share of the rate that is left once the planned tokens are used up.
const FINAL_RATE: f32 = 0.02;

pub(super) struct Learner {
    pub scaling: Scaling,
    k: usize,
    peak_rate: f32,
    dead_after: u64,
    /// The tokens over which the rate falls.
    decay_range: Range<u64>,
    encoder: Rows,
    encoder_bias: Vec<f32>,
    decoder: Rows,
    decoder_bias: Vec<f32>,
    states: Vec<FeatureState>,
    decoder_bias_adam: Adam,
    tokens: u64,
    steps: u64,
}

#[derive(Clone)]
struct FeatureState {
    encoder: Adam,
    bias: Adam,
    decoder: Adam,
    /// The count of tokens when it was last among a token's top `k`.
    last_active: u64,
}

impl FeatureState {
    fn new(width: usize, last_active: u64) -> Self {
        let [encoder, bias, decoder] = [width, 1, width].map(Adam::new);
        Self { encoder, bias, decoder, last_active }
    }
}

/// The reconstruction of one token.
struct Reconstruction {
    /// The output less the input, which is the loss's gradient with respect to the output.
    error: Vec<f32>,
    loss: f32,
    /// Each feature, with the loss's gradient with respect to its activation.
    active: Vec<(Entry, f32)>,
}

/// One feature's part in a [`Reconstruction`].
#[derive(Clone, Copy)]
struct Firing<'a> {
    input: &'a [f32],
    error: &'a [f32],
    activation: f32,
    derivative: f32,
}

impl Learner {
    pub fn new(settings: &Training, scaling: Scaling) -> Self {
        let (features, k, width) = (settings.features, settings.k, scaling.mean.len());
        // The directions are random, never rows of the data: two seeds must not agree by birth.
        let decoder = Rows::random(features, width, settings.seed).normalised();
        // The top k of many random directions overshoot a row by about this much.
        let overshoot = 1.0 + 2.0 * k as f32 * (features as f32 / k as f32).ln() / width as f32;
        let mut encoder = decoder.clone();
        scale(&mut encoder.values, overshoot.recip());
        let planned = settings.planned_tokens.unwrap_or(u64::MAX);
        Self {
            scaling,
            k,
            peak_rate: settings.learning_rate.unwrap_or(0.1 / (width as f32).sqrt()),
            dead_after: settings.dead_after.unwrap_or(100 * features.div_ceil(k) as u64),
            decay_range: planned / 10 * 7..planned,
            encoder,
            encoder_bias: vec![0.0; features],
            decoder,
            decoder_bias: vec![0.0; width],
            states: vec![FeatureState::new(width, 0); features],
            decoder_bias_adam: Adam::new(width),
            tokens: 0,
            steps: 0,
        }
    }

    /// Makes the rate fall over the `tokens` that are left, unless it is falling already.
    pub fn start_decay(&mut self, tokens: u64) {
        if self.tokens < self.decay_range.start {
            self.decay_range = self.tokens..self.tokens + tokens;
        }
    }

    pub fn step(&mut self, mut batch: Rows) -> Result<Progress> {
        batch.par_iter_mut().for_each(|row| self.scaling.apply(row));
        let reconstructions: Vec<Reconstruction> = (split_into_blocks(batch.len(), TOKEN_BLOCK)
            .into_par_iter())
        .flat_map_iter(|block| self.reconstruct_block(&batch, block))
        .collect();

        let (mut loss, mut bias_gradient) = (0.0, vec![0.0; batch.width]);
        let tokens = self.tokens + batch.len() as u64;
        for reconstruction in &reconstructions {
            loss += f64::from(reconstruction.loss);
            add_scaled(&mut bias_gradient, 1.0, &reconstruction.error);
            for (entry, _) in &reconstruction.active {
                self.states[entry.index()].last_active = tokens;
            }
        }
        if !loss.is_finite() {
            return Err(Error::Overflow { what: "the training loss" });
        }

        self.steps += 1;
        let rate = self.rate();
        self.decoder_bias_adam.update(&mut self.decoder_bias, &bias_gradient, rate);
        self.update_features(&by_feature(&batch, &reconstructions, self.states.len()), rate);
        self.tokens = tokens;
        // Once the rate is falling, a new feature would have no time to settle.
        if tokens < self.decay_range.start {
            self.restart_dead_features(&reconstructions);
        }
        Ok(Progress {
            tokens,
            unexplained_variance: loss / batch.len() as f64,
            dead_features: self.states.iter().filter(|state| self.is_dead(state)).count(),
        })
    }

    fn is_dead(&self, state: &FeatureState) -> bool {
        self.tokens - state.last_active > self.dead_after
    }

    fn rate(&self) -> f32 {
        let Range { start, end } = self.decay_range;
        let left = end.saturating_sub(self.tokens) as f32 / (end - start).max(1) as f32;
        self.peak_rate * (self.steps as f32 / WARM_UP_STEPS).min(1.0) * left.clamp(FINAL_RATE, 1.0)
    }

    fn reconstruct_block(&self, batch: &Rows, block: Range<usize>) -> Vec<Reconstruction> {
        let tiles = Tiles { inputs: batch.block(&block), encoder: &self.encoder };
        let reconstruct = |(token, top): (usize, Vec<Entry>)| {
            let mut error = self.decoder_bias.clone();
            add_scaled(&mut error, -1.0, &batch[token]);
            for entry in &top {
                add_scaled(&mut error, entry.value, &self.decoder[entry.index()]);
            }
            let attach_derivative =
                |entry: Entry| (entry, dot(&error, &self.decoder[entry.index()]));
            let active = top.into_iter().map(attach_derivative).collect();
            Reconstruction { loss: dot(&error, &error), active, error }
        };
        block.zip(tiles.top(&self.encoder_bias, self.k)).map(reconstruct).collect()
    }

    /// Points dead features at what is missing from the worst reconstructions, one each.
    fn restart_dead_features(&mut self, reconstructions: &[Reconstruction]) {
        let mut dead: Vec<usize> =
            (0..self.states.len()).filter(|&at| self.is_dead(&self.states[at])).collect();
        dead.sort_by_key(|&feature| self.states[feature].last_active);
        dead.truncate(reconstructions.len().div_ceil(TOKENS_PER_RESTART));
        let mut worst: Vec<&Reconstruction> =
            reconstructions.iter().filter(|a| a.loss.is_normal()).collect();
        worst.sort_by(|a, b| b.loss.total_cmp(&a.loss));
        for (feature, Reconstruction { error, loss, .. }) in dead.into_iter().zip(worst) {
            for (row, length) in [(&mut self.decoder, 1.0), (&mut self.encoder, RESTART_GAIN)] {
                row[feature].copy_from_slice(error);
                scale(&mut row[feature], -length / loss.sqrt());
            }
            self.encoder_bias[feature] = 0.0;
            self.states[feature] = FeatureState::new(error.len(), self.tokens);
        }
    }

    fn update_features(&mut self, firings: &[Vec<Firing<'_>>], rate: f32) {
        let width = self.decoder.width;
        let weights = self.encoder.par_iter_mut().zip(self.decoder.par_iter_mut());
        let features = weights.zip(&mut self.encoder_bias).zip(&mut self.states).zip(firings);
        features.filter(|(_, firings)| !firings.is_empty()).for_each_init(
            || vec![0.0; width],
            |gradient, ((((encoder, decoder), bias), state), firings)| {
                gradient.fill(0.0);
                firings
                    .iter()
                    .for_each(|firing| add_scaled(gradient, firing.derivative, firing.input));
                state.encoder.update(encoder, gradient, rate);
                let derivative = firings.iter().map(|firing| firing.derivative).sum();
                state.bias.update(std::slice::from_mut(bias), &[derivative], rate);

                gradient.fill(0.0);
                firings
                    .iter()
                    .for_each(|firing| add_scaled(gradient, firing.activation, firing.error));
                // The row stays on the unit sphere, so only the gradient across it counts.
                let along = dot(gradient, decoder);
                add_scaled(gradient, -along, decoder);
                state.decoder.update(decoder, gradient, rate);
                scale(decoder, dot(decoder, decoder).sqrt().recip());
            },
        );
    }

    /// Folds the scaling into the biases. The activations grow by the spread, all alike.
    pub fn into_sae(mut self) -> Sae {
        // The encoder has been reading rows less their mean, and will read them less `b_dec`.
        for (bias, encoder) in self.encoder_bias.iter_mut().zip(self.encoder.iter()) {
            *bias = (*bias + dot(encoder, &self.decoder_bias)) * self.scaling.spread;
        }
        let mut decoder_bias = self.scaling.mean;
        add_scaled(&mut decoder_bias, self.scaling.spread, &self.decoder_bias);
        Sae {
            encoder: self.encoder,
            encoder_bias: self.encoder_bias,
            decoder: self.decoder,
            decoder_bias,
            activation: Activation::TopK { k: self.k },
            subtracts_decoder_bias: true,
            centres_inputs: false,
            normalisation: Normalisation::None,
            origin: Origin { training_tokens: Some(self.tokens), ..Origin::default() },
        }
    }
}

/// Each feature's firings in the order of the tokens, which fixes the order of its sums.
fn by_feature<'a>(
    batch: &'a Rows,
    reconstructions: &'a [Reconstruction],
    features: usize,
) -> Vec<Vec<Firing<'a>>> {
    let mut firings = vec![Vec::new(); features];
    for (input, Reconstruction { error, active, .. }) in batch.iter().zip(reconstructions) {
        for &(entry, derivative) in active {
            firings[entry.index()].push(Firing {
                input,
                error,
                activation: entry.value,
                derivative,
            });
        }
    }
    firings
}
