//! Finding each feature's counterparts in another dictionary.

mod assignment;
mod correlation;
mod estimate;
mod hungarian;
mod matcher;
mod matches;
mod progress;
mod scan;

pub use matcher::Matching;
pub use matches::{Matches, Neighbours, Pair, Scores};
