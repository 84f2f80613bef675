//! The intervention's fields, and the operations that need no tensor library.

use super::gate::{Gate, GateInput};
use crate::error::{check_finite, check_width};
use crate::{ControlVector, Error, Positions, Result, Rule, SteeringVector};

/// Everything that determines how a model is steered, so that the configuration that was evaluated
/// is also the one that is saved, exported and run.
///
/// ```
/// use conceptology_steering::{Intervention, Positions, SteeringVector, faer::row};
///
/// let vector = SteeringVector::new(row![0.0, 2.0])?.at_block(9);
/// let intervention =
///     Intervention { positions: Positions::First(1), ..Intervention::from_vector(vector, 0.5)? };
///
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("abstain.safetensors");
/// intervention.save(&path)?;
/// assert_eq!(Intervention::load(&path)?, intervention);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Intervention {
    /// The direction at each steered block, with its provenance.
    pub vectors: ControlVector,
    /// How a direction changes a token's row.
    pub rule: Rule,
    /// The rule's `α`. A negative strength steers in the opposite direction.
    pub strength: f64,
    /// The tokens that are steered.
    pub positions: Positions,
    /// Restricts steering to the tokens or prompts that it flags.
    pub gate: Option<Gate>,
}

impl Intervention {
    /// Steers every position, with no gate, by the rule that `vectors` records.
    pub fn new(vectors: ControlVector, strength: f64) -> Self {
        Self { rule: vectors.rule(), vectors, strength, positions: Positions::All, gate: None }
    }

    /// [`Intervention::new`] for one vector.
    ///
    /// # Errors
    /// If `vector` records no block.
    pub fn from_vector(vector: SteeringVector, strength: f64) -> Result<Self> {
        Ok(Self::new(ControlVector::new([vector])?, strength))
    }

    /// A copy with another `strength`.
    #[must_use]
    pub fn with_strength(&self, strength: f64) -> Self {
        Self { strength, ..self.clone() }
    }

    /// A copy that steers the same block along `vector`, such as a ported vector or a control.
    ///
    /// # Errors
    /// If several blocks are steered, or `vector` has another width.
    pub fn with_direction(&self, vector: &SteeringVector) -> Result<Self> {
        let (block, current) = self.get_single_vector()?;
        check_width("the replacement vector", current.width(), vector.width())?;
        Ok(Self { vectors: ControlVector::new([vector.clone().at_block(block)])?, ..self.clone() })
    }

    /// The block and vector of an intervention that steers one block.
    ///
    /// # Errors
    /// If several blocks are steered.
    pub fn get_single_vector(&self) -> Result<(usize, &SteeringVector)> {
        match Vec::from_iter(self.vectors.iter())[..] {
            [single] => Ok(single),
            _ => Err(Error::Intervention {
                reason: format!("blocks {:?} are steered; expected one block", self.list_blocks()),
            }),
        }
    }

    /// The fixed vectors that llama.cpp and repeng must add to imitate this intervention.
    /// For [`Rule::Relative`], `measure_mean_norm` returns the mean norm of a token at a block.
    ///
    /// # Errors
    /// If there is a gate, only some positions are steered, the rule is neither `add` nor
    /// `relative`, the strength is zero or not finite, or `measure_mean_norm` fails.
    pub fn to_additive<E: From<Error>>(
        &self,
        mut measure_mean_norm: impl FnMut(usize) -> Result<f64, E>,
    ) -> Result<ControlVector, E> {
        let unsupported = match self {
            Self { gate: Some(_), .. } => Some("apply a gate".into()),
            Self { rule: Rule::Add | Rule::Relative, positions: Positions::All, .. } => None,
            Self { rule, positions: Positions::All, .. } => Some(format!("follow the rule {rule}")),
            Self { positions, .. } => Some(format!("steer only the positions {positions}")),
        };
        if let Some(what) = unsupported {
            return Err(Error::NotExportable { what }.into());
        }
        let mut scaled = Vec::new();
        for (block, vector) in self.vectors.iter() {
            let length =
                if self.rule == Rule::Add { vector.length() } else { measure_mean_norm(block)? };
            let direction = vector.direction() * (self.strength * length / vector.length());
            scaled.push(SteeringVector::new(direction)?.at_block(block));
        }
        Ok(ControlVector::new(scaled)?)
    }

    /// The fields are public, so this runs before every save and use, and after every load.
    pub(super) fn validate(&self) -> Result<()> {
        check_finite("the strength", [&self.strength])?;
        let Some(gate) = &self.gate else { return Ok(()) };
        self.vectors.iter().take(1).try_for_each(|(_, vector)| gate.validate(vector.width()))?;
        let blocks = self.list_blocks();
        if gate.input == GateInput::Token && blocks != [gate.block] {
            let reason = format!(
                "the token gate reads block {}, but blocks {blocks:?} are steered",
                gate.block
            );
            return Err(Error::Intervention { reason });
        }
        Ok(())
    }

    fn list_blocks(&self) -> Vec<usize> {
        self.vectors.iter().map(|(block, _)| block).collect()
    }
}
