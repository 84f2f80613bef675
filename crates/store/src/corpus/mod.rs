//! Parallel corpora: the same sentences in several languages.

mod concept;
mod directory;
mod languages;
mod parallel;
mod table;

pub use concept::{Concept, Sentence};
pub use parallel::ParallelCorpus;
