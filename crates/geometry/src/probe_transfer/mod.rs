//! Probes that are trained in the source, ported through a translator and tested in the target.

mod concept_pairs;
mod labelled;

pub use concept_pairs::{ConceptPairProbes, sample_concept_pairs};
pub use labelled::{CrossValidatedPort, PortedProbe};
