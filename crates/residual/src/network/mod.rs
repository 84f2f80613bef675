//! One transformer, which each family assembles from these layers. It is written over
//! [`Kernels`](crate::kernels::Kernels), and does not depend on the backend.
//!
//! The stream is `[tokens, width]` in f32, with the texts of a batch packed without padding. A
//! layer loads its weights on first use. A clone made before that loads its own copy, which is
//! freed when the clone is dropped.

mod attention;
mod block;
mod delta;
mod embedding;
mod linear;
mod mlp;
mod norm;
mod recurrence;
mod rotary;
mod state;
mod transformer;

pub(crate) use attention::Attention;
pub(crate) use block::{Block, BlockOutput, FeedForward, Mixer, ResidualLayout};
pub(crate) use delta::DeltaNet;
pub(crate) use embedding::{BlockEmbedding, Embeddings};
pub(crate) use linear::Linear;
pub(crate) use mlp::{Experts, Mlp};
pub(crate) use norm::Norm;
pub(crate) use rotary::Rotary;
pub(crate) use state::BatchState;
pub(crate) use transformer::{Head, Network};

pub(crate) use crate::kernels::{Activation, AttentionMask, Heads};
