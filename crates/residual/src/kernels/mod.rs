//! The operations whose implementation depends on the backend.
//!
//! [`Kernels`] is the interface that `network` is written against. [`HostKernels`] implements it
//! with fused SIMD loops and faer, and [`BurnKernels`] with burn's tensor operations.

mod activation;
mod burn_ops;
mod heads;
mod host;
mod layout;
mod traits;
mod weights;

pub(crate) use activation::{Activation, FusedActivation};
pub(crate) use burn_ops::BurnKernels;
#[cfg(feature = "train")]
pub(crate) use burn_ops::BurnLinear;
pub(crate) use heads::{AttentionMask, Heads};
pub(crate) use host::HostKernels;
pub(crate) use layout::{BatchLayout, Segment, Sequence};
pub(crate) use traits::{Kernels, KvCache, KvPair, LinearKernel, MatmulPrecision};
pub(crate) use weights::StoredLinear;
