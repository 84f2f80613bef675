//! Training a TopK SAE.

mod adam;
mod fit;
mod learner;
mod scaling;
mod settings;
mod trainer;

pub use settings::{Progress, Training};
pub use trainer::Trainer;
