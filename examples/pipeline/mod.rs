//! Experiments that combine the crates. Each takes a typed config and returns a typed result.
//! Nothing here prints, parses flags or renders text for a report.

pub mod behaviour;
pub mod cache;
pub mod comparison;
pub mod context;
pub mod contrast;
pub mod corpus;
pub mod dictionaries;
pub mod extraction;
pub mod generation;
pub mod honesty;
pub mod inputs;
pub mod labels;
pub mod memory;
pub mod models;
pub mod paper;
pub mod progress;
pub mod sae_pair;
pub mod statistics;
pub mod transfer;
pub mod vector_file;
