//! Compare two representations, fit a translator between them, and carry probes across.
//!
//! Matrices are [faer]'s, with one row for each item. Row `i` of one matrix and row `i` of the
//! other are the same item; the widths may differ.
//!
//! ```
//! use conceptology_geometry::faer::Mat;
//! use conceptology_geometry::{Alignment, Correlation, ProbeTraining, Similarity};
//!
//! // Two views of 100 items: the second has the first's columns reversed, doubled and shifted.
//! let a = Mat::from_fn(100, 6, |i, j| ((i * i * (j + 1) + j) as f64).sin());
//! let b = Mat::from_fn(100, 6, |i, j| 2.0 * a[(i, 5 - j)] + 7.0);
//!
//! // Is the geometry shared?
//! let (sim_a, sim_b) = (Similarity::centred_cosine(a.as_ref())?, Similarity::centred_cosine(b.as_ref())?);
//! assert!(sim_a.rsa(&sim_b, Correlation::Spearman)?.value() > 0.999);
//!
//! // Fit a translator on 70 items, and test it on the rest.
//! let translator = Alignment::default().fit(a.subrows(0, 70), b.subrows(0, 70))?;
//! assert_eq!(translator.retrieval(a.subrows(70, 30), b.subrows(70, 30))?.top(1), 1.0);
//!
//! // Train a probe on one side, and use it on the other.
//! let labels: Vec<bool> = a.col(0).iter().map(|&x| x > 0.0).collect();
//! let probe = ProbeTraining::logistic().fit(a.as_ref(), &labels)?;
//! let ported = translator.map_probe(&probe)?;
//! assert!(ported.evaluate(b.as_ref(), &labels)?.accuracy > 0.95);
//! # Ok::<(), conceptology_geometry::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | compare geometries | [`Similarity`] with [`Rsa`] and [`MutualKnn`]; [`Cka`]; [`svcca`]; [`procrustes_distance`] |
//! | compare distance matrices, or rows that repeat or form a series | [`Representation`], [`Dependence`] |
//! | know how high a score could be | [`SplitHalf`], [`GroupCeiling`] |
//! | map one space to another | [`Alignment`], [`Translator`]; [`Moments`] for streams; [`SharedSpace`] for many models |
//! | test a map | [`Retrieval`], [`SpanAudit`], [`Split`] |
//! | read a property | [`ProbeTraining`], [`Probe`], [`Folds`], [`auroc`] |
//! | port a probe, and test the port | [`PortedProbe`], [`CrossValidatedPort`], [`ConceptPairProbes`] |
//! | choose the block to read | [`ConceptScan`], [`find_block_at_depth`] |
//! | work with parallel texts | [`Parallel`], [`LanguageMeans`] |
//! | describe one cloud | [`Spectrum`], [`dominant_dimensions`], [`KMeans`], [`Similarity::silhouette`] |
//!
//! A score means little without a null. [`Rsa`], [`Cka`] and [`MutualKnn`] have a `reordered`
//! method, [`Pairs::refit`] shuffles a translator's pairs, and [`Translator::with_rotation`]
//! replaces its rotation; the `conceptology-nulls` crate supplies the draws.
//!
//! Bad input gives an [`Error`], never a panic or a NaN. Results are the same to the last bit on
//! any number of threads. The `proptest` feature adds `strategies`.

mod check;
mod cluster;
mod error;
mod layer_selection;
mod linalg;
mod parallel;
mod pca;
mod polar;
mod probe;
mod probe_transfer;
mod ranks;
mod retrieval;
mod similarity;
mod spectrum;
mod split;
mod standardise;
#[cfg(feature = "proptest")]
pub mod strategies;
mod translator;

pub use cluster::{Clustering, KMeans};
pub use conceptology_store as store;
pub use error::{Error, Result};
pub use faer;
pub use layer_selection::{
    ConceptScan, compute_relative_depth, find_block_at_depth, find_peak_index,
};
pub use parallel::{LanguageMeans, Parallel};
pub use pca::Pca;
pub use probe::{CrossValidation, Probe, ProbeScore, ProbeTraining, auroc};
pub use probe_transfer::{
    ConceptPairProbes, CrossValidatedPort, PortedProbe, sample_concept_pairs,
};
pub use ranks::spearman;
pub use retrieval::Retrieval;
pub use similarity::{
    AdjustedMeasures, Cka, Correlation, Dependence, Estimator, GroupCeiling, Kernel, MatrixKind,
    MutualKnn, Representation, RowMetadata, Rsa, Similarity, SplitHalf, UnitStructure,
    procrustes_distance, svcca,
};
pub use spectrum::{DimensionShare, Spectrum, dominant_dimensions};
pub use split::{Folds, Split, select_rows};
pub use standardise::Standardiser;
pub use translator::{Alignment, HeldOut, Moments, Pairs, SharedSpace, SpanAudit, Translator};
