//! Linear probes: training them, and scoring them.

mod discriminant;
mod linear;
mod logistic;
mod score;
mod training;

pub use linear::Probe;
pub use score::{ProbeScore, auroc};
pub use training::{CrossValidation, ProbeTraining};
