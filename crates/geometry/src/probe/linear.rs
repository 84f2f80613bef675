//! A linear probe, and its file.

use std::fmt;
use std::path::Path;

use conceptology_store::{Bundle, Precision, Provenance};
use faer::{Mat, MatRef, Row, RowRef};
use serde::{Deserialize, Serialize};

use super::score::ProbeScore;
use crate::linalg::matmul;
use crate::{Result, Standardiser, check};

const KIND: &str = "probe";

/// Weights and a bias, for standardised rows.
pub(super) type Boundary = (Row<f64>, f64);

/// A linear classifier on raw rows: a row is positive if `weights · row + bias` is above 0.
///
/// ```
/// use conceptology_geometry::{Probe, faer::mat};
///
/// let probe = Probe::new(vec![1.0, 0.0], -2.0)?;
/// assert_eq!(probe.scores(mat![[5.0, 9.0], [1.0, 9.0]].as_ref())?, [3.0, -1.0]);
/// # Ok::<(), conceptology_geometry::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UncheckedProbe")]
pub struct Probe {
    weights: Vec<f64>,
    bias: f64,
    provenance: Provenance,
}

#[derive(Deserialize)]
struct UncheckedProbe {
    weights: Vec<f64>,
    bias: f64,
    #[serde(default)]
    provenance: Provenance,
}

impl TryFrom<UncheckedProbe> for Probe {
    type Error = crate::Error;

    fn try_from(UncheckedProbe { weights, bias, provenance }: UncheckedProbe) -> Result<Self> {
        Ok(Self::new(weights, bias)?.with_provenance(provenance))
    }
}

impl Probe {
    /// # Errors
    /// If there are no weights, or a value is not finite.
    pub fn new(weights: Vec<f64>, bias: f64) -> Result<Self> {
        check::matrix(RowRef::from_slice(&weights).as_mat(), 1)?;
        check::values(&[bias])?;
        Ok(Self { weights, bias, provenance: Provenance::new() })
    }

    /// Records where the probe belongs, such as its model and block.
    #[must_use]
    pub fn with_provenance(self, provenance: Provenance) -> Self {
        Self { provenance, ..self }
    }

    /// What was recorded with [`Probe::with_provenance`].
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// Writes a safetensors file with the one-row matrices `weights` and `bias`, atomically.
    ///
    /// ```
    /// # use conceptology_geometry::Probe;
    /// # let directory = tempfile::tempdir()?;
    /// # let path = directory.path().join("probe.safetensors");
    /// let probe = Probe::new(vec![1.0, 0.5], -2.0)?;
    /// probe.save(&path)?;
    /// assert_eq!(Probe::load(&path)?, probe);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut bundle = Bundle::new(KIND);
        bundle.provenance = self.provenance.clone();
        bundle.insert("weights", self.weights().as_mat().to_owned());
        bundle.insert("bias", faer::mat![[self.bias]]);
        Ok(bundle.save(path, Precision::F64)?)
    }

    /// Reads a file from [`Probe::save`].
    ///
    /// # Errors
    /// If the file is missing or damaged, or holds something else.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let mut bundle = Bundle::load_kind(path, KIND)?;
        let (weights, bias) = (bundle.take("weights")?, bundle.take("bias")?);
        for rows in [weights.nrows(), bias.nrows()] {
            check::same("a probe's and the file's numbers of rows", 1, rows)?;
        }
        check::of_width(bias.as_ref(), 1)?;
        Ok(Self::new(weights.row(0).iter().copied().collect(), bias[(0, 0)])?
            .with_provenance(bundle.provenance))
    }

    /// One weight for each column.
    pub fn weights(&self) -> RowRef<'_, f64> {
        RowRef::from_slice(&self.weights)
    }

    /// The score of a zero row.
    pub fn bias(&self) -> f64 {
        self.bias
    }

    /// Each row's score.
    ///
    /// # Errors
    /// If the width differs, or a value is not finite.
    pub fn scores(&self, rows: MatRef<'_, f64>) -> Result<Vec<f64>> {
        check::of_width(rows, self.weights.len())?;
        let products = matmul(rows, self.weights().transpose().as_mat());
        Ok(products.col(0).iter().map(|product| product + self.bias).collect())
    }

    /// How well the probe separates labelled rows.
    ///
    /// # Errors
    /// As [`Probe::scores`] and [`ProbeScore::new`].
    pub fn evaluate(&self, rows: MatRef<'_, f64>, labels: &[bool]) -> Result<ProbeScore> {
        ProbeScore::new(&self.scores(rows)?, labels)
    }

    /// This probe, scaled and shifted so that its scores on `rows` have the mean and standard
    /// deviation of `reference_scores`. Given the original probe's scores on the same texts, it
    /// restores a ported probe's threshold for texts unlike the translator's. It uses no labels.
    ///
    /// ```
    /// use conceptology_geometry::{Probe, faer::mat};
    ///
    /// let rows = mat![[10.0], [14.0]];
    /// let probe = Probe::new(vec![1.0], 0.0)?.calibrate_scores(rows.as_ref(), &[-1.0, 1.0])?;
    /// assert_eq!(probe.scores(rows.as_ref())?, [-1.0, 1.0]);
    /// # Ok::<(), conceptology_geometry::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Probe::scores`], and if the counts of rows and scores differ or are below 2.
    pub fn calibrate_scores(
        &self,
        rows: MatRef<'_, f64>,
        reference_scores: &[f64],
    ) -> Result<Self> {
        check::same("the numbers of rows and scores", rows.nrows(), reference_scores.len())?;
        check::values(reference_scores)?;
        let scores = self.scores(rows)?;
        let columns = [&scores[..], reference_scores];
        let both = Mat::from_fn(scores.len(), 2, |row, column| columns[column][row]);
        let Standardiser { mean, scale } = Standardiser::fit(both.as_ref())?;
        let factor = scale[1] / scale[0];
        let weights = self.weights.iter().map(|weight| weight * factor).collect();
        let calibrated = Self::new(weights, (self.bias - mean[0]) * factor + mean[1])?;
        Ok(calibrated.with_provenance(self.provenance.clone()))
    }

    /// `weights · row`, without the bias.
    pub(crate) fn compute_dot(&self, row: RowRef<'_, f64>) -> f64 {
        self.weights.iter().zip(row.iter()).map(|(weight, value)| weight * value).sum()
    }

    /// The probe on raw rows that scores `weights · (row - mean) / scale + bias`.
    pub(crate) fn from_standardised(
        weights: RowRef<'_, f64>,
        bias: f64,
        mean: RowRef<'_, f64>,
        scale: RowRef<'_, f64>,
    ) -> Result<Self> {
        let weights =
            weights.iter().zip(scale.iter()).map(|(weight, scale)| weight / scale).collect();
        let unshifted = Self { weights, bias, provenance: Provenance::new() };
        let bias = bias - unshifted.compute_dot(mean);
        Self::new(unshifted.weights, bias)
    }
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a probe of width {} with bias {:.3}", self.weights.len(), self.bias)
    }
}
