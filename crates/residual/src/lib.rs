//! Read, rewrite and generate from the residual stream of language models, on burn.
//!
//! It runs Llama, Mistral, Qwen, Phi-3, Gemma, GPT-2 and GPT-NeoX decoders, and BERT and XLM-R
//! encoders, from the files that transformers uses.
//!
//! # Reading
//!
//! [`Model::load`] takes a hub id, such as `"openai-community/gpt2"`, or a directory. One pass
//! captures any number of blocks, and blocks past the deepest are never loaded.
//!
//! ```
//! use conceptology_residual::Model;
//!
//! let model = Model::load("tests/fixtures/gpt2")?;
//! let activations = model.run().read(&["The sea is calm.", "La mer est calme."], &[0, 1])?;
//! let rows = activations.block(1)?; // a faer matrix with one row for each text
//! assert_eq!(rows.shape(), (2, model.width()));
//! # Ok::<(), conceptology_residual::Error>(())
//! ```
//!
//! The default [`Protocol`] excludes attention sinks from the mean. [`Run::encode`] shows the ids
//! that are run, [`Run::cache`] caches results on disk, and [`Run::read_tokens`] streams a row for
//! each token. A [`Site`] names the embeddings, or the output of attention or an MLP.
//!
//! # Chats, hooks and generation
//!
//! An [`Input`] is plain text or a chat. A hook is a closure over a burn tensor, and lives for one
//! run. It applies to reading, to [`Run::score`] and to every step of [`Run::generate`].
//!
//! ```
//! use conceptology_residual::{Input, Message, Model};
//!
//! let model = Model::load("tests/fixtures/llama")?;
//! let question = [Input::chat([Message::user("Is the sea calm?")])];
//! let baseline = model.run().generate(&question, 12)?;
//! let damped = model.run().hook(1, |h| h * 0.1).generate(&question, 12)?;
//! assert_ne!(baseline[0].text, damped[0].text);
//! # Ok::<(), conceptology_residual::Error>(())
//! ```
//!
//! # Features
//!
//! - `hub` (default): download models from the Hugging Face hub.
//! - `libtorch`: the libtorch [`Device`]s, with GPUs and bf16.
//! - `cuda`: burn's own CUDA backend.
//! - `train`: `Training`, which trains a small decoder from scratch.

mod activations;
mod checkpoint;
mod config;
mod device;
mod error;
mod family;
mod kernels;
mod loader;
mod model;
mod network;
mod protocol;
#[cfg(test)]
mod rounding_tests;
mod run;
mod simd;
mod site;
mod site_parsing;
mod snapshot;
mod tensor;
mod text;
#[cfg(feature = "train")]
mod train;

pub use activations::Activations;
pub use conceptology_store as store;
pub use device::{Device, Dtype};
pub use error::{Error, HookError, Result};
pub use loader::Loader;
pub use model::Model;
pub use protocol::{Pooling, Protocol};
pub use run::{
    Completion, Finish, Generation, HookOutput, Run, Score, Shard, TokenPosition, Tokens,
    merge_shards, remove_parts,
};
pub use site::Site;
pub use text::{ChatFormat, Encoded, Input, Message};
#[cfg(feature = "train")]
pub use train::{Trained, Training};
pub use {burn, faer};
