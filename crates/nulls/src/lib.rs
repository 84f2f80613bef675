//! Null models, and a runner that says whether a statistic stands out from them.
//!
//! A [`Null`] destroys one kind of structure and keeps the rest. [`Trials`] gives one closure
//! first the real data and then each draw, and returns an [`Outcome`].
//!
//! ```
//! use conceptology_nulls::{Permutation, Trials};
//!
//! // Two scores that agree only because both grow with length.
//! let length: Vec<f64> = (0..200).map(f64::from).collect();
//! let a: Vec<f64> = length.iter().map(|l| l + 40.0 * (l * 1.7).sin()).collect();
//! let b: Vec<f64> = length.iter().map(|l| l + 40.0 * (l * l).sin()).collect();
//! let agreement = |order: &Vec<usize>| order.iter().zip(&a).map(|(&i, a)| a * b[i]).sum::<f64>();
//!
//! let trials = Trials::new(999, 0);
//! let shuffled = trials.run(&Permutation::all(200), agreement)?;
//! let same_length = trials.run(&Permutation::within_nearest(&length, 5)?, agreement)?;
//! assert_eq!(shuffled.p(), 0.001); // looks real
//! assert!(same_length.p() > 0.05); // is only length
//! # Ok::<(), conceptology_nulls::Error>(())
//! ```
//!
//! | null | destroys | keeps |
//! |---|---|---|
//! | [`Permutation`] | the pairing of items | each side; optionally strata or groups |
//! | [`SignFlips`] | the direction of each block's effect | the blocks' sizes and variances |
//! | [`ColumnShuffle`] | dependence between columns | each column's values |
//! | [`Anisotropy`] | clusters and pairing | the mean and covariance, exactly |
//! | [`MatchedGaussian`] | clusters and pairing | the mean and covariance, on average |
//! | [`RowShuffle`] | which axis a rotation sends where | the rotation's rows |
//! | [`RandomRotation`] | everything about a rotation | its shape |
//!
//! A translator refit on shuffled pairs is a [`Permutation`] whose closure refits.
//! [`RandomEmbeddings`] is a baseline that knows spelling and nothing else.
//!
//! For uncertainty there are [`Bootstrap`] and [`Interval`]; for paired samples [`wilcoxon`],
//! [`sign_flip`] and [`mcnemar`]; and for many tests at once [`Outcome::maximum`], [`holm`] and
//! [`benjamini_hochberg`].
//!
//! The `proptest` feature adds `strategies`, for property tests of your own statistics.

mod bootstrap;
mod cloud;
mod embeddings;
mod error;
mod interval;
mod linalg;
mod multiple;
mod outcome;
mod paired;
mod permutation;
mod rotation;
mod signs;
#[cfg(feature = "proptest")]
pub mod strategies;
mod trials;

pub use bootstrap::Bootstrap;
pub use cloud::{Anisotropy, ColumnShuffle, MatchedGaussian};
pub use embeddings::RandomEmbeddings;
pub use error::{Error, Result, StatisticError};
pub use interval::Interval;
pub use multiple::{benjamini_hochberg, holm};
pub use outcome::Outcome;
pub use paired::{PairedTest, mcnemar, sign_flip, wilcoxon};
pub use permutation::Permutation;
pub use rotation::{RandomRotation, RowShuffle};
pub use signs::SignFlips;
pub use trials::{Null, Rng, Statistic, Trials};
pub use {faer, rand};
