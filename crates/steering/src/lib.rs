//! Steering vectors from contrasts, their files, and their injection into any burn model.
//!
//! # Building a vector
//!
//! A [`SteeringVector`] is a plain value: a direction, where it came from, and how well its
//! examples agreed.
//!
//! ```
//! use conceptology_steering::{Contrast, SteeringVector, faer::mat};
//!
//! // Activations of pleased and displeased texts at block 5, one row each.
//! let pleased = mat![[1.0, 5.0], [2.0, 7.0]];
//! let displeased = mat![[1.0, 1.0], [2.0, 3.0]];
//! let vector = Contrast::paired(pleased.as_ref(), displeased.as_ref())?.mean_difference()?.at_block(5);
//! assert_eq!(vector.direction(), mat![[0.0, 4.0]].row(0));
//! assert_eq!(vector.reliability().unwrap().agreement, 1.0);
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("sentiment.safetensors");
//! vector.save(&path)?;
//! assert_eq!(SteeringVector::load(&path)?, vector);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`read_pairs`] reads the texts of a contrast, and [`read_text_pairs`] its chats too.
//! A [`ControlVector`] has a vector for each of many
//! blocks, and is what llama.cpp and repeng exchange.
//!
//! # Steering
//!
//! An [`Intervention`] holds the vectors with their rule, strength, positions and optional
//! [`Gate`], and is saved as one file.
//!
//! With the `burn` feature, `SteeringVector::injection` gives a [`Rule`] as a function of a tensor,
//! to call from a hook. It can act on chosen positions, on rows that a readout flags, or with
//! another vector and strength for each text of a batch.

mod bare_tensor;
mod contrast;
mod control;
mod error;
mod gguf;
#[cfg(feature = "burn")]
mod injection;
mod intervention;
mod model_hint;
mod pair_groups;
mod pairs;
mod reliability;
mod rule;
mod text_pairs;
mod vector;

#[cfg(feature = "burn")]
pub use burn;
pub use conceptology_store as store;
pub use contrast::Contrast;
pub use control::ControlVector;
pub use error::{Error, Result};
pub use faer;
#[cfg(feature = "burn")]
pub use injection::Injection;
pub use intervention::{Gate, GateInput, Intervention};
pub use pair_groups::{group_pairs, hash_pairs, label_pairs, list_sides};
pub use pairs::{Pair, Prompt, pairs_of, read_pairs};
pub use reliability::Reliability;
pub use rule::{Positions, Rule};
pub use text_pairs::{TextPair, parse_text_pairs, read_text_pairs};
pub use vector::SteeringVector;
