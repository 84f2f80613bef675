//! The linear classifier that decides where an intervention applies.

use faer::{MatRef, Row};

use crate::error::{check_finite, check_width};
use crate::{Error, Result};

/// A linear classifier, such as a probe's weights and bias. It flags an activation `h` if
/// `weights · h + bias > 0`, and only what it flags is steered.
#[derive(Clone, Debug, PartialEq)]
pub struct Gate {
    /// The block whose output is classified.
    pub block: usize,
    /// Which activation of that block is classified.
    pub input: GateInput,
    /// One weight for each dimension of the residual stream.
    pub weights: Row<f64>,
    /// The score of a zero activation.
    pub bias: f64,
}

/// The activation that a [`Gate`] classifies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum GateInput {
    /// `token`: each token's row, just before it is steered. The gate's block must be the only
    /// steered block.
    Token,
    /// `prompt-mean`: the mean of the unsteered prompt's tokens, which decides for the whole text.
    PromptMean,
    /// `prompt-last`: the unsteered prompt's last token, which decides for the whole text.
    PromptLast,
}

impl Gate {
    /// Whether each row of `activations` is flagged.
    ///
    /// # Errors
    /// If the width differs from that of `weights`, or a score is not finite.
    pub fn flag_rows(&self, activations: MatRef<'_, f64>) -> Result<Vec<bool>> {
        check_width("the gate's input", self.weights.ncols(), activations.ncols())?;
        let flag_row = |row: faer::RowRef<'_, f64>| {
            let products =
                row.iter().zip(self.weights.iter()).map(|(value, weight)| value * weight);
            let score = products.sum::<f64>() + self.bias;
            if score.is_finite() {
                Ok(score > 0.0)
            } else {
                Err(Error::NotFinite { what: "the gate's score" })
            }
        };
        activations.row_iter().map(flag_row).collect()
    }

    pub(super) fn validate(&self, width: usize) -> Result<()> {
        check_width("the gate", width, self.weights.ncols())?;
        check_finite("the gate", self.weights.iter().chain([&self.bias]))
    }
}
