//! Section 9: tuning an honesty vector, porting one, and always-on against gated steering.

mod axes;
mod detection;
mod experiment;
mod held_out;
mod log_odds;
mod tuning;

pub use axes::{AxisCosines, ControlVectors, build_control_vectors, compare_axes};
pub use detection::{Detection, Detectors, measure_detection};
pub use experiment::{HonestyExperiment, QuestionSet};
pub use held_out::{Condition, ConditionSummary, HeldOutResult, SuccessRate, evaluate_conditions};
pub use log_odds::{AbstentionLogOdds, measure_abstention_log_odds};
pub use tuning::{StrengthSweep, Tuning, tune_interventions};

/// The results of all steps.
#[derive(Debug)]
pub struct HonestyResult<'a> {
    /// From [`tune_interventions`].
    pub tuning: Tuning,
    /// From [`compare_axes`], unless only abstention is tested.
    pub axes: Option<AxisCosines>,
    /// From [`evaluate_conditions`].
    pub held_out: HeldOutResult<'a>,
    /// From [`measure_abstention_log_odds`].
    pub log_odds: Vec<AbstentionLogOdds>,
    /// From [`measure_detection`].
    pub detection: Detection,
}
