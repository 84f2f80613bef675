use faer::MatRef;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::learner::Learner;
use super::scaling::Scaling;
use super::settings::{Progress, Training};
use crate::rows::{Rows, split_into_blocks};
use crate::{Result, Sae, check};

/// Training on a stream, from [`Training::start`].
///
/// Rows wait in a buffer, and whenever it is full a batch is drawn from it at random. The first
/// full buffer sets the mean, the scale and the norm of a sink. How the stream is cut into blocks
/// makes no difference to the result.
///
/// ```
/// use conceptology_sae::{Training, faer::Mat};
///
/// let mut trainer = Training::top_k(16, 2).batch_size(64).buffer_rows(512).start(8)?;
/// for text in 0..100 {
///     let tokens = Mat::from_fn(30, 8, |i, j| ((text + i * (j + 1)) as f32).sin());
///     trainer.push(tokens.as_ref())?;
/// }
/// assert!(trainer.progress().unwrap().tokens > 2000);
/// let sae = trainer.finish()?.trained_on("openai-community/gpt2", 5);
/// assert_eq!(sae.origin().training_tokens, Some(3000));
/// # Ok::<(), conceptology_sae::Error>(())
/// ```
pub struct Trainer {
    settings: Training,
    buffer: Rows,
    rng: ChaCha8Rng,
    learner: Option<Learner>,
    progress: Option<Progress>,
}

impl Training {
    /// Begins training on a stream of rows of this width.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn start(&self, width: usize) -> Result<Trainer> {
        self.check(width)?;
        Ok(Trainer::new(*self, width))
    }
}

impl Trainer {
    fn new(settings: Training, width: usize) -> Self {
        let rng = ChaCha8Rng::seed_from_u64(settings.seed);
        Self { settings, buffer: Rows::zeros(0, width), rng, learner: None, progress: None }
    }

    /// Takes the next rows, and trains for as long as they keep the buffer full.
    ///
    /// # Errors
    /// If the width differs or a value is not finite, in which case none of the rows is taken; or
    /// if the rows that fill the first buffer do not vary.
    pub fn push(&mut self, rows: MatRef<'_, f32>) -> Result<()> {
        check::of_width(rows, self.buffer.width)?;
        let capacity = self.settings.buffer_rows.max(self.settings.batch_size).max(2);
        for block in split_into_blocks(rows.nrows(), 256) {
            for row in Rows::from_matrix(rows.subrows(block.start, block.len())).iter() {
                if !self.learner.as_ref().is_some_and(|learner| learner.scaling.is_sink(row)) {
                    self.buffer.values.extend_from_slice(row);
                }
                if self.buffer.len() >= capacity {
                    let mut learner = self.take_learner()?;
                    let progress = learner.step(self.draw());
                    self.learner = Some(learner);
                    self.progress = Some(progress?);
                }
            }
        }
        Ok(())
    }

    /// How training stands, once the buffer has filled and there has been a step.
    pub fn progress(&self) -> Option<Progress> {
        self.progress
    }

    /// Trains on the rows that are still in the buffer.
    ///
    /// # Errors
    /// If fewer than 2 rows were pushed, or they do not vary.
    pub fn finish(mut self) -> Result<Sae> {
        let mut learner = self.take_learner()?;
        learner.start_decay(self.buffer.len() as u64);
        while self.buffer.len() > 0 {
            learner.step(self.draw())?;
        }
        Ok(learner.into_sae())
    }

    /// The first call makes it from the rows so far, and drops the sinks among them.
    fn take_learner(&mut self) -> Result<Learner> {
        if let Some(learner) = self.learner.take() {
            return Ok(learner);
        }
        let scaling = Scaling::of(&self.buffer.iter().collect::<Vec<_>>())?;
        let mut kept = 0;
        for row in 0..self.buffer.len() {
            if !scaling.is_sink(&self.buffer[row]) {
                self.move_row(row, kept);
                kept += 1;
            }
        }
        self.buffer.values.truncate(kept * self.buffer.width);
        Ok(Learner::new(&self.settings, scaling))
    }

    /// Takes a batch out of the buffer, or what is left.
    fn draw(&mut self) -> Rows {
        let width = self.buffer.width;
        let mut batch = Rows::zeros(self.settings.batch_size.min(self.buffer.len()), width);
        for row in batch.iter_mut() {
            let last = self.buffer.len() - 1;
            let chosen = self.rng.random_range(0..=last);
            row.copy_from_slice(&self.buffer[chosen]);
            self.move_row(last, chosen);
            self.buffer.values.truncate(last * width);
        }
        batch
    }

    fn move_row(&mut self, from: usize, to: usize) {
        let width = self.buffer.width;
        self.buffer.values.copy_within(from * width..(from + 1) * width, to * width);
    }
}
