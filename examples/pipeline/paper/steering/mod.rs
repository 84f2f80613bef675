//! Section 8: steering vectors ported between models, and their controls. An effect is the change
//! in log-odds from `-α` to `α`.

mod controls;
mod experiment;
mod pair;
mod robustness;
mod transfers;
mod translators;

pub use controls::{BehaviourControls, Control, ControlEffect, measure_controls};
pub use experiment::{PaperBehaviour, SteeringExperiment};
pub use pair::{SteeringPair, build_pairs};
pub use robustness::{
    DepthEffect, PortedEffect, PromptEffect, PromptVariant, RankEffect, RankFit, sweep_depths,
    sweep_prompts, sweep_ranks,
};
pub use transfers::{EffectRatios, PairTransfer, Transfers, measure_transfers};
pub use translators::{TranslatorComparison, TranslatorScore, compare_translators};

/// The results of all steps. The last four are for the main pair: the first model to the second.
#[derive(Debug)]
pub struct SteeringResult {
    /// The strength `α`.
    pub strength: f64,
    /// From [`compare_translators`].
    pub translators: TranslatorComparison,
    /// From [`measure_transfers`].
    pub transfers: Transfers,
    /// From [`measure_controls`].
    pub controls: Vec<BehaviourControls>,
    /// From [`sweep_ranks`].
    pub ranks: Vec<RankEffect>,
    /// From [`sweep_depths`].
    pub depths: Vec<DepthEffect>,
    /// From [`sweep_prompts`].
    pub prompts: Vec<PromptEffect>,
}
