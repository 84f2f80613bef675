//! Behaviours to steer: the contrast that a vector is built from, and the choices that measure its
//! effect.

mod choice;
mod datasets;
mod hooks;
mod log_odds;
mod vectors;

pub use choice::Choice;
pub use datasets::{Behaviour, BuiltInContrast, load_neutral_chats};
pub use hooks::attach_intervention;
pub use log_odds::{Effect, LogOddsEvaluator};
pub use vectors::{Span, build_vector, build_vectors};
