//! The steps of the paper's experiments, and their typed results.

pub mod bounds;
pub mod clusters;
pub mod depth;
pub mod disjoint;
pub mod features;
pub mod geometry;
pub mod honesty;
pub mod hypotheses;
pub mod laws;
pub mod matched_labels;
pub mod model_pair;
pub mod sae_set;
pub mod seam;
pub mod steering;
pub mod synthetic_world;
pub mod topology;
pub mod word_ratings;
