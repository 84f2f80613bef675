//! Load, train and match the dictionaries of sparse autoencoders (SAEs).
//!
//! Matrices are [faer]'s, in f32, with one row for each token or feature.
//!
//! ```
//! use std::convert::Infallible;
//!
//! use conceptology_sae::faer::Mat;
//! use conceptology_sae::{Dictionary, Matching, Sae, Training};
//!
//! // Two "models" that use the same 24 features; the second has its dimensions reversed.
//! let planted = Dictionary::random(24, 16, 7)?;
//! let features = planted.directions();
//! let a = Mat::from_fn(4000, 16, |i, j| (1 + i % 5) as f32 * features[(i % 24, j)]);
//! let b = a.reverse_cols();
//!
//! // Train an SAE on each. `Training::start` takes a stream instead, and `Sae::load` reads files.
//! let training = Training::top_k(32, 1).batch_size(96);
//! let sae_a = training.seed(1).fit(a.as_ref(), 20)?;
//! let sae_b = training.seed(2).fit(b, 20)?;
//! assert!(sae_a.evaluate(a.as_ref())?.unexplained_variance < 0.1);
//!
//! // Do the features carry over through a map between the spaces? Random directions are the null.
//! let mapped = sae_a.dictionary().mapped(|block| Ok::<_, Infallible>(block.reverse_cols().to_owned()))?;
//! let target = sae_b.dictionary();
//! let found = Matching::new().cosine(&mapped, &target)?.forward().scores();
//! let null = Matching::new().cosine(&Dictionary::random(32, 16, 0)?, &target)?.forward().scores();
//! assert!(found.median() > 0.9 && null.median() < 0.7);
//!
//! // Matching by when the features fire needs no map.
//! let (codes_a, codes_b) = (sae_a.encode(a.as_ref())?, sae_b.encode(b)?);
//! let together = Matching::new().correlation(&codes_a, &codes_b)?.forward().scores();
//! assert!(together.select(&codes_a.living())?.median() > 0.9);
//!
//! # let directory = tempfile::tempdir()?;
//! sae_a.save(&directory)?;
//! assert_eq!(Sae::load(&directory)?.origin().training_tokens, Some(80_000));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | read SAELens, sparsify, Gemma Scope or Qwen-Scope | [`Sae::load`], [`Loading`], [`Dictionary::load`] |
//! | run one | [`Sae::encode`], [`Sae::decode`], [`Sae::evaluate`] |
//! | train and keep one | [`Training`], [`Trainer`], [`Sae::save`] |
//! | match two | [`Matching`], after [`Dictionary::mapped`] if their spaces differ |
//! | know how low a score could be | [`Dictionary::random`], or [`Dictionary::mapped`] by a null's draw |
//! | describe one | [`Dictionary::fineness`], [`Dictionary::coherence`] |
//!
//! Bad input gives an [`Error`], never a panic. Results are the same to the last bit on any number
//! of threads.

mod autoencoder;
mod check;
mod dictionary;
mod error;
mod fineness;
mod formats;
mod matching;
mod rows;
mod simd;
mod statistics;
mod top_k;
mod training;

pub use autoencoder::{Architecture, Codes, Evaluation, Origin, Sae};
pub use dictionary::Dictionary;
pub use error::{Error, Result};
pub use faer;
pub use fineness::{Bin, Fineness};
pub use formats::Loading;
pub use matching::{Matches, Matching, Neighbours, Pair, Scores};
pub use training::{Progress, Trainer, Training};
