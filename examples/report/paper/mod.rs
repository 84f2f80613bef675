//! The reports of the paper's experiments.

pub mod bounds;
mod clusters;
pub mod depth;
pub mod disjoint;
pub mod features;
pub mod geometry;
pub mod honesty;
pub mod hypotheses;
pub mod laws;
pub mod seam;
pub mod steering;
pub mod topology;
