//! The vector itself, its arithmetic and its file.

use std::ops::{Add, Mul, Neg, Sub};
use std::path::Path;

use conceptology_store::{Bundle, Precision, Provenance, ProvenanceFields};
use faer::{Mat, Row, RowRef};

use crate::bare_tensor::read_bare_tensor;
use crate::error::{check_finite, check_width};
use crate::model_hint::check_model_hint;
use crate::{Error, Reliability, Result};

pub(crate) const KIND: &str = "steering vector";
const RELIABILITY: &str = "reliability";

/// A direction in a model's residual stream. It is finite and not zero, so arithmetic gives a
/// `Result`. A sum or difference keeps the first vector's provenance.
///
/// ```
/// use conceptology_steering::{SteeringVector, faer::row};
///
/// let (happy, calm) = (SteeringVector::new(row![2.0, 0.0])?, SteeringVector::new(row![0.0, 1.0])?);
/// let both = (&happy + &(&calm * 2.0)?)?;
/// assert!((both.cosine(&-&calm)? + 0.5_f64.sqrt()).abs() < 1e-12);
/// # Ok::<(), conceptology_steering::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct SteeringVector {
    direction: Row<f64>,
    provenance: Provenance,
    pub(crate) reliability: Option<Reliability>,
}

impl SteeringVector {
    /// A vector from any direction, such as one that a translator carried across.
    ///
    /// # Errors
    /// If the direction is zero, or is not finite in f32.
    pub fn new(direction: Row<f64>) -> Result<Self> {
        check_finite("the steering vector", direction.iter())?;
        if direction.iter().all(|&value| value as f32 == 0.0) {
            return Err(Error::ZeroVector);
        }
        Ok(Self { direction, provenance: Provenance::new(), reliability: None })
    }

    /// Adds to the record of where the vector belongs, such as a run's model and pooling.
    #[must_use]
    pub fn with_provenance(self, provenance: Provenance) -> Self {
        Self { provenance: self.provenance.with_all(&provenance), ..self }
    }

    /// Records the block whose output it was read at, and steers.
    #[must_use]
    pub fn at_block(self, block: usize) -> Self {
        Self { provenance: self.provenance.with_block(block), ..self }
    }

    /// What is known of its `model`, its `block`, and the `pooling` and `span` of tokens that it was read at.
    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// The block that is recorded, if any.
    pub fn block(&self) -> Option<usize> {
        self.provenance.get_fields().block
    }

    /// The block to steer, once the vector is known to belong to the model in `in_use`, which is a
    /// run's provenance. A vector from GGUF knows only its model's family. Any pooling is accepted,
    /// because steering does not pool.
    ///
    /// # Errors
    /// If it was made for another model, block or protocol, or records no model or no block.
    pub fn block_in(&self, in_use: &Provenance) -> Result<usize> {
        self.check_conflicts(in_use)?;
        let (recorded, in_use) = (self.provenance.get_fields(), in_use.get_fields());
        match recorded.model_hint {
            Some(hint) if !recorded.has_model() => check_model_hint(hint, &in_use),
            _ => recorded.require_model(&in_use),
        }
        .map_err(Error::Misplaced)?;
        self.block().ok_or(Error::NoBlock)
    }

    fn check_conflicts(&self, other: &Provenance) -> Result<()> {
        let recorded = ProvenanceFields { pooling: None, ..self.provenance.get_fields() };
        recorded.check_conflicts(&other.get_fields()).map_err(Error::Misplaced)
    }

    /// How well its examples agreed, if it came from a [`Contrast`](crate::Contrast).
    pub fn reliability(&self) -> Option<Reliability> {
        self.reliability
    }

    /// The direction, at its original length.
    pub fn direction(&self) -> RowRef<'_, f64> {
        self.direction.as_ref()
    }

    /// The direction at length 1.
    pub fn unit(&self) -> Row<f64> {
        &self.direction * self.length().recip()
    }

    /// Its Euclidean norm.
    pub fn length(&self) -> f64 {
        self.direction.norm_l2()
    }

    /// The width of its model's stream.
    pub fn width(&self) -> usize {
        self.direction.ncols()
    }

    /// The cosine of the angle to `other`.
    ///
    /// # Errors
    /// If the widths differ.
    pub fn cosine(&self, other: &Self) -> Result<f64> {
        check_width("the other vector", self.width(), other.width())?;
        Ok((self.unit() * other.unit().transpose()).clamp(-1.0, 1.0))
    }

    /// Writes a safetensors file with the one-row matrix `direction`, atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut bundle = Bundle::new(KIND);
        bundle.provenance = self.to_record();
        bundle.insert("direction", self.direction.as_mat().to_owned());
        Ok(bundle.save(path, Precision::F64)?)
    }

    /// Reads a file from [`SteeringVector::save`], or one bare tensor of shape `[width]` or
    /// `[1, width]` in a `.pt`, `.pth`, `.npy`, `.npz` or `.safetensors` file, which records no block.
    ///
    /// # Errors
    /// If the file is missing or damaged, or holds something else.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if let Some(direction) = read_bare_tensor(path)? {
            return Self::from_record(path, direction, &Provenance::new());
        }
        let mut bundle = Bundle::load_kind(path, KIND)?;
        Self::from_record(path, bundle.take("direction")?, &bundle.provenance)
    }

    /// The provenance, with the reliability as JSON.
    pub(crate) fn to_record(&self) -> Provenance {
        let json =
            self.reliability.and_then(|reliability| serde_json::to_string(&reliability).ok());
        json.into_iter().fold(self.provenance.clone(), |all, json| all.with(RELIABILITY, json))
    }

    pub(crate) fn from_record(
        path: &Path,
        direction: Mat<f64>,
        record: &Provenance,
    ) -> Result<Self> {
        if direction.nrows() != 1 {
            return Err(Error::file(
                path,
                format!("the tensor has shape {:?}, but a vector is one row", direction.shape()),
            ));
        }
        let reliability = record
            .get(RELIABILITY)
            .map(serde_json::from_str)
            .transpose()
            .map_err(|e| Error::file(path, e))?;
        let provenance = record.clone().without(RELIABILITY);
        Ok(Self { provenance, reliability, ..Self::new(direction.row(0).to_owned())? })
    }

    fn add_scaled(&self, factor: f64, other: &Self) -> Result<Self> {
        check_width("the other vector", self.width(), other.width())?;
        self.check_conflicts(&other.provenance)?;
        Ok(Self::new(&self.direction + &other.direction * factor)?
            .with_provenance(self.provenance.clone()))
    }
}

impl Add for &SteeringVector {
    type Output = Result<SteeringVector>;

    fn add(self, other: Self) -> Self::Output {
        self.add_scaled(1.0, other)
    }
}

impl Sub for &SteeringVector {
    type Output = Result<SteeringVector>;

    fn sub(self, other: Self) -> Self::Output {
        self.add_scaled(-1.0, other)
    }
}

impl Mul<f64> for &SteeringVector {
    type Output = Result<SteeringVector>;

    fn mul(self, factor: f64) -> Self::Output {
        Ok(SteeringVector {
            direction: SteeringVector::new(&self.direction * factor)?.direction,
            ..self.clone()
        })
    }
}

impl Neg for &SteeringVector {
    type Output = SteeringVector;

    fn neg(self) -> SteeringVector {
        SteeringVector { direction: -&self.direction, ..self.clone() }
    }
}
