//! Training on a matrix, for several epochs.

use faer::MatRef;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use super::learner::Learner;
use super::scaling::Scaling;
use super::settings::{Progress, Training};
use crate::rows::Rows;
use crate::{Result, Sae, check};

impl Training {
    /// Trains on `rows` for `epochs` passes, each in a new order.
    ///
    /// # Errors
    /// If a setting is out of range, a value is not finite, or the rows do not vary.
    pub fn fit(&self, rows: MatRef<'_, f32>, epochs: usize) -> Result<Sae> {
        self.fit_with_progress(rows, epochs, |_| ())
    }

    /// [`Training::fit`], calling `report` after each step.
    ///
    /// # Errors
    /// As [`Training::fit`].
    pub fn fit_with_progress(
        &self,
        rows: MatRef<'_, f32>,
        epochs: usize,
        mut report: impl FnMut(Progress),
    ) -> Result<Sae> {
        let width = rows.ncols();
        self.check(width)?;
        check::at_least("epochs", epochs, 1)?;
        check::of_width(rows, width)?;
        // Rows are read in random order, so each had better lie in one piece.
        let copy = (rows.col_stride() != 1).then(|| Rows::from_matrix(rows));
        let rows = copy.as_ref().map_or(rows, Rows::view);
        let rows = rows.row_iter().filter_map(|row| Some(row.try_as_row_major()?.as_slice()));
        let mut rows: Vec<&[f32]> = rows.collect();

        let scaling = Scaling::of(&rows)?;
        rows.retain(|row| !scaling.is_sink(row));
        let planned = (rows.len() as u64).saturating_mul(epochs as u64);
        let mut learner = Learner::new(&self.planned_tokens(planned), scaling);
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        for _ in 0..epochs {
            rows.shuffle(&mut rng);
            for batch in rows.chunks(self.batch_size) {
                report(learner.step(Rows { values: batch.concat(), width })?);
            }
        }
        Ok(learner.into_sae())
    }
}
