//! The training settings and the training loop.

use burn::optim::{AdamWConfig, Optimizer};
use burn::tensor::{DType, Tensor};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::architecture::{Architecture, HEAD_WIDTH, is_norm_scale};
use super::vocabulary::tokenize_texts;
use crate::kernels::BurnKernels;
use crate::tensor::into_values;
use crate::{Device, Dtype, Error, Result};

const MIN_CONTEXT_LENGTH: usize = 256;

/// Settings for training a Llama-shaped decoder from scratch. Its tokens are the
/// space-separated words of the training texts. Needs the `train` feature.
///
/// ```
/// use conceptology_residual::{Model, Training};
///
/// let texts = ["the cat drinks milk", "the dog eats meat"];
/// let trained = Training::new(1, 32).steps(60).learning_rate(0.01).fit(&texts)?;
/// let directory = tempfile::tempdir()?;
/// trained.save(directory.path())?;
/// let model = Model::load(directory.path().to_str().unwrap())?;
/// assert_eq!(model.run().generate(&["the cat"], 5)?[0].text, " drinks milk");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Training {
    architecture: Architecture,
    step_count: usize,
    batch_size: usize,
    learning_rate: f64,
    seed: u64,
    device: Device,
}

/// The result of [`Training::fit`].
#[derive(Clone, Debug)]
pub struct Trained {
    /// The mean cross-entropy of each step's batch, in nats.
    pub losses: Vec<f64>,
    pub(super) architecture: Architecture,
    pub(super) words: Vec<String>,
    pub(super) context_length: usize,
    pub(super) parameters: Vec<Tensor<2>>,
}

impl Training {
    /// `depth` blocks of `width`, a multiple of 16. The defaults are 1,000 steps, 32 texts per
    /// batch and a learning rate of 0.003.
    pub fn new(depth: usize, width: usize) -> Self {
        Self {
            architecture: Architecture { depth, width },
            step_count: 1000,
            batch_size: 32,
            learning_rate: 3e-3,
            seed: 0,
            device: Device::Cpu,
        }
    }

    /// Sets the number of updates. With 0, the model keeps its random weights.
    pub fn steps(self, step_count: usize) -> Self {
        Self { step_count, ..self }
    }

    /// Sets the number of texts that are sampled for each update.
    pub fn batch(self, batch_size: usize) -> Self {
        Self { batch_size, ..self }
    }

    /// Sets AdamW's peak learning rate, which is reached after a twentieth of the steps and then
    /// decays to 0.
    pub fn learning_rate(self, learning_rate: f64) -> Self {
        Self { learning_rate, ..self }
    }

    /// Seeds the initial weights and the sampling of texts.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the device. Training is always in f32.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }

    /// Trains on `texts`.
    ///
    /// # Errors
    /// If a setting is out of range, the texts have no words, or the loss stops being finite.
    pub fn fit(&self, texts: &[impl AsRef<str>]) -> Result<Trained> {
        self.fit_with_progress(texts, |_, _| {})
    }

    /// Like [`Training::fit`], and calls `report_progress` with the completed and total steps.
    pub fn fit_with_progress(
        &self,
        texts: &[impl AsRef<str>],
        mut report_progress: impl FnMut(usize, usize),
    ) -> Result<Trained> {
        self.train_model(&texts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &mut report_progress)
    }

    /// Not generic, so that burn's optimiser is compiled once, in this crate.
    fn train_model(
        &self,
        texts: &[&str],
        report_progress: &mut dyn FnMut(usize, usize),
    ) -> Result<Trained> {
        self.validate_settings()?;
        let (words, sequences) = tokenize_texts(texts)?;
        let device = self.device.open(Dtype::F32)?;
        let kernels = BurnKernels::new(device.clone().autodiff(), DType::F32);
        let (architecture, mut generator) =
            (self.architecture, ChaCha8Rng::seed_from_u64(self.seed));
        let mut parameters =
            architecture.initialise_parameters(words.len(), &mut generator, &device);

        let config = AdamWConfig::new().with_beta_1(0.9).with_beta_2(0.99).with_epsilon(1e-8);
        let create_optimiser = |parameter: &Tensor<2>| {
            let weight_decay = if is_norm_scale(parameter.dims()) { 0.0 } else { 0.1 };
            (config.clone().with_weight_decay(weight_decay).build(), None)
        };
        let mut optimisers: Vec<_> = parameters.iter().map(create_optimiser).collect();

        let mut losses = Vec::new();
        for step in 0..self.step_count {
            let batch: Vec<&[u32]> = (0..self.batch_size)
                .map(|_| &sequences[generator.random_range(0..sequences.len())][..])
                .collect();
            let tracked_parameters: Vec<_> = parameters
                .iter()
                .map(|parameter| Tensor::from_inner(parameter.clone()).require_grad())
                .collect();
            let loss = architecture.compute_loss(&tracked_parameters, &batch, &kernels);
            let gradients = compute_clipped_gradients(&loss, &tracked_parameters);
            let learning_rate = self.schedule_learning_rate(step);
            for ((parameter, gradient), (optimiser, state)) in
                parameters.iter_mut().zip(gradients).zip(&mut optimisers)
            {
                (*parameter, *state) =
                    optimiser.step(learning_rate, parameter.clone(), gradient, state.take());
            }
            let loss = f64::from(into_values(loss)[0]);
            if !loss.is_finite() {
                let expected = "low enough to keep the loss finite";
                return Err(Error::invalid_argument("learning_rate", expected, self.learning_rate));
            }
            losses.push(loss);
            report_progress(step + 1, self.step_count);
        }
        let context_length = sequences.iter().map(Vec::len).fold(MIN_CONTEXT_LENGTH, usize::max);
        Ok(Trained { losses, architecture, words, context_length, parameters })
    }

    fn validate_settings(&self) -> Result<()> {
        let Architecture { depth, width } = self.architecture;
        if !(1..=1 << 14).contains(&width) || !width.is_multiple_of(HEAD_WIDTH) {
            return Err(Error::invalid_argument("width", "a multiple of 16, up to 16384", width));
        }
        if !(1..=1 << 10).contains(&depth) {
            return Err(Error::invalid_argument("depth", "from 1 to 1024", depth));
        }
        if !(self.learning_rate > 0.0 && self.learning_rate.is_finite()) {
            return Err(Error::invalid_argument("learning_rate", "above 0", self.learning_rate));
        }
        if self.batch_size == 0 {
            return Err(Error::invalid_argument("batch", "1 or more texts", 0));
        }
        Ok(())
    }

    /// A linear warm-up over a twentieth of the steps, and a linear decay to 0.
    fn schedule_learning_rate(&self, step: usize) -> f64 {
        let step_count = self.step_count as f64;
        let warm_up = 20.0 * ((step + 1) as f64 / step_count);
        self.learning_rate * warm_up.min(1.0 - step as f64 / step_count)
    }
}

/// The gradients of `loss`, scaled to a global norm of at most 1. burn's own clipping limits the
/// norm of each parameter separately.
fn compute_clipped_gradients(loss: &Tensor<1>, parameters: &[Tensor<2>]) -> Vec<Tensor<2>> {
    let all_gradients = loss.backward();
    let gradients: Vec<_> = parameters
        .iter()
        .map(|parameter| parameter.grad(&all_gradients).expect("every parameter affects the loss"))
        .collect();
    let squared_norms = gradients.iter().map(|gradient| gradient.clone().square().sum());
    let norm = into_values(Tensor::cat(squared_norms.collect(), 0).sum())[0].sqrt();
    gradients.into_iter().map(|gradient| gradient / norm.max(1.0)).collect()
}
