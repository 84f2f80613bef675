//! The main job: align two models, and port probes and a steering vector from one to the other.
//!
//! [`run_transfer`] composes the steps, which the paper's sections also call singly.
//! `docs/transfer.md` gives the method.

mod activations;
mod agreement;
mod alignment;
mod certificate;
mod drift;
mod experiment_config;
mod features;
mod inputs;
mod nulls;
mod probes;
mod run;
mod sides;
mod similarity;
mod steering;
mod steering_controls;
mod steering_test;
mod summary;
mod token_pairs;
mod transfer_config;
mod translator_kind;
mod vector;

pub use activations::{CorpusActivations, read_concepts};
pub use agreement::{
    Agreement, ControlledScore, CrossLanguageAgreement, compute_similarity,
    measure_cross_language_rsa,
};
pub use alignment::FittedAlignment;
pub use certificate::{Certificate, Gate};
pub use drift::{Drift, DriftVerdict};
pub use experiment_config::{ExperimentConfig, SIGNIFICANCE_LEVEL};
pub use features::{CorpusFeatures, group_by_language};
pub use inputs::{TransferInputPaths, TransferInputs};
pub use nulls::{RotationNulls, TranslatorNulls};
pub use probes::{ProbeAccuracies, ProbeTransfer, ProbeVerdict, measure_probe_accuracies};
pub use run::{TransferResult, run_transfer};
pub use sides::{ModelBlock, Sides};
pub use similarity::{MeaningVerdict, SimilarityAnalysis};
pub use steering::SteeringTransfer;
pub use steering_test::{SteeringTest, SteeringVerdict};
pub use summary::ActivationSummary;
pub use token_pairs::TokenPairing;
pub use transfer_config::TransferConfig;
pub use translator_kind::TranslatorKind;
pub use vector::{port_through_rotation_nulls, port_vector};
