//! Section 10: the four rejected hypotheses that no other section tests.

mod correction;
mod retrieval;
mod strength;
mod uplift;

pub use correction::{ScoreCorrection, measure_score_correction};
pub use retrieval::{RetrievalComparison, compare_retrieval};
pub use strength::{AxisStrength, StrengthComparison, StrengthVerdict, compare_strengths};
pub use uplift::{ProbeGain, Uplift, UpliftVerdict, measure_uplift};

/// One result for each hypothesis.
#[derive(Debug)]
pub struct HypothesesResult {
    /// Hypothesis D.
    pub uplift: Uplift,
    /// Hypothesis E.
    pub correction: ScoreCorrection,
    /// Hypothesis F.
    pub retrieval: RetrievalComparison,
    /// Hypothesis G.
    pub strengths: StrengthComparison,
}
