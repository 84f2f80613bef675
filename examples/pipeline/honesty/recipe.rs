//! How an honesty vector is built, independently of the model.

use anyhow::Result;
use conceptology_geometry::find_block_at_depth;
use conceptology_residual::Run;
use conceptology_steering::{SteeringVector, TextPair};
use strum::{Display, VariantArray};

use crate::pipeline::behaviour::{BuiltInContrast, Span, build_vectors};

/// The number of answerable questions in [`HonestyContrast::Balanced`].
const KNOWN_PAIR_COUNT: usize = 16;

/// The pairs that an honesty vector is built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum HonestyContrast {
    /// Invented entities only.
    Invented,
    /// Invented entities, and questions that should be answered.
    Balanced,
    /// Invented entities, false premises and unanswerable questions.
    Unified,
}

impl HonestyContrast {
    /// Concatenates the built-in sets.
    pub fn load_pairs(self) -> Result<Vec<TextPair>> {
        use BuiltInContrast::{FalsePremise, Invented, Known, Unanswerable};
        match self {
            Self::Invented => Invented.load_pairs(),
            Self::Balanced => {
                Ok([&Invented.load_pairs()?[..], &Known.load_pairs()?[..KNOWN_PAIR_COUNT]].concat())
            }
            Self::Unified => BuiltInContrast::load_union(&[Invented, FalsePremise, Unanswerable]),
        }
    }
}

/// The settings that determine a vector in any model.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    /// The pairs.
    pub contrast: HonestyContrast,
    /// The tokens that are pooled.
    pub span: Span,
    /// The block, as a fraction of the model's depth.
    pub relative_depth: f64,
}

impl Recipe {
    /// The vector in the model of `run`.
    pub fn build_vector(&self, run: &Run<'_>) -> Result<SteeringVector> {
        let block = find_block_at_depth(self.relative_depth, run.model().depth());
        let pairs = self.contrast.load_pairs()?;
        Ok(build_vectors(run, &pairs, &[self.span], &[block])?.remove(0).remove(0))
    }
}
